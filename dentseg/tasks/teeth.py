"""Tooth against background."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from dentseg.data.cases import Case, Listing
from dentseg.data.dataset import Dataset
from dentseg.data.discovery.label_names import FoundLabels
from dentseg.data.discovery.tooth_labels import sort_labels
from dentseg.data.formats.picture_masks import FOREGROUND
from dentseg.data.resize import resize_mask, size_of
from dentseg.data.settings import FolderSettings
from dentseg.data.targets import TEETH, LabelSet, Mask
from dentseg.errors import UserError, shortlist
from dentseg.methods import Segmentation
from dentseg.metrics.boundary import SURFACE_TOLERANCE, boundary_scores
from dentseg.metrics.measures import Measure, mask_measures
from dentseg.metrics.overlap import COUNTS, overlap_scores, pixel_counts
from dentseg.metrics.partitions import PAIR_SCORES, contingency, pair_scores
from dentseg.metrics.validity import VALIDITY_SCORES
from dentseg.tasks.base import CaseScores
from dentseg.tasks.segmentation import SegmentationTask, zoom_counts


class Teeth(SegmentationTask):
    """One mask: the union of every region that is a tooth."""

    target_type = Mask
    label_rules = ("teeth_labels", "ignore_labels", "invert_masks", "accept_predictions")
    needs_every_pattern, needs_teeth = False, True
    sections = ("boundaries", "clusters", "mask-cases")
    subject, empty = "teeth", "toothless"

    def label_patterns(self, settings: FolderSettings) -> Sequence[str]:
        return settings.teeth_labels or ()

    def pick_labels(self, found: FoundLabels, settings: FolderSettings) -> dict[str, list[str]]:
        """The labels that match the user's patterns. Without any, each must be unmistakable."""
        if patterns := settings.teeth_labels:
            return {TEETH.names[0]: sorted({one for p in patterns for one in found.matching(p)})}
        teeth, unclear = sort_labels(found.names.keys() - found.unnamed - {FOREGROUND})
        picked = found.stored([*teeth, *found.names.keys() & {FOREGROUND}])
        unclear = sorted({*unclear, *found.unnamed} - set(found.names_within(found.ignored)))
        if found.names and (unclear or not picked):
            kind = "values or colours" if found.unnamed else "labels"
            raise UserError(
                f"It is not clear whether these {kind} are teeth: "
                f"{shortlist(unclear or found.names, 40)}. Name all that are: "
                "data.teeth_labels=[first,second]; * matches any text."
            )
        return {TEETH.names[0]: picked}

    def label_set(self, listing: Listing, settings: FolderSettings) -> LabelSet:
        return TEETH

    def target(self, case: Case, labels: LabelSet) -> Mask:
        assert case.mask is not None
        regions = case.mask.read()
        return Mask(regions.mask(), regions.encoding)

    def phantoms(self, count: int) -> Path:
        from dentseg.data.phantoms import panoramics, phantom_folder

        return phantom_folder(panoramics, count)

    def measures(self, data: Dataset) -> list[Measure]:
        return mask_measures(data.distance_unit)

    def score(
        self, data: Dataset, case: Case, prediction: Segmentation, folder: Path
    ) -> CaseScores:
        truth, mask = self.record_masks(data, case, prediction, folder)
        ignored = data.ignored_pixels(case)
        row: CaseScores = dict(pixel_counts(truth, mask))
        row["tn"] -= 0 if ignored is None else int(np.count_nonzero(ignored))
        row |= _pooled([row])

        unit = data.distance_unit
        spacing = (unit == "mm" and data.info[case.name].spacing) or (1.0, 1.0)
        row |= boundary_scores(truth, mask, spacing, SURFACE_TOLERANCE[unit], ignored)
        row |= zoom_counts(truth, prediction.window)
        if prediction.probability is not None and prediction.window is None and not data.ignored:
            small = resize_mask(truth, size_of(prediction.probability))
            counts = pixel_counts(small, prediction.probability > 0.5)
            row |= {f"{count}_resized": counts[count] for count in COUNTS}
        if prediction.clusters is not None:
            scored = ... if ignored is None else ~ignored
            row |= pair_scores(contingency(truth[scored], prediction.clusters[scored]))
        return row | dict(prediction.validity)

    def true_quality(self, row: CaseScores) -> float | None:
        return row["dice"] if row["tp"] + row["fn"] else None

    def at_chance(self, rows: Sequence[CaseScores], metrics: Mapping[str, float]) -> str | None:
        tp, fp, fn, tn = (sum(row[count] for row in rows) for count in (*COUNTS, "tn"))
        everything, dice = overlap_scores([tp + fn, tp], [fp + tn, fp], [0, fn])["dice"]
        if tp + fn and dice < 1.1 * everything < 1:
            return f"marking the whole image would give Dice {everything:.2f}"
        return None

    def summarise(self, data: Dataset, rows: Sequence[CaseScores]) -> dict[str, float]:
        """Adds the scores that are not ranked, since only some methods or folds have them."""
        metrics = super().summarise(data, rows)
        if all("tp_resized" in row for row in rows):
            metrics["dice_pooled_resized"] = _pooled(rows, "_resized")["dice"]
        if toothless := [row["fp"] for row in rows if not row["tp"] + row["fn"]]:
            metrics["toothless_fp_area"] = fmean(toothless)
        for name in ("signed_distance", "fp_far", "fn_far", *PAIR_SCORES, *VALIDITY_SCORES):
            if values := [row[name] for row in rows if name in row]:
                metrics[name] = fmean(values)
        return metrics


def _pooled(rows: Sequence[CaseScores], suffix: str = "") -> dict[str, float]:
    totals = (sum(row[count + suffix] for row in rows) for count in COUNTS)
    return {name: float(value) for name, value in overlap_scores(*totals).items()}
