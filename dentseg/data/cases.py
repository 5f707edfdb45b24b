"""A case as a folder describes it, and a radiograph as a method sees it."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from dentseg.data.cache import cached_array
from dentseg.data.formats.depth import Depths
from dentseg.data.mask_files import MaskFile, MaskSource
from dentseg.data.resize import Size

__all__ = ["Case", "Listing", "MaskFile", "Pixels", "match_key"]


def match_key(name: str) -> str:
    """Names that a person takes for the same: letter case and Unicode form aside."""
    return unicodedata.normalize("NFC", name).casefold()


@dataclass(frozen=True)
class Case:
    """One image, or one slice of a volume, with the files and table cells that describe it."""

    name: str
    image: Path
    mask: MaskSource | None = None
    slice_index: int | None = None
    label: str | None = None
    patient: str | None = None
    fold: int | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    depths: Depths = ()  # where the rest of the set decides its grey scale
    source: str = ""  # its folder's name, where a benchmark has several
    ignored: MaskSource | None = None  # the regions that are not scored


@dataclass
class Listing:
    """What a layout finds in a folder, before any picture is decoded."""

    layout: str
    cases: list[Case] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)  # errors that excluding a name ends
    classes: list[str] = field(default_factory=list)  # that the task picked from the masks' labels
    has_masks: bool = False  # whether the truth is read from them
    absent: list[str] = field(default_factory=list)  # the user's patterns that fit no label
    excluded: list[str] = field(default_factory=list)  # by name, or as unreviewed
    unreviewed: list[str] = field(default_factory=list)  # cases with only an untouched prediction
    repeats_patient_ids: bool = False  # one patient's folder is in two places


@dataclass(frozen=True)
class Pixels:
    """An image or a true mask, read on demand so that a large set never sits in memory."""

    name: str
    size: Size
    read: Callable[[], np.ndarray]
    digest: str | None = None  # of the pixels; without one, nothing derived is cached
    spacing: tuple[float, float] | None = None  # these two as in `Picture`
    flipped: tuple[int, ...] = ()

    @classmethod
    def of(cls, array: np.ndarray, name: str = "image") -> "Pixels":
        return cls(name, (array.shape[-1], array.shape[-2]), partial(np.asarray, array))

    def holding(self, array: np.ndarray) -> "Pixels":
        """The same image, with its pixels in memory."""
        return replace(self, read=partial(np.asarray, array), digest=None)

    def standard(self) -> "Pixels":
        """With the head up and the patient's right on the left."""
        if not self.flipped:
            return self
        key = self.digest and f"{self.digest}{self.flipped}"
        return replace(self, read=self._read_flipped, digest=key, flipped=())

    def _read_flipped(self) -> np.ndarray:
        return np.ascontiguousarray(np.flip(self.read(), self.flipped))

    def derive(
        self, kind: str, compute: Callable[..., np.ndarray], *settings: object
    ) -> np.ndarray:
        """`compute(pixels, *settings)`, once for all folds, methods and runs."""
        if self.digest is None:
            return compute(self.read(), *settings)
        key = self.get_cache_key(*settings)
        return cached_array(kind, key, lambda: compute(self.read(), *settings))

    def get_cache_key(self, *settings: object) -> tuple[object, ...]:
        """Return the key under which `derive` caches its result for `settings`."""
        return self.digest, settings
