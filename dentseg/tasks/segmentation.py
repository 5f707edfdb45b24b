"""What the tasks share whose truth is masks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dentseg.data.cases import Case
from dentseg.data.dataset import Dataset
from dentseg.data.formats.picture_masks import write_masks
from dentseg.data.targets import LabelSet
from dentseg.errors import UserError
from dentseg.methods import Segmentation
from dentseg.tasks.base import CaseScores, Task
from dentseg.writers import OutputOptions, Writer
from dentseg.writers.coco import CocoWriter
from dentseg.writers.dicom_seg import DicomSegWriter
from dentseg.writers.labelme import LabelMeWriter
from dentseg.writers.pictures import MaskWriter, OverlayWriter, ProbabilityWriter


class SegmentationTask(Task):
    """Is scored at the masks' own resolution, and writes masks, overlays and polygons."""

    reads_masks = True

    def writers(self, labels: LabelSet, options: OutputOptions) -> list[Writer]:
        overlays = [OverlayWriter()] if options.overlays else []
        return [*optional_writers(labels, options), MaskWriter(), *overlays]

    def record_masks(
        self, data: Dataset, case: Case, prediction: Segmentation, folder: Path
    ) -> tuple[np.ndarray, np.ndarray]:
        """Check the predicted masks and keep them in the record.

        Returns the true and the predicted ones, both without the ignored pixels.
        """
        truth, mask = data.mask(case).read(), prediction.mask
        if mask.shape != truth.shape or mask.dtype != bool:
            raise UserError(
                f"The method gave {case.name} a {mask.dtype} mask of shape {mask.shape}, "
                f"but must give a bool one of shape {truth.shape}."
            )
        write_masks(folder / "masks", case.name, mask, data.label_set)
        ignored = data.ignored_pixels(case)
        return (truth, mask) if ignored is None else (truth & ~ignored, mask & ~ignored)

    def summarise(self, data: Dataset, rows: Sequence[CaseScores]) -> dict[str, float]:
        return super().summarise(data, rows) | outside_box(rows)


def optional_writers(labels: LabelSet, options: OutputOptions) -> list[Writer]:
    """Those that `polygons=`, `probabilities=` and `dicom_seg=` ask for."""
    writers: list[Writer] = [ProbabilityWriter()] * options.probabilities
    if options.polygons == "coco":
        writers.append(CocoWriter(labels, options.notation))
    if options.polygons == "labelme":
        writers.append(LabelMeWriter(options.notation))
    # First, so that a source which it cannot refer to leaves no files.
    return [DicomSegWriter(options.notation), *writers] if options.dicom_seg else writers


def zoom_counts(truth: np.ndarray, window: tuple[slice, slice] | None) -> CaseScores:
    """The true pixels that a zoom's second pass did and did not see."""
    if window is None:
        return {}
    inside = int(np.count_nonzero(truth[..., *window]))
    return {"inside_box": inside, "outside_box": int(np.count_nonzero(truth)) - inside}


def outside_box(rows: Sequence[CaseScores]) -> dict[str, float]:
    """The fold's share of the latter, if it has a zoom."""
    inside, outside = (sum(row.get(f"{s}_box", 0) for row in rows) for s in ("inside", "outside"))
    return {"outside_box": outside / (inside + outside)} if inside + outside else {}
