"""Every tooth as an instance with its FDI number, and the findings on the teeth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dentseg.data.cases import Case, Listing, Pixels
from dentseg.data.checks.numbers import review_numbers
from dentseg.data.dataset import Dataset
from dentseg.data.discovery.class_names import EVERY_LABEL, class_mirrors
from dentseg.data.discovery.label_names import FoundLabels
from dentseg.data.discovery.tooth_numbers import NumberingRules
from dentseg.data.formats.instance_file import instance_file, instances_bytes
from dentseg.data.settings import FolderSettings
from dentseg.data.targets import LabelSet
from dentseg.data.teeth.mouth import MOST_TEETH, Mouth
from dentseg.data.teeth.notation import MIRRORS, NUMBERS, is_tooth
from dentseg.errors import UserError
from dentseg.files import write_bytes
from dentseg.methods import TrainingSet
from dentseg.methods.numbering.prediction import Numbering
from dentseg.metrics.instances import average_precisions
from dentseg.metrics.measures import Measure
from dentseg.tasks.base import CaseScores, Task
from dentseg.tasks.numbering_scores import DETECTIONS, mouth_scores, numbering_measures
from dentseg.tasks.segmentation import optional_writers, outside_box, zoom_counts
from dentseg.writers import OutputOptions, Writer
from dentseg.writers.chart import ChartTableWriter, ChartWriter
from dentseg.writers.numbers import NumberedOverlayWriter, NumbersWriter

ANY_NUMBER = "*[0-9]*"
USUAL_FINDINGS = ("filling", "bridge", "implant")


class ToothNumbering(Task):
    """Its classes are all 52 FDI numbers, and then the findings that the data have."""

    target_type = Mouth
    reads_masks = numbers_teeth = needs_teeth = True
    label_rules = (
        *("notation", "swap_quadrants", "teeth_labels", "regions", "mirror_pairs"),
        *("invert_masks", "accept_predictions"),
    )
    sections = ("numbers", "findings", "mouths")
    subject, empty = "teeth", "toothless"

    def label_patterns(self, settings: FolderSettings) -> Sequence[str]:
        rules = _rules(settings)
        return [*(rules.teeth_labels or [ANY_NUMBER]), *(pattern for _, pattern in rules.entries)]

    def pick_labels(self, found: FoundLabels, settings: FolderSettings) -> dict[str, list[str]]:
        return _rules(settings).pick(found)

    def label_set(self, listing: Listing, settings: FolderSettings) -> LabelSet:
        return _labels([name for name in listing.classes if not is_tooth(name)], settings)

    def assumed_labels(self, settings: FolderSettings) -> LabelSet:
        names = list(dict(_rules(settings).entries))
        return _labels(USUAL_FINDINGS if EVERY_LABEL in names else names, settings)

    def target(self, case: Case, labels: LabelSet) -> Mouth:
        assert case.mask is not None
        mouth = Mouth.read(case.mask).only(labels.names)
        if len(mouth.teeth) > MOST_TEETH:
            raise UserError(
                f"{case.name} has {len(mouth.teeth)} teeth, over the limit of {MOST_TEETH}. "
                "Draw each tooth as one shape, or as one group of shapes."
            )
        return replace(mouth, items=[replace(item, score=1.0) for item in mouth.items])

    def review(
        self, targets: Mapping[str, Any], settings: FolderSettings
    ) -> tuple[list[str], list[str]]:
        rules = _rules(settings)
        return review_numbers(targets, rules.notation, rules.swaps)

    def phantoms(self, count: int) -> Path:
        from dentseg.data.phantoms import numbered_panoramics, phantom_folder

        return phantom_folder(numbered_panoramics, count)

    def training_set(self, data: Dataset, cases: Sequence[Case]) -> TrainingSet:
        """Images and truth come with the patient's right on the left, whatever their files say."""
        stored = super().training_set(data, cases)
        if not any(data.targets[case.name].teeth for case in cases):  # type: ignore[attr-defined]
            raise UserError("No training case of this fold has a tooth, so there is none to learn.")
        targets = [data.in_standard_view(case.name) for case in cases]
        return replace(stored, images=list(map(Pixels.standard, stored.images)), targets=targets)

    def measures(self, data: Dataset) -> list[Measure]:
        return numbering_measures(data.label_set.names[len(NUMBERS) :])

    def score(self, data: Dataset, case: Case, prediction: Numbering, folder: Path) -> CaseScores:
        truth: Any = data.targets[case.name]
        if not isinstance(prediction, Numbering) or prediction.mouth.size != truth.size:
            raise UserError(f"The method must give {case.name} a Numbering of the image's size.")
        found = prediction.mouth.only(data.label_set.names)
        write_bytes(instance_file(folder / "masks", case.name), instances_bytes(found))
        flipped, findings = data.info[case.name].flipped, data.label_set.names[len(NUMBERS) :]
        weak = Mouth(found.size, list(prediction.weak))
        truth, found, weak = (mouth.turned(flipped) for mouth in (truth, found, weak))
        row = mouth_scores(truth, found, findings, weak.items)
        return row | zoom_counts(truth.mask(), prediction.window)

    def true_quality(self, row: CaseScores) -> float | None:
        return row["f1"] if row["teeth"] else None

    def at_chance(self, rows: Sequence[CaseScores], metrics: Mapping[str, float]) -> str | None:
        return "next to no tooth is right" if metrics.get("numbered_f1", 1) < 0.02 else None

    def summarise(self, data: Dataset, rows: Sequence[CaseScores]) -> dict[str, float]:
        """Adds the fold's pooled AP, which is no function of sums and so is not ranked."""
        metrics = super().summarise(data, rows) | outside_box(rows)
        precisions = average_precisions(one for row in rows for one in row[DETECTIONS])
        for name, of_classes in (
            ("mask_ap", list(precisions.values())),
            ("mask_ap50", [each[0] for each in precisions.values()]),
            ("mask_ap_teeth", [each for label, each in precisions.items() if is_tooth(label)]),
            *((f"mask_ap_of_{n}", [each]) for n, each in precisions.items() if not is_tooth(n)),
        ):
            metrics |= {name: float(np.mean(of_classes))} if of_classes else {}
        return metrics

    def writers(self, labels: LabelSet, options: OutputOptions) -> list[Writer]:
        notation = options.notation
        pictures = [NumberedOverlayWriter(notation), ChartWriter(notation)] * options.overlays
        optional = optional_writers(labels, options)
        return [*optional, NumbersWriter(notation), ChartTableWriter(notation), *pictures]


def _rules(settings: FolderSettings) -> NumberingRules:
    swaps, teeth_labels = settings.swap_quadrants or (), settings.teeth_labels or ()
    return NumberingRules(settings.notation or "fdi", swaps, teeth_labels, settings.regions)


def _labels(findings: Sequence[str], settings: FolderSettings) -> LabelSet:
    mirrors = class_mirrors(findings, settings.mirror_pairs or ())
    return LabelSet((*NUMBERS, *findings), overlapping=True, mirrors=MIRRORS | mirrors)
