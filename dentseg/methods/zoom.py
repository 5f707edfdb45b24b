"""Find the dentition in a small copy of the image, and then segment the crop around it.

A trained network and its bundle both predict through `segment`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from dentseg.data.cases import Pixels
from dentseg.data.resize import STRIDE, Size, resize, size_of
from dentseg.data.targets import LabelSet, channels
from dentseg.methods.predictions import Segmentation
from dentseg.parallel import map_batch

# Takes 8-bit images of one size, and lazily yields each one's output channels. It may read ahead
# to fill a batch, and runs in the caller's thread.
Network = Callable[[Iterable[np.ndarray]], Iterable[np.ndarray]]
Window = tuple[slice, slice]  # rows and columns
DETAIL = 2  # a whole image at this many times the input's sides keeps the detail of its crop
# Stored models predict with the next three, so another value needs a setting.
MARGIN_ACROSS, MARGIN_DOWN = 0.03, 0.05  # of the image
WORTH_A_LOOK = 0.15  # a probability; too wide a crop costs less than a lost tooth
SMALLEST_PART = 0.0003  # of the image; a tooth is ten times that
LEFT_OUT = 0.005  # of a class's training pixels, at each side of the usual box


class Box(NamedTuple):
    """As fractions of an image's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def usual(cls, masks: Iterable[np.ndarray]) -> Self:
        """Where nearly all pixels of each class lie in these masks; everywhere, if none has any."""
        column_sums: Any = 0
        row_sums: Any = 0
        for mask in masks:
            column_sums += _sum_along_axis(mask, 0)
            row_sums += _sum_along_axis(mask, 1)
        profiles = zip(column_sums, row_sums, strict=True)
        spans = np.array([[_span(x), _span(y)] for x, y in profiles if x.any()])
        if not len(spans):
            return cls(0.0, 0.0, 1.0, 1.0)
        return cls(*spans[..., 0].min(0).tolist(), *spans[..., 1].max(0).tolist())

    @classmethod
    def from_mask(cls, mask: np.ndarray) -> Self:
        """Return the bounds of the connected components of at least SMALLEST_PART of `mask`.

        Without any, return the inverted box (1, 1, 0, 0), which `expand_to` ignores.
        """
        stats = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
        parts = stats[stats[:, cv2.CC_STAT_AREA] >= SMALLEST_PART * mask.size]
        starts = (parts[:, :2] / size_of(mask)).min(0, initial=1)
        ends = ((parts[:, :2] + parts[:, 2:4]) / size_of(mask)).max(0, initial=0)
        return cls(*starts.tolist(), *ends.tolist())

    def expand_to(self, other: "Box") -> "Box":
        """Return the union with `other` plus the margins, clipped to the image."""
        return Box(
            max(min(self.left, other.left) - MARGIN_ACROSS, 0.0),
            max(min(self.top, other.top) - MARGIN_DOWN, 0.0),
            min(max(self.right, other.right) + MARGIN_ACROSS, 1.0),
            min(max(self.bottom, other.bottom) + MARGIN_DOWN, 1.0),
        )

    def around(self, found: np.ndarray) -> "Box":
        """This box, grown to hold all but the specks of a mask, and then by a margin."""
        return self.expand_to(Box.from_mask(found))

    def window(self, size: Size) -> tuple[slice, slice]:
        """The rows and columns that it touches in a picture of that size."""
        rows, columns = (
            slice(math.floor(start * side), math.ceil(end * side))
            for start, end, side in (
                (self.top, self.bottom, size[1]),
                (self.left, self.right, size[0]),
            )
        )
        return rows, columns


@dataclass(frozen=True)
class Zoom:
    """The two passes of a model with `refine.zoom`."""

    size: Size  # of the crop, as the network gets it
    usual: Box  # of the training masks; the crop always holds it, so a toothless image has one too

    @classmethod
    def stored(cls, size: Size, usual: Iterable[float]) -> Self:
        box = Box(*map(float, usual))
        if not (0 <= box.left < box.right <= 1 and 0 <= box.top < box.bottom <= 1):
            raise ValueError("its zoom's box is not inside the image")
        return cls(size, box)

    def locate(
        self,
        images: Sequence[np.ndarray],
        network: Network,
        to_probability: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> list[Window]:
        """Run the first pass. A window comes from its image alone, never from the ground truth.

        `to_probability` turns the network's output into foreground probabilities per class.
        """

        def find_window(located: tuple[np.ndarray, np.ndarray]) -> Window:
            image, output = located
            foreground = to_probability(output).max(0) > WORTH_A_LOOK
            return self.usual.around(foreground).window(size_of(image))

        outputs = network(resize_batch(images, locating_size(self.size)))
        return list(map_batch(find_window, zip(images, outputs, strict=True), len(images)))

    def build_segmentation(
        self, image: np.ndarray, window: Window, probability: np.ndarray, labels: LabelSet
    ) -> Segmentation:
        """Map the second pass's `probability` onto `image`. Outside `window` is background."""
        inside = Segmentation.from_probability(probability, size_of(image[window]), labels).mask
        mask = np.zeros((*inside.shape[:-2], *image.shape), bool)
        mask[..., *window] = inside
        placed = self._placed(probability, window, size_of(image))
        return Segmentation(mask, placed[0] if labels.is_binary else placed, window=window)

    def _placed(self, found: np.ndarray, window: tuple[slice, slice], size: Size) -> np.ndarray:
        """On a map of the whole image, where an ensemble's different crops can be averaged."""
        starts, stops = np.array([(side.start, side.stop) for side in window[::-1]]).T / size
        whole = np.multiply(DETAIL, self.size)
        scale = DETAIL * (stops - starts)
        # OpenCV counts from a pixel's centre.
        matrix = np.c_[np.diag(scale), starts * whole + (scale - 1) / 2]
        return np.stack([cv2.warpAffine(one, matrix, whole.tolist()) for one in found])


def segment(
    images: Sequence[Pixels], network: Network, size: Size, zoom: Zoom | None, labels: LabelSet
) -> list[Segmentation]:
    """Segment `images` in a zoom's two passes, or without `zoom` in one pass over each."""
    arrays = read_batch(images)
    windows = locate_windows(arrays, network, zoom)

    def build_result(predicted: tuple[np.ndarray, Window, np.ndarray]) -> Segmentation:
        array, window, probability = predicted
        if zoom:
            return zoom.build_segmentation(array, window, probability, labels)
        return Segmentation.from_probability(probability, size_of(array), labels)

    crops = [array[window] for array, window in zip(arrays, windows, strict=True)]
    outputs = network(resize_batch(crops, size))
    return list(map_batch(build_result, zip(arrays, windows, outputs, strict=True), len(images)))


def locate_windows(
    images: Sequence[np.ndarray],
    network: Network,
    zoom: Zoom | None,
    to_probability: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> list[Window]:
    """Return the part of each image that the last pass gets: all of it without `zoom`."""
    if zoom:
        return zoom.locate(images, network, to_probability)
    return [(slice(0, image.shape[0]), slice(0, image.shape[1])) for image in images]


def read_batch(images: Sequence[Pixels]) -> list[np.ndarray]:
    """Decode `images` in threads."""
    return list(map_batch(lambda image: image.read(), images, len(images)))


def resize_batch(images: Sequence[np.ndarray], size: Size) -> Iterable[np.ndarray]:
    """Resize `images` to `size` in threads."""
    return map_batch(lambda image: resize(image, size), images, len(images))


def locating_size(size: Size) -> Size:
    """Half of each side, for a quarter of the operations, as far as a network takes that."""
    width, height = (STRIDE * math.ceil(side / 2 / STRIDE) for side in size)
    return size if (width, height) == (STRIDE, STRIDE) else (width, height)


def _sum_along_axis(masks: np.ndarray, axis: int) -> np.ndarray:
    """Return each class's column sums (`axis=0`) or row sums (`axis=1`) of uint8 `masks`."""
    sums = [cv2.reduce(mask, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S) for mask in channels(masks)]
    return np.array(sums, np.int64).reshape(len(sums), -1)


def _span(counts: np.ndarray) -> tuple[float, float]:
    first, last = np.searchsorted(counts.cumsum() / counts.sum(), [LEFT_OUT, 1 - LEFT_OUT]).tolist()
    return first / len(counts), (last + 1) / len(counts)
