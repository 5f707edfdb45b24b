"""Any named classes, which may overlap: caries, the mandible, fillings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from dentseg.data.cases import Case, Listing, match_key
from dentseg.data.dataset import Dataset
from dentseg.data.discovery.class_names import EVERY_LABEL, class_mirrors, entries, require_usable
from dentseg.data.discovery.label_names import BACKGROUND, FoundLabels
from dentseg.data.settings import FolderSettings
from dentseg.data.targets import LabelSet, RegionMasks
from dentseg.errors import UserError
from dentseg.methods import Segmentation
from dentseg.metrics.measures import OVERLAP_TITLES, Measure, Overlap
from dentseg.metrics.overlap import COUNTS, overlap_scores, pixel_counts
from dentseg.tasks.base import CaseScores
from dentseg.tasks.segmentation import SegmentationTask, zoom_counts

MOST_IN_MAIN_TABLE = 5


class Regions(SegmentationTask):
    """A mask for each entry of `data.regions`, which is PATTERN or NAME=PATTERN."""

    target_type = RegionMasks
    label_rules = ("regions", "mirror_pairs", "ignore_labels", "invert_masks", "accept_predictions")
    sections = ("regions", "region-cases")
    subject = "a true region"

    def label_patterns(self, settings: FolderSettings) -> Sequence[str]:
        return [pattern for _, pattern in entries(settings.regions)]

    def pick_labels(self, found: FoundLabels, settings: FolderSettings) -> dict[str, list[str]]:
        classes: dict[str, list[str]] = defaultdict(list)
        for name, pattern in entries(settings.regions):
            if name != EVERY_LABEL:
                classes[name] += found.matching(pattern)
                continue
            spelling: dict[str, str] = {}  # “Caries” and “caries” are one class
            scored = [n for n in found.names if n not in found.names_within(found.ignored)]
            for label in (label for label in scored if not BACKGROUND.fullmatch(label)):
                classes[spelling.setdefault(match_key(label), label)] += found.stored([label])
        require_usable(list(classes))
        return dict(classes)

    def label_set(self, listing: Listing, settings: FolderSettings) -> LabelSet:
        names = tuple(listing.classes)
        return LabelSet(names, True, class_mirrors(names, settings.mirror_pairs or ()))

    def assumed_labels(self, settings: FolderSettings) -> LabelSet:
        names = tuple(dict.fromkeys(name for name, _ in entries(settings.regions)))
        if EVERY_LABEL in names:
            raise UserError("The cost depends on the number of classes. List them in data.regions.")
        return LabelSet(names, overlapping=True)

    def target(self, case: Case, labels: LabelSet) -> RegionMasks:
        assert case.mask is not None
        regions = case.mask.read()
        return RegionMasks(
            np.stack([regions.mask(name) for name in labels.names]), regions.encoding
        )

    def phantoms(self, count: int) -> Path:
        from dentseg.data.phantoms import labelled_panoramics, phantom_folder

        return phantom_folder(labelled_panoramics, count)

    def measures(self, data: Dataset) -> list[Measure]:
        counts = {name: [f"{count}_{name}" for count in COUNTS] for name in data.label_set.names}
        every, few = list(counts.values()), len(counts) <= MOST_IN_MAIN_TABLE
        macro: list[Measure] = [
            Overlap(f"{score}_macro", f"Macro {_lower(title)}", score, every, main=score == "dice")
            for score, title in OVERLAP_TITLES.items()
        ]
        return macro + [
            Overlap(f"{score}_{name}", f"{title} of {name}", score, [columns], main=main)
            for score, title in OVERLAP_TITLES.items()
            for name, columns in counts.items()
            for main in [few and score == "dice"]
        ]

    def true_quality(self, row: CaseScores) -> float | None:
        return row.get("dice_macro")

    def at_chance(self, rows: Sequence[CaseScores], metrics: Mapping[str, float]) -> str | None:
        return "it finds next to nothing" if metrics.get("dice_macro", 1) < 0.02 else None

    def score(
        self, data: Dataset, case: Case, prediction: Segmentation, folder: Path
    ) -> CaseScores:
        truth, masks = self.record_masks(data, case, prediction, folder)
        row: CaseScores = {}
        dice = []
        for name, true, found in zip(data.label_set.names, truth, masks, strict=True):
            counts = [pixel_counts(true, found)[count] for count in COUNTS]
            row |= {f"{count}_{name}": value for count, value in zip(COUNTS, counts, strict=True)}
            dice += [float(overlap_scores(*counts)["dice"])] if any(counts) else []
            row[f"dice_{name}"] = dice[-1] if any(counts) else None
        return {
            "dice_macro": fmean(dice) if dice else None,
            **row,
            **zoom_counts(truth, prediction.window),
        }


def _lower(title: str) -> str:
    return title if title in ("Dice", "IoU") else title.lower()
