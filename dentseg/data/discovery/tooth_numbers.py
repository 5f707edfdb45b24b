"""Sort a set's labels into numbered teeth and findings."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dentseg.data.cases import match_key
from dentseg.data.discovery.class_names import EVERY_LABEL, entries, require_usable
from dentseg.data.discovery.label_names import BACKGROUND, FoundLabels, matches
from dentseg.data.discovery.tooth_labels import OTHER_WORDS, PLACE_WORDS, TOOTH_WORDS, words_of
from dentseg.data.formats.picture_masks import FOREGROUND
from dentseg.data.teeth.notation import Notation, from_notation, is_tooth, swapped
from dentseg.errors import UserError, shortlist

TITLES = {"fdi": "FDI", "universal": "Universal"}
FINDING_WORDS = {*OTHER_WORDS, "crown", "restoration", "root", "canal"}
Classes = dict[str, list[str]]  # each one's labels in the files


@dataclass(frozen=True)
class NumberingRules:
    """The settings by which labels are read, for the truth and for another tool's predictions."""

    notation: Notation
    swaps: Sequence[int]
    teeth_labels: Sequence[str]  # none: a label's own words tell
    regions: Sequence[str] | None  # None: every label that is no tooth

    @property
    def entries(self) -> list[tuple[str, str]]:
        """(finding, pattern)."""
        return [] if self.regions == [] else entries(self.regions)

    def pick(self, found: FoundLabels) -> Classes:
        """The FDI numbers, and then the findings."""
        findings, labels = self.findings(found)
        numbers = self._numbers(labels, found)
        teeth: Classes = defaultdict(list)
        for name, number in numbers.items():
            teeth[swapped(number, self.swaps)] += found.stored([name])
        return dict(sorted(teeth.items())) | findings

    def findings(self, found: FoundLabels) -> tuple[Classes, list[str]]:
        """The findings, and the names that are left as teeth."""
        findings: Classes = defaultdict(list)
        for name, pattern in (entry for entry in self.entries if entry[0] != EVERY_LABEL):
            findings[name] += found.matching(pattern)
        taken = {label for labels in findings.values() for label in labels}
        free = [name for name, stored in found.names.items() if not stored <= taken]
        teeth = [name for name in free if self._is_tooth(name, found)]
        rest = [name for name in free if name not in {*teeth, *found.unnamed, FOREGROUND}]
        self._refuse_unclear(rest)
        spelling: dict[str, str] = {}  # “Caries” and “caries” are one finding
        for label in rest if EVERY_LABEL in dict(self.entries) else ():
            if not BACKGROUND.fullmatch(name := self._finding_name(label)):
                findings[spelling.setdefault(match_key(name), name)] += found.stored([label])
        _require_usable(list(findings))
        return dict(findings), teeth

    def _is_tooth(self, name: str, found: FoundLabels) -> bool:
        if self.teeth_labels:
            return any(matches(name, pattern) for pattern in self.teeth_labels)
        return name in found.unnamed or _only_names_a_tooth(name)

    def _numbers(self, names: Sequence[str], found: FoundLabels) -> dict[str, str]:
        other: Notation = "universal" if self.notation == "fdi" else "fdi"
        numbers = {name: from_notation(_written_number(name), self.notation) for name in names}
        unread = [name for name, number in numbers.items() if number is None]
        is_binary = len(names) == 1 and names[0] in found.unnamed
        if (
            unread
            and not is_binary
            and all(from_notation(_written_number(n), other) for n in names)
        ):
            raise UserError(
                f"The labels {shortlist(unread)} are not {TITLES[self.notation]} numbers. If the "
                f"teeth are in {TITLES[other]} notation, set data.notation={other}."
                + " If they are class indices, name them in a dataset.json."
                * bool(found.unnamed)
            )
        if is_binary or len(unread) == len(names):
            labels = shortlist(sorted(found.names.keys() - {FOREGROUND}), 20) or "none"
            subject = "data.teeth_labels fits" if self.teeth_labels else "The masks have"
            raise UserError(
                f"{subject} no tooth numbers. The labels are: {labels}. Numbering needs shapes "
                "labelled such as “36”, or PNG masks whose values are the numbers. If the numbers "
                "stand among other words, name those labels, as in data.teeth_labels=['Zahn*']. "
                "For tooth against background, use task=teeth."
            )
        if unread:
            raise UserError(
                f"These labels are not {TITLES[self.notation]} numbers: {shortlist(unread, 20)}. "
                "Correct them, or take them as a finding with data.regions=[NAME=LABEL], or name "
                "the labels that are teeth in data.teeth_labels."
            )
        return {name: str(number) for name, number in numbers.items()}

    def _has_number(self, label: str) -> bool:
        written = _written_number(label)
        return written.isdigit() and bool(from_notation(written, self.notation))

    def _refuse_unclear(self, labels: Sequence[str]) -> None:
        """Taken for a finding, “13 impacted” would be taught as a missing tooth."""
        unclear = [
            label
            for label in labels
            for words in [set(words_of(label))]
            if (self._has_number(label) or words & TOOTH_WORDS) and not words & FINDING_WORDS
        ]
        if unclear and not self.teeth_labels:
            raise UserError(
                f"It is not clear whether these labels are teeth or findings: "
                f"{shortlist(unclear, 20)}. Name all labels that are teeth in data.teeth_labels, "
                "where * matches any text, or name these findings in data.regions."
            )

    def _finding_name(self, label: str) -> str:
        """“Implant 36” and “Implant - Implant” are “Implant”."""
        bare = re.sub(r"\d+(\.\d)?", " ", label) if self._has_number(label) else label
        name = " ".join(bare.split()).strip(" _-#:") or label
        return " - ".join(dict.fromkeys(name.split(" - ")))


def _require_usable(findings: Sequence[str]) -> None:
    if findings:
        require_usable(findings)
    if numbers := list(filter(is_tooth, findings)):
        raise UserError(
            f"A finding cannot have a tooth's number as its name: {shortlist(numbers)}. "
            "Choose and name the findings with data.regions=[NAME=PATTERN]."
        )


def _only_names_a_tooth(label: str) -> bool:
    words = words_of(label)
    telling = [word for word in words if word not in PLACE_WORDS]
    rest = [word for word in telling if word not in TOOTH_WORDS]
    is_letter = [len(word) for word in rest or words] == [1]
    return is_letter or (bool(telling) and all(word.isdigit() for word in rest))


def _written_number(label: str) -> str:
    """Its digits, also from “3.6”, or else its lone letter; empty if it has several or none."""
    if re.fullmatch("#[0-9a-f]{6}", label):  # a colour
        return ""
    words = words_of(label)
    digits = [word for word in words if word.isdigit()]
    if len(digits) == 1 or [len(word) for word in digits] == [1, 1]:
        return "".join(digits).lstrip("0")
    letters = [word.upper() for word in words if len(word) == 1]
    return letters[0] if len(letters) == 1 and not digits else ""
