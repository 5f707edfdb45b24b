"""The settings that say how a data folder is read."""

from dataclasses import dataclass, field
from typing import Any, Literal

from dentseg.data.teeth.notation import Notation, require_pairs
from dentseg.errors import UserError
from dentseg.settings import Checked, Count, Fraction, Text


@dataclass(frozen=True)
class FolderSettings(Checked):
    """A data folder and its label rules: `test.*`, and the larger part of `data.*`."""

    root: Text | list[Text] | None = None
    name: Text | None = None
    exclude: list[Text] | None = None
    subset: list[Text] | None = None  # the parts of a published split to read
    review: Text | None = None  # the download of review.html, unless it lies in the folder
    layout: str | None = None  # a function of the user's, from a root to a Listing
    teeth_labels: list[Text] | None = None
    ignore_labels: list[Text] | None = None  # whose pixels are not scored
    regions: list[Text] | None = None
    mirror_pairs: list[Text] | None = None
    notation: Notation | None = None  # of the tooth numbers; FDI, unless set
    swap_quadrants: list[int] | None = None
    invert_masks: bool = False
    accept_predictions: bool = False
    bit_depth: Literal[8, 10, 12, 14, 16] | None = None
    patient_column: Text | None = None
    patient_folders: bool | None = None  # None: if they look like it
    same_patients: bool | None = None  # for equal patient ids in two folders; None asks
    keep_columns: list[Text] | None = None

    def __post_init__(self) -> None:
        require_pairs(self.swap_quadrants or ())

    @property
    def kept_columns(self) -> list[str]:
        """Those of labels.csv that are stored whatever their titles."""
        return [title.casefold() for title in self.keep_columns or ()]


@dataclass(frozen=True)
class DataSettings(FolderSettings):
    """`data.*`: the folders that are cross-validated."""

    sources: dict[str, dict[str, Any]] = field(default_factory=dict)  # each folder's own rules
    split_seed: int = 0
    own_split: bool = True
    split: Text | None = None  # a saved one
    fold_by: Text | None = None  # a column; each of its values is a fold
    fraction: Fraction = 1  # of the training patients; it makes another model, on the same folds
    phantoms: Count = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.split is not None and self.fold_by is not None:
            raise UserError("data.split and data.fold_by each set the folds. Leave one out.")

    @property
    def kept_columns(self) -> list[str]:
        return super().kept_columns + ([self.fold_by.casefold()] if self.fold_by else [])


# Each task says which of these it reads.
LABEL_RULES = (
    *("teeth_labels", "regions", "mirror_pairs", "notation", "swap_quadrants"),
    *("invert_masks", "accept_predictions", "ignore_labels"),
)
