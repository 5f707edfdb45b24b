"""What a numbering network says about each pixel of a crop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from dentseg.data.resize import Size
from dentseg.data.targets import LabelSet
from dentseg.data.teeth.notation import NUMBERS

# A crop's width and height in the units of an offset. Teeth are long and stand close, so a step
# across counts four times as much as one down.
CROP_UNITS = (64, 8)
ABSENT = -10.0  # a logit


def map_channels(labels: LabelSet, instances: bool) -> int:
    """How many `ToothMaps.values` has."""
    return len(labels.names) + 1 + 2 * instances


@dataclass(frozen=True)
class ToothMaps:
    """Maps of one window of an image in the standard view, at a size of the network's own.

    The channels are a probability for each number, given that the pixel is a tooth's; a logit for
    each finding; one for tooth; and for instances, the way to that tooth's centre as x and y.
    """

    values: np.ndarray
    window: tuple[slice, slice]
    size: Size  # of the image
    labels: LabelSet
    known: frozenset[str]  # the classes that its model learnt

    @property
    def numbers(self) -> np.ndarray:
        return self.values[: len(NUMBERS)]

    @property
    def findings(self) -> np.ndarray:
        return self.values[len(NUMBERS) : len(self.labels.names)]

    @property
    def tooth(self) -> np.ndarray:
        return np.asarray(self.values[len(self.labels.names)])

    @property
    def offsets(self) -> np.ndarray:
        """Empty for a network that gives a class a pixel."""
        return self.values[len(self.labels.names) + 1 :]

    @property
    def box(self) -> np.ndarray:
        """The window's left and top, and its right and bottom."""
        rows, columns = self.window
        return np.array([[columns.start, rows.start], [columns.stop, rows.stop]])

    def mirrored(self) -> Self:
        order, (rows, columns) = self.labels.mirror_order, self.window
        values = self.values[[*order, *range(len(order), len(self.values))], :, ::-1]
        values[len(order) + 1 : len(order) + 2] *= -1
        window = rows, slice(self.size[0] - columns.stop, self.size[0] - columns.start)
        return replace(self, values=values, window=window)

    @classmethod
    def average(cls, maps: Sequence[Self]) -> Self:
        """Over the smallest window that holds all of theirs."""
        boxes = np.array([one.box for one in maps])
        box = np.array([boxes[:, 0].min(0), boxes[:, 1].max(0)])
        values = sum(one._seen_in(box) for one in maps) / np.float32(len(maps))
        window = slice(*box[:, 1].tolist()), slice(*box[:, 0].tolist())
        known = frozenset().union(*(one.known for one in maps))
        return replace(maps[0], values=np.asarray(values), window=window, known=known)

    def _seen_in(self, box: np.ndarray) -> np.ndarray:
        if np.array_equal(box, self.box):
            return self.values
        size, extent = self.values.shape[:0:-1], box[1] - box[0]
        scale = (self.box[1] - self.box[0]) / extent
        # OpenCV counts from a pixel's centre.
        matrix = np.c_[np.diag(scale), (self.box[0] - box[0]) / extent * size + (scale - 1) / 2]
        moved = np.stack(
            [
                cv2.warpAffine(one, matrix, size, borderMode=cv2.BORDER_REPLICATE)
                for one in self.values
            ]
        )
        outside = cv2.warpAffine(np.ones_like(self.tooth), matrix, size) == 0
        moved[len(NUMBERS) : len(self.labels.names) + 1, outside] = ABSENT
        for offset, factor in zip(moved[len(self.labels.names) + 1 :], scale, strict=False):
            offset *= factor
        return moved


def pixel_centres(size: Size) -> np.ndarray:
    """x and y of each pixel of a crop's map of that size, in CROP_UNITS."""
    xs, ys = ((np.arange(n) + 0.5) * units / n for n, units in zip(size, CROP_UNITS, strict=True))
    return np.array(np.meshgrid(xs, ys), np.float32)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """In a form that cannot overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))
