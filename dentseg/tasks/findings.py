"""Several labels an image: a mouth may have fillings and a bridge."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dentseg.data.cases import Case, Listing, match_key
from dentseg.data.dataset import Dataset
from dentseg.data.discovery.class_names import EVERY_LABEL, class_mirrors, entries, require_usable
from dentseg.data.discovery.label_names import FoundLabels, matches
from dentseg.data.discovery.tooth_numbers import NumberingRules
from dentseg.data.settings import FolderSettings
from dentseg.data.targets import FINDING_SEPARATOR, NO_FINDING, Findings, LabelSet
from dentseg.errors import UserError, shortlist
from dentseg.methods.predictions import FindingProbabilities
from dentseg.metrics.measures import Auc, Mean, Measure, Overlap
from dentseg.metrics.overlap import COUNTS
from dentseg.tasks.base import CaseScores
from dentseg.tasks.classification import ImageLevelTask

COLUMN = "findings"
SEPARATORS = re.compile(r"[|;,+\n]")
JOINERS = re.compile(r"/|&|\band\b")  # they may also stand within one name
NOTHING = {NO_FINDING, "no finding", "no findings", "normal", "healthy", "nil", "0", "-", "–", ""}
UNKNOWN = {"n/a", "na", "nan", "null", "?", "unknown"}
STATISTICS = {"f1": "dice", "precision": "precision", "recall": "recall"}  # F1 is Dice of counts


class FindingsTask(ImageLevelTask):
    """They come from labels.csv, or else from the annotations' labels that are not teeth."""

    target_type = Findings
    label_rules = ("regions", "teeth_labels", "mirror_pairs")
    sections = ("image-findings", "class-curves", "mistakes", "features")
    subject = "a finding"

    def needs_masks(self, listing: Listing) -> bool:
        return not any(COLUMN in case.metadata for case in listing.cases)

    def label_patterns(self, settings: FolderSettings) -> Sequence[str]:
        return [pattern for _, pattern in entries(settings.regions)]

    def pick_labels(self, found: FoundLabels, settings: FolderSettings) -> dict[str, list[str]]:
        rules = NumberingRules("fdi", (), settings.teeth_labels or (), settings.regions)
        return rules.findings(found)[0]

    def label_set(self, listing: Listing, settings: FolderSettings) -> LabelSet:
        if not listing.classes:
            _read_column(listing, settings)
        names = tuple(listing.classes)
        return LabelSet(names, True, class_mirrors(names, settings.mirror_pairs or ()))

    def assumed_labels(self, settings: FolderSettings) -> LabelSet:
        return LabelSet(tuple(name for name, _ in entries(settings.regions)), overlapping=True)

    def target(self, case: Case, labels: LabelSet) -> Findings:
        if case.mask:
            own = {match_key(item.label) for item in case.mask.read().items if item.area}
        else:
            own = set(map(match_key, (case.label or "").split(FINDING_SEPARATOR)))
        return Findings(tuple(name for name in labels.names if match_key(name) in own))

    def phantoms(self, count: int) -> Path:
        from dentseg.data.phantoms import numbered_panoramics, phantom_folder

        return phantom_folder(numbered_panoramics, count)

    def measures(self, data: Dataset) -> list[Measure]:
        names = data.label_set.names
        counts = [[f"{count}_{name}" for count in COUNTS] for name in names]
        return [
            Auc("macro_auc", "Macro AUC", names),
            *(
                Overlap(f"macro_{name}", f"Macro {name.replace('f1', 'F1')}", statistic, counts)
                for name, statistic in STATISTICS.items()
            ),
            Overlap("kappa", "Mean kappa", "kappa", counts),
            Mean("all_right", "Images entirely right", "right"),
            *(Auc(f"auc_{name}", f"AUC of {name}", [name], main=False) for name in names),
        ]

    def score(
        self, data: Dataset, case: Case, prediction: FindingProbabilities, folder: Path
    ) -> CaseScores:
        if not isinstance(prediction, FindingProbabilities):
            raise UserError(f"The method must give {case.name} FindingProbabilities.")
        self.record_activation(case, prediction, folder)
        true, given = data.findings[case.name].names, prediction.findings
        row: CaseScores = {"label": FINDING_SEPARATOR.join(true) or NO_FINDING}
        row |= prediction.as_row() | {"right": int(set(true) == set(given))}
        for name in data.label_set.names:
            has, found = name in true, name in given
            counts = {"has": has, "tp": has and found, "fp": found > has, "fn": has > found}
            row |= {f"{count}_{name}": int(value) for count, value in counts.items()}
        return row

    def true_quality(self, row: CaseScores) -> float | None:
        return float(row["right"])

    def at_chance(self, rows: Sequence[CaseScores], metrics: Mapping[str, float]) -> str | None:
        auc = metrics.get("macro_auc", 1)
        return f"its AUC of {auc:.2f} is about that of a guess" if auc < 0.55 else None


def _read_column(listing: Listing, settings: FolderSettings) -> None:
    """Gives the listing its classes, and each case its own as its label."""
    cells = {case.name: case.metadata.get(COLUMN) for case in listing.cases}
    # One class an image would pass for all its findings, so only a label with several is taken.
    if not any(cells.values()) and any(SEPARATORS.search(c.label or "") for c in listing.cases):
        cells = {case.name: case.label or "" if case.metadata else None for case in listing.cases}
    if all(cell is None for cell in cells.values()):
        raise UserError(
            f"task=findings needs a column “{COLUMN}” in labels.csv, with cells such as "
            "filling|bridge and one row an image; or annotations with labels that are not teeth."
        )
    if unlisted := [name for name, cell in cells.items() if cell is None]:
        listing.errors.append(
            f"These images have no row in labels.csv: {shortlist(unlisted, 50)}. One with no "
            f"finding needs a row too, with an empty cell or “{NO_FINDING}”."
        )
    if unclear := [name for name, cell in cells.items() if match_key(cell or "") in UNKNOWN]:
        raise UserError(
            f"“{cells[unclear[0]]}” may mean no finding, or that nobody looked: "
            f"{shortlist(unclear)}. Write “{NO_FINDING}”, or take those images and rows out."
        )
    words = {name: _split(cell or "", SEPARATORS) for name, cell in cells.items()}
    alone = {match_key(word) for own in words.values() for word in own}

    def parts_of(word: str) -> list[str]:
        parts = _split(word, JOINERS)
        return parts if alone.intersection(map(match_key, parts)) else [word]

    words = {name: [part for word in own for part in parts_of(word)] for name, own in words.items()}
    if not alone:
        raise UserError(f"The column “{COLUMN}” of labels.csv lists no finding for any image.")
    by_use = Counter(word for own in words.values() for word in own).most_common()
    spelling = {match_key(word): word for word, _ in reversed(by_use)}
    classes: dict[str, set[str]] = {}
    for name, pattern in entries(settings.regions):
        if not (fitting := [w for _, w in sorted(spelling.items()) if matches(w, pattern)]):
            listed = shortlist(spelling.values(), 60)
            raise UserError(f"No finding in labels.csv is {pattern}. Its findings are: {listed}.")
        for word in fitting:
            classes.setdefault(word if name == EVERY_LABEL else name, set()).add(match_key(word))
    require_usable(list(classes))

    def label(case: Case) -> str:
        own = set(map(match_key, words[case.name]))
        return FINDING_SEPARATOR.join(name for name, keys in classes.items() if keys & own)

    listing.classes = list(classes)
    listing.cases = [replace(case, mask=None, label=label(case)) for case in listing.cases]
    listing.notes.append(f"Findings, from labels.csv: {shortlist(classes, 64)}.")


def _split(cell: str, separators: re.Pattern[str]) -> list[str]:
    """Also from a list as Python prints it."""
    words = (word.strip(" \t[]'\"") for word in separators.split(cell))
    return [word for word in words if match_key(word) not in NOTHING]
