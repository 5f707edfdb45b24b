"""What a writer receives, and the hooks that it may fill."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dentseg.data.cases import Case
from dentseg.data.targets import Instance, LabelSet, channels
from dentseg.data.teeth.notation import Notation
from dentseg.methods.numbering.prediction import Numbering
from dentseg.writers.folder import OutputFolder


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """The settings of `predict` by which a task chooses its writers."""

    overlays: bool = True
    polygons: Literal["none", "coco", "labelme"] = "none"
    notation: Notation = "fdi"
    probabilities: bool = False
    dicom_seg: bool = False
    review: bool = True


@dataclass(frozen=True)
class PredictedCase:
    """An input with the model's answer."""

    case: Case
    file_name: str  # within the input folder
    image: np.ndarray
    prediction: Any
    labels: LabelSet

    @cached_property
    def regions(self) -> list[Instance]:
        """Each tooth and finding of a numbering, or each class of a segmentation."""
        if isinstance(self.prediction, Numbering):
            return self.prediction.mouth.items
        masks = zip(self.labels.names, channels(self.prediction.mask), strict=True)
        return [Instance.cropped(name, mask) for name, mask in masks]


class Writer(ABC):
    """One kind of output: files for each case, one file for all of them, or both."""

    summary_file: str | None = None  # the name of the one for all

    def check(self, cases: Sequence[Case]) -> None:  # noqa: B027
        """Raise UserError now if it would have nothing to write for these."""

    @abstractmethod
    def write(self, predicted: PredictedCase, output: OutputFolder) -> Any:
        """Write the case's files, and return its part of the summary. Threads call this at once."""

    def write_summary(self, parts: Sequence[Any], path: Path) -> None:  # noqa: B027
        """From what `write` returned, in the order of the inputs."""
