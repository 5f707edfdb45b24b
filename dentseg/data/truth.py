"""The part of a task that reading a data folder needs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from dentseg.data.cases import Case, Listing
from dentseg.data.discovery.label_names import FoundLabels
from dentseg.data.settings import FolderSettings
from dentseg.data.targets import LabelSet, Target


class TruthReader(ABC):
    """Says what a case's truth is. Its methods are called in the order in which they stand."""

    target_type: ClassVar[type[Target]]
    reads_masks: ClassVar[bool] = False  # every case needs a picture mask or an annotation
    reads_volumes: ClassVar[bool] = False  # each slice of a volume is a case
    label_rules: ClassVar[Sequence[str]] = ()  # which of `data.settings.LABEL_RULES` it follows
    needs_every_pattern: ClassVar[bool] = True  # or else one of `label_patterns` that fits will do
    identity: Mapping[str, Any]  # differs whenever `target` may; set when the task is built

    def needs_masks(self, listing: Listing) -> bool:
        """Asked after labels.csv is read, for a task that can take its truth from either."""
        return self.reads_masks

    def label_patterns(self, settings: FolderSettings) -> Sequence[str]:
        """The labels that the user asked for, which choose among a folder's sets of masks.

        With none, a picture mask is one region: its foreground.
        """
        return ()

    def pick_labels(self, found: FoundLabels, settings: FolderSettings) -> dict[str, list[str]]:
        """For each class, the labels in the mask files that it is made of."""
        return {name: found.stored([name]) for name in found.names}

    def label_set(self, listing: Listing, settings: FolderSettings) -> LabelSet:
        """The classes. This is the place to complete the listing, or to add to its errors."""
        return LabelSet(tuple(listing.classes), overlapping=True)

    @abstractmethod
    def target(self, case: Case, labels: LabelSet) -> Target:
        """A `target_type`. `case.mask.read()` gives the picked regions, named by class."""

    def review(
        self, targets: Mapping[str, Any], settings: FolderSettings
    ) -> tuple[list[str], list[str]]:
        """Errors and notes on all cases' `Mouth`s, with the patient's right on the left."""
        return [], []
