"""Have the task choose among the masks' labels, and hand its choice to every case."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dentseg.data.cases import Case, Listing, match_key
from dentseg.data.discovery.label_names import FoundLabels, find_labels
from dentseg.data.formats.picture_masks import FOREGROUND
from dentseg.data.settings import FolderSettings
from dentseg.data.teeth.notation import is_tooth
from dentseg.data.truth import TruthReader
from dentseg.errors import UserError, shortlist

FEW_NUMBERS = 4  # more are summed up, or they would hide the other classes


def pick_classes(
    listing: Listing,
    root: Path,
    reader: TruthReader,
    settings: FolderSettings,
    spelling: dict[str, str],
    may_lack: bool,
) -> None:
    """`spelling` has the classes so far, and gains these. `may_lack` lets a pattern fit nothing."""
    bare = (case.image for case in listing.cases if case.mask is None)
    listing.errors += [f"{p} has no mask. With nothing in it, it needs an empty one." for p in bare]
    files = [file for case in listing.cases if case.mask for file in case.mask.files]
    patterns, to_ignore = reader.label_patterns(settings), settings.ignore_labels or ()
    found = find_labels(files, root, by_value=bool(patterns or to_ignore))
    found.ignored = {label for pattern in to_ignore for label in found.matching(pattern)}
    if to_ignore:
        _find_absent(listing, found, to_ignore, needs_all=not may_lack)
    found.refuse_void()
    picked = reader.pick_labels(found, settings).items()
    classes = {spelling.setdefault(match_key(name), name): labels for name, labels in picked}
    if void := [name for name, labels in classes.items() if labels and found.ignored >= {*labels}]:
        raise UserError(
            f"data.ignore_labels would leave nothing of the class {shortlist(void)} to find. "
            "Ignore other labels only; the report has each class's own scores."
        )
    if found.names:
        needs_all = reader.needs_every_pattern and not may_lack
        listing.absent = _find_absent(listing, found, patterns, needs_all)
    by_region = FOREGROUND in found.stored(found.names) or any(file.label for file in files)
    if settings.invert_masks and not by_region:
        raise UserError(
            "invert_masks has no effect on shapes, or on pictures that are read by value. "
            "Leave it out, or keep a folder of masks for each class."
        )
    if found.names.keys() - {FOREGROUND}:
        listing.notes.append(_choice_in_words(found, classes))

    def with_choice(case: Case) -> Case:
        if case.mask is None:
            return case
        mask = replace(case.mask, classes=classes, inverted=settings.invert_masks, image=case.image)
        ignored = replace(mask, classes={"ignored": sorted(found.ignored)}) if to_ignore else None
        return replace(case, mask=mask, ignored=ignored)

    listing.classes, listing.cases = list(classes), list(map(with_choice, listing.cases))


def _find_absent(
    listing: Listing, found: FoundLabels, patterns: Sequence[str], needs_all: bool
) -> list[str]:
    """The patterns that fit no label. One at least must fit."""
    absent = [pattern for pattern in patterns if not found.matching(pattern)]
    if absent and (needs_all or len(absent) == len(patterns)):
        raise UserError(
            f"No label of the masks ({listing.layout}) is {shortlist(absent)}. Their labels are: "
            f"{shortlist(found.names, 60)}. In a pattern, * matches any text."
        )
    if absent:
        listing.notes.append(f"No label of the masks is {shortlist(absent)}.")
    return absent


def _choice_in_words(found: FoundLabels, classes: dict[str, list[str]]) -> str:
    picked = {name: found.names_within(labels) or labels for name, labels in classes.items()}
    rest = [name for name in found.names if not any(name in names for names in picked.values())]
    taken = [f"as {name}: {shortlist(names, 60) or 'none'}" for name, names in picked.items()]
    if len(numbers := list(filter(is_tooth, picked))) > FEW_NUMBERS:
        ends = " and ".join(
            f"“{picked[n][0]}” as {n}" for n in (numbers[0], numbers[-1]) if picked[n]
        )
        others = [text for name, text in zip(picked, taken, strict=True) if not is_tooth(name)]
        taken = [f"as {len(numbers)} FDI numbers, such as {ends}", *others]
    words = f"Labels taken {'; '.join(taken)}. As background: {shortlist(rest, 60) or 'none'}."
    ignored = found.names_within(found.ignored)
    return words + f" Ignored in scoring: {shortlist(ignored, 60)}." * bool(ignored)
