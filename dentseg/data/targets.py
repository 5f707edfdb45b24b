"""The truth of a case, and the names of its classes."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import cv2
import numpy as np

from dentseg.data.resize import Size
from dentseg.errors import UserError, shortlist
from dentseg.files import digest


@dataclass(frozen=True)
class LabelSet:
    """A task's classes, in the order of their channels. Stored with each model and benchmark."""

    names: tuple[str, ...]
    overlapping: bool = False
    # What a class becomes in a mirror, unless it stays itself. None: a class that is not here.
    mirrors: Mapping[str, str | None] = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(tuple(stored["names"]), stored["overlapping"], dict(stored["mirrors"]))

    def as_json(self) -> dict[str, Any]:
        return {
            "names": [*self.names],
            "overlapping": self.overlapping,
            "mirrors": {**self.mirrors},
        }

    @property
    def is_binary(self) -> bool:
        """One class against the background, so that a mask needs no axis for the classes."""
        return len(self.names) == 1 and not self.overlapping

    def require_mirrors(self, setting: str) -> None:
        """Refuse a setting that mirrors images, if a class would turn into one that is not here."""
        if lone := [name for name, other in self.mirrors.items() if other is None]:
            raise UserError(
                f"{setting} mirrors the images, but these classes name a side of the mouth and "
                f"have no counterpart: {shortlist(lone)}. Pair them, as in "
                f"data.mirror_pairs=[{lone[0]}:OTHER], or leave the mirroring out."
            )

    def in_mirror(self, name: str) -> str:
        self.require_mirrors("mirror=true")
        return self.mirrors.get(name) or name

    @property
    def mirror_order(self) -> list[int]:
        """For each channel, the one that it becomes in a mirror."""
        return [self.names.index(self.in_mirror(name)) for name in self.names]

    def mask_files(self, case: str) -> list[str]:
        """Where each class's mask of a case lies within a folder of masks."""
        if self.is_binary:
            return [f"{case}.png"]
        return [f"{folder_for(name)}/{case}.png" for name in self.names]


FINDING_SEPARATOR, NO_FINDING = "|", "none"
TEETH = LabelSet(("tooth",))


def folder_for(name: str) -> str:
    """A class's name as a folder that every file system takes, and that leads nowhere else."""
    return re.sub(r'[\x00-\x1f\\/:*?"<>|]+', "-", name).strip(" .")[:60] or "-"


def mirror(masks: Any, labels: LabelSet) -> Any:
    """Swap left and right in masks or probabilities, and with them the classes that name a side.

    The last axes are (classes,) height and width.
    """
    return swap_sides(np.flip(masks, -1), labels)


def swap_sides(flipped: Any, labels: LabelSet) -> Any:
    """The half of `mirror` that is left to do when a library has flipped the pixels."""
    return flipped[..., labels.mirror_order, :, :] if labels.mirrors else flipped


def pixel_digest(array: np.ndarray, size: tuple[int, ...]) -> str:
    """Of decoded pixels, so that the file's format does not change it."""
    return hashlib.sha256(str(size).encode() + array.tobytes()).hexdigest()


class Target(ABC):
    """The truth of one case."""

    kind: ClassVar[str]  # methods list the kinds that they can learn

    @abstractmethod
    def digest(self) -> str:
        """Differs whenever the truth does. It is part of the benchmark's identity."""

    @abstractmethod
    def mirrored(self, labels: LabelSet) -> Self:
        """The truth of the mirrored image."""


@dataclass(frozen=True)
class ClassLabel(Target):
    """One class for the whole image."""

    kind = "class"
    name: str

    def digest(self) -> str:
        return self.name

    def mirrored(self, labels: LabelSet) -> Self:
        return replace(self, name=labels.in_mirror(self.name))


@dataclass(frozen=True)
class Findings(Target):
    """Any number of classes for the whole image, in the order of the label set."""

    kind = "findings"
    names: tuple[str, ...]

    def digest(self) -> str:
        return FINDING_SEPARATOR.join(self.names)

    def mirrored(self, labels: LabelSet) -> Self:
        seen = set(map(labels.in_mirror, self.names))
        return replace(self, names=tuple(name for name in labels.names if name in seen))

    def flags(self, labels: LabelSet) -> np.ndarray:
        """1 for each class that it has, and else 0."""
        return np.isin(labels.names, self.names).astype(np.float32)


@dataclass(frozen=True)
class Mask(Target):
    """One class against the background: booleans, height × width."""

    kind = "mask"
    axes: ClassVar[int] = 2
    array: np.ndarray
    encoding: str = ""  # how the file held it, in words, for `dentseg check`

    def __post_init__(self) -> None:
        if self.array.dtype != bool or self.array.ndim != self.axes:
            raise UserError(
                f"{type(self).__name__} takes booleans with {self.axes} axes, but was given "
                f"{self.array.dtype} of shape {self.array.shape}."
            )

    def digest(self) -> str:
        return pixel_digest(np.packbits(self.array), self.array.shape[::-1])

    def mirrored(self, labels: LabelSet) -> Self:
        return replace(self, array=mirror(self.array, labels))


class RegionMasks(Mask):
    """A mask for each class of a `LabelSet`: booleans, classes × height × width."""

    kind = "regions"
    axes = 3


def channels(masks: np.ndarray) -> np.ndarray:
    """Masks or probabilities as classes × height × width, also where they are binary."""
    return masks.reshape(-1, *masks.shape[-2:])


@dataclass(frozen=True)
class Instance:
    """One labelled region. Its mask is cropped to its box, since most regions are small."""

    label: str
    box: tuple[int, int, int, int]  # left, top, width, height
    mask: np.ndarray
    score: float = 1.0

    @property
    def window(self) -> tuple[slice, slice]:
        """Its box, as an index into the image."""
        left, top, width, height = self.box
        return slice(top, top + height), slice(left, left + width)

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    @cached_property
    def centre(self) -> tuple[float, float]:
        """x and y of its centroid."""
        moments = cv2.moments(self.mask.astype(np.uint8))
        left, top, _, _ = self.box
        return left + moments["m10"] / moments["m00"], top + moments["m01"] / moments["m00"]

    @classmethod
    def cropped(cls, label: str, mask: np.ndarray, score: float = 1.0) -> Self:
        """From a mask at the image's size, in which any value but zero is inside."""
        left, top, width, height = cv2.boundingRect((mask != 0).view(np.uint8))
        inside = mask[top : top + height, left : left + width] != 0
        return cls(label, (left, top, width, height), inside, score)

    def parts(self) -> list[Self]:
        """Its connected regions."""
        count, owners, boxes, _ = cv2.connectedComponentsWithStats(self.mask.astype(np.uint8))
        return [
            replace(
                self,
                box=(self.box[0] + left, self.box[1] + top, width, height),
                mask=owners[top : top + height, left : left + width] == index,
            )
            for index, (left, top, width, height, _) in enumerate(boxes[1:count].tolist(), 1)
        ]

    def shared_pixels(self, other: "Instance") -> int:
        boxes = np.array([self.box, other.box])
        start, end = boxes[:, :2].max(0), (boxes[:, :2] + boxes[:, 2:]).min(0)
        own, theirs = (
            one.mask[*(slice(a, max(a, b)) for a, b in np.c_[start - at, end - at][::-1])]
            for one, at in zip((self, other), boxes[:, :2], strict=True)
        )
        return int(np.count_nonzero(own & theirs))


@dataclass(frozen=True)
class Instances(Target):
    """An image's labelled regions, which may overlap. Every reader of masks returns these."""

    kind = "instances"
    size: Size
    items: list[Instance]
    encoding: str = ""  # how the file held them, in words

    def mask(self, label: str | None = None) -> np.ndarray:
        """The union of one label's regions, or else of all, at the image's size."""
        union = np.zeros(self.size[::-1], bool)
        for item in self.items:
            if label in (None, item.label):
                union[item.window] |= item.mask
        return union

    def digest(self) -> str:
        parts = [(item.label, pixel_digest(item.mask, item.box)) for item in self.items]
        return digest([self.size, sorted(parts)])

    def mirrored(self, labels: LabelSet) -> Self:
        items = [replace(i, label=labels.in_mirror(i.label)) for i in self.turned([1]).items]
        return replace(self, items=items)

    def turned(self, axes: Sequence[int]) -> Self:
        """Flipped along these axes of the image, with every label as it is."""

        def flipped(item: Instance) -> Instance:
            left, top, width, height = item.box
            left = self.size[0] - left - width if 1 in axes else left
            top = self.size[1] - top - height if 0 in axes else top
            return replace(item, box=(left, top, width, height), mask=np.flip(item.mask, (*axes,)))

        return replace(self, items=list(map(flipped, self.items))) if axes else self

    def ious(self, other: "Instances") -> np.ndarray:
        """Of each of its items, in rows, with each of the other's."""
        own, theirs = (np.reshape([i.box for i in m.items], (-1, 4)) for m in (self, other))
        own = own[:, None]
        meet = (own[..., :2] < theirs[:, :2] + theirs[:, 2:]) & (
            theirs[:, :2] < own[..., :2] + own[..., 2:]
        )
        ious = np.zeros(meet.shape[:2])
        for row, column in np.argwhere(meet.all(-1)):
            first, second = self.items[row], other.items[column]
            if shared := first.shared_pixels(second):
                ious[row, column] = shared / (first.area + second.area - shared)
        return ious
