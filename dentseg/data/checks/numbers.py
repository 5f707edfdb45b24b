"""Test tooth numbers against where the teeth lie. The wrong side is the worst error."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import (
    NUMBERS,
    Notation,
    from_notation,
    in_notation,
    is_upper,
    place,
    swapped,
)
from dentseg.errors import shortlist

Teeth = Sequence[tuple[str, tuple[float, float]]]  # each tooth's number and centre
SWAPS: list[tuple[int, ...]] = [(), (3, 4), (1, 2), (1, 3), (2, 4), (1, 4), (2, 3)]
SWAPS += [(1, 2, 3, 4), (1, 4, 2, 3), (1, 3, 2, 4)]
FEWEST_TEETH = 3  # of a jaw; two may only have changed places
# Of Kendall's tau between the numbers' order and the order in the image.
BACKWARDS, ORDERLY = -0.5, 0.8
MIRRORED = "the patient's right is on the image's right"
UPSIDE_DOWN = "the upper teeth lie below the lower ones"
MUDDLED = "the teeth are out of order"  # also a few slips can do that, so in one case it is a note


def review_numbers(
    mouths: Mapping[str, Mouth], notation: Notation, swaps: Sequence[int]
) -> tuple[list[str], list[str]]:
    """Errors and notes. A fault of most cases is one error, with the setting that ends it."""
    notes = _repeated_numbers(mouths)
    if error := error_of_set(mouths, notation, swaps):
        return [error], notes
    cases = defaultdict[str | None, list[str]](list)
    strays = []
    for name, mouth in mouths.items():
        fault = _fault(teeth := _located(mouth))
        numbers = _strays(teeth)
        if fault == MUDDLED and (pairs := _swap_that_fits(teeth)):
            cases["the quadrants {} and {} are swapped".format(*pairs)].append(name)
        elif fault in (None, MUDDLED) and len(numbers) >= FEWEST_TEETH:
            cases["several teeth have the other side's numbers"].append(name)
        elif fault in (None, MUDDLED) and numbers:
            strays.append(f"{name} ({' '.join(numbers)})")
        else:
            cases[fault].append(name)
    if strays:
        notes.append(f"These teeth seem to have the other side's number: {shortlist(strays, 30)}.")
    if muddled := cases.pop(MUDDLED, None):
        notes.append(f"By their numbers, {MUDDLED} in these cases: {shortlist(muddled, 50)}.")
    errors = [
        f"By the tooth numbers, {fault} in these cases: {shortlist(names, 50)}. Correct the "
        "numbers or, if an image is mirrored or upside down, flip it back with its labels."
        for fault, names in cases.items()
        if fault
    ]
    return errors, notes


def error_of_set(
    mouths: Mapping[str, Mouth], notation: Notation, swaps: Sequence[int]
) -> str | None:
    """That one error alone. Predictions are tested only so, since some may well be wrong."""
    located = map(_located, mouths.values())
    judged = [teeth for teeth in located if any(map(_can_judge, _jaws(teeth)))]
    faults = Counter(filter(None, map(_fault, judged)))
    if 2 * faults.total() <= len(judged):
        return None
    ((fault, count),) = faults.most_common(1)
    found = f"By the tooth numbers of {count} of {len(mouths)} cases, {fault}."

    def misfits(reading: tuple[Notation, Sequence[int]]) -> tuple[int, int]:
        """If the labels were read so: the cases that would not fit, and the jaws' roughness."""
        written = {n: in_notation(swapped(n, swaps), notation) for n in NUMBERS}
        read = {n: from_notation(text, reading[0]) for n, text in written.items()}
        numbers = {n: swapped(other, reading[1]) for n, other in read.items() if other}
        legible = [teeth for teeth in judged if all(n in numbers for n, _ in teeth)]
        cases = [[(numbers[n], centre) for n, centre in teeth] for teeth in legible]
        fitting = sum(not _fault(teeth) for teeth in cases)
        return len(judged) - fitting, sum(
            _roughness(jaw) for teeth in cases for jaw in _jaws(teeth)
        )

    notations: list[Notation] = [notation, "universal" if notation == "fdi" else "fdi"]
    other, pairs = best = min(product(notations, SWAPS), key=misfits)
    if 2 * misfits(best)[0] >= len(judged):
        return f"{found} No notation or swap of quadrants fits them. Correct the labels."
    settings = [f"data.notation={other}"] * (other != notation)
    settings += [f"data.swap_quadrants=[{','.join(map(str, pairs))}]"] * (pairs != tuple(swaps))
    remedy = f"{found} They fit the teeth's places with {' '.join(settings)}."
    if len(pairs) == 4:
        remedy += " But if the images themselves are flipped, flip them back with their labels."
    return remedy


def _repeated_numbers(mouths: Mapping[str, Mouth]) -> list[str]:
    """A note, if some image gives one number to two teeth."""
    counts = {name: Counter(t.label for t in mouth.teeth) for name, mouth in mouths.items()}
    repeats = [
        f"{name} ({' '.join(twice)})"
        for name, count in counts.items()
        if (twice := sorted(number for number in count if count[number] > 1))
    ]
    return [
        f"{len(repeats)} images repeat a tooth's number: {shortlist(repeats, 30)}. dentseg's "
        "models give a number once, so each repeat counts as a missed tooth."
    ] * bool(repeats)


def _located(mouth: Mouth) -> Teeth:
    return [(tooth.label, tooth.centre) for tooth in mouth.teeth]


def _jaws(teeth: Teeth) -> list[Teeth]:
    return [[tooth for tooth in teeth if is_upper(tooth[0]) == upper] for upper in (True, False)]


def _can_judge(jaw: Teeth) -> bool:
    return len({place(number) for number, _ in jaw}) >= FEWEST_TEETH


def _fault(teeth: Teeth) -> str | None:
    """In words; None if the numbers fit, or are too few to tell."""
    jaws = _jaws(teeth)
    upper, lower = taus = [_tau(jaw) if _can_judge(jaw) else None for jaw in jaws]
    above = _share_upper_above(*jaws) if all(map(_can_judge, jaws)) else 1
    if above < 0.25:
        return UPSIDE_DOWN
    backwards = [tau is not None and tau < BACKWARDS for tau in taus]
    if any(backwards):
        if all(backwards) or None in (upper, lower):
            return MIRRORED
        return f"the quadrants {'1 and 2' if backwards[0] else '3 and 4'} are swapped"
    unordered = (
        tau is not None and len(j) > 5 and tau < ORDERLY for j, tau in zip(jaws, taus, strict=True)
    )
    return MUDDLED if above < 0.75 or any(unordered) else None


def _tau(jaw: Teeth) -> float:
    places, xs = np.array([(place(number), centre[0]) for number, centre in jaw]).T
    expected = np.sign(places - places[:, None])
    return float((expected * np.sign(xs - xs[:, None])).sum() / np.abs(expected).sum())


def _swap_that_fits(teeth: Teeth) -> tuple[int, ...] | None:
    """Only for a mouth with enough teeth in each jaw that no swap fits by chance."""
    for pair in (pair for pair in SWAPS if len(pair) == 2):
        other = [(swapped(number, pair), centre) for number, centre in teeth]
        if all(len(jaw) > 5 for jaw in _jaws(other)) and not _fault(other):
            return pair
    return None


def _strays(teeth: Teeth) -> list[str]:
    """Those that lie beyond three teeth of the other side. Central incisors mark no side."""
    places, xs = np.reshape([(place(number), centre[0]) for number, centre in teeth], (-1, 2)).T
    sides = np.sign(places)[:, None]
    passed = ((sides * places < -1) & (sides * (xs - xs[:, None]) > 0)).sum(1)
    return [tooth[0] for tooth, count in zip(teeth, passed, strict=True) if count >= FEWEST_TEETH]


def _roughness(jaw: Teeth) -> int:
    """The pixels up and down from each tooth to the next. A true jaw is one smooth row."""
    heights = [centre[1] for _, centre in sorted(jaw, key=lambda tooth: place(tooth[0]))]
    return round(np.abs(np.diff(heights)).sum())


def _share_upper_above(upper: Teeth, lower: Teeth) -> float:
    """Each upper tooth against the lower one nearest across, since the bite is a curve."""
    above, below = (np.array([centre for _, centre in jaw]) for jaw in (upper, lower))
    facing = below[np.abs(above[:, :1] - below[:, 0]).argmin(1)]
    return float(np.mean(above[:, 1] < facing[:, 1]))
