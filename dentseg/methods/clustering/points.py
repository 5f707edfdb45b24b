"""An image as weighted points to cluster, and the way back to its pixels."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np
from sklearn.cluster import kmeans_plusplus

from dentseg.data.resize import Size, coverage, resize, resize_labels, size_of


@dataclass(frozen=True)
class Points:
    """What a clustering sees of an image."""

    values: np.ndarray  # points × features; the first is grey in [0, 1]
    weights: np.ndarray  # how many pixels each stands for

    @property
    def grey(self) -> np.ndarray:
        return self.values[:, 0]

    def subset(self, chosen: np.ndarray) -> "Points":
        return Points(self.values[chosen], self.weights[chosen])


@dataclass(frozen=True)
class Partition:
    """One clustering of an image's points."""

    labels: np.ndarray  # a cluster number for each point
    has_noise: bool = False  # if so, number 0 is the points that lie in no cluster
    validity: dict[str, float] = field(default_factory=dict)  # beyond the crisp indices
    bic: float | None = None  # these two are a mixture's
    aic: float | None = None


@dataclass(frozen=True)
class Histogram(Points):
    """At most 256 points, for the same clusters as the image's million pixels would give."""

    image: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray) -> "Histogram":
        counts = _count_levels(image)
        levels = np.flatnonzero(counts)
        return cls(levels[:, None] / 255, counts[levels], image, levels)

    def to_pixels(self, per_point: np.ndarray) -> np.ndarray:
        table = np.zeros(256, np.uint8)
        table[self.levels] = per_point
        return cv2.LUT(self.image, table)

    def tooth_weights(self, mask: np.ndarray) -> np.ndarray:
        return _count_levels(self.image, mask.astype(np.uint8))[self.levels]


@dataclass(frozen=True)
class Grid(Points):
    """The pixels of a small copy, each with its grey level and its weighted position."""

    size: Size
    working_size: Size

    @classmethod
    def of(cls, image: np.ndarray, position_weight: float, most_pixels: int) -> "Grid":
        scale = min(1.0, math.sqrt(most_pixels / image.size))
        width, height = (min(most_pixels, max(1, int(side * scale))) for side in size_of(image))
        y, x = np.mgrid[:height, :width] * (position_weight / max(width, height))
        values = np.stack([resize(image, (width, height)) / 255, x, y], axis=-1).reshape(-1, 3)
        return cls(values, np.ones(len(values)), size_of(image), (width, height))

    def to_pixels(self, per_point: np.ndarray) -> np.ndarray:
        return resize_labels(per_point.astype(np.int32).reshape(self.working_size[::-1]), self.size)

    def tooth_weights(self, mask: np.ndarray) -> np.ndarray:
        return coverage(mask, self.working_size).ravel() / 255


def _count_levels(image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    return cv2.calcHist([image], [0], mask, [256], [0, 256]).ravel().astype(float)


def starting_centres(points: Points, k: int) -> np.ndarray:
    """The same start every time; fewer than k centres if there are fewer points."""
    k = min(k, len(points.values))
    if points.values.shape[1] > 1:
        return np.asarray(kmeans_plusplus(points.values, k, random_state=0)[0])
    shares = (np.arange(k) + 0.5) / k
    chosen = np.searchsorted(points.weights.cumsum(), shares * points.weights.sum())
    if len(set(chosen)) < k:  # one level, such as a black frame, holds several quantiles
        chosen = (shares * len(points.values)).astype(int)
    return points.values[chosen]
