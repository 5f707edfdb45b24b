"""Tell from a whole label whether it names a tooth. One unknown word makes it unclear."""

import re
from collections.abc import Collection

TOOTH_WORDS = {"tooth", "teeth", "incisor", "canine", "cuspid", "bicuspid", "premolar", "molar"}
PLACE_WORDS = {
    *("upper", "lower", "left", "right", "maxillary", "mandibular", "central", "lateral"),
    *("first", "second", "third", "1st", "2nd", "3rd", "wisdom", "anterior", "posterior"),
    *("permanent", "primary", "deciduous", "milk", "t", "fdi", "number"),
}
OTHER_WORDS = {
    *("background", "bg", "filling", "bridge", "implant", "pontic", "caries", "decay", "lesion"),
    *("periapical", "bone", "jaw", "mandible", "maxilla", "sinus", "condyle"),
}
TOOTH_NUMBER = re.compile(r"0?[1-9]|[12]\d|3[0-8]|4[1-8]|[5-8][1-5]")  # Universal or FDI
PRIMARY_LETTER = re.compile("[a-t]")
QUADRANTS = {"1", "2", "3", "4"}


def sort_labels(labels: Collection[str]) -> tuple[list[str], list[str]]:
    """The labels that are teeth, and those that are unclear. The rest are plainly not teeth."""
    words = {label: words_of(label) for label in labels}
    tells = {label: [w for w in found if w not in PLACE_WORDS] for label, found in words.items()}
    numbers = {w[0] for w in tells.values() if len(w) == 1 and w[0].isdigit()}
    # Bare numbers that stop at 4 may be quadrants, and those that start at 0 are class indices.
    numbers_are_teeth = "0" not in numbers and (len(numbers) < 2 or not numbers <= QUADRANTS)
    teeth, unclear = [], []
    for label, all_words in words.items():
        telling = tells[label]
        named = TOOTH_WORDS & set(telling)
        if len(all_words) == 1 and PRIMARY_LETTER.fullmatch(all_words[0]):
            is_tooth = bool(numbers) and numbers_are_teeth  # Universal's primary teeth
        else:
            known = all(word in TOOTH_WORDS or TOOTH_NUMBER.fullmatch(word) for word in telling)
            is_tooth = bool(telling) and known and (bool(named) or numbers_are_teeth)
        if is_tooth:
            teeth.append(label)
        elif not (telling and set(telling) <= OTHER_WORDS):
            unclear.append(label)
    return teeth, unclear


def words_of(label: str) -> list[str]:
    """Its words and numbers, in lower case and in the singular."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).casefold()
    spaced = re.sub(r"(?<![a-z])no(?=[\W_]*\d+$)", "number", spaced)
    found = re.findall(r"[123](?:st|nd|rd)|^-\d+|\d+|[^\W\d_]+", spaced)
    return [w[:-1] if w.endswith("s") and w[:-1] in TOOTH_WORDS | OTHER_WORDS else w for w in found]
