"""Otsu, K-Means and the Gaussian mixture, on weighted points."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from skimage.filters import threshold_multiotsu, threshold_otsu
from sklearn.cluster import k_means

from dentseg.errors import UserError
from dentseg.methods.clustering.base import ClusterCount, Clustering, Criterion
from dentseg.methods.clustering.points import Partition, Points, starting_centres
from dentseg.settings import Constraint

GreyLevel = Annotated[int, Constraint("a grey level from 0 to 254", ge=0, le=254)]
Threshold = GreyLevel | Literal["otsu", "equidistant"]
OtsuClasses = Annotated[int, Constraint("2, 3 or 4", ge=2, le=4)]

# scikit-learn's defaults for its mixture, which takes no weights and so cannot be used.
VARIANCE_FLOOR, TOLERANCE, MOST_STEPS = 1e-6, 1e-3, 100


def otsu_labels(points: Points, classes: int = 2, threshold: Threshold = "otsu") -> np.ndarray:
    """0 is the darkest class. A grey level as `threshold` gives two classes."""
    levels = np.rint(points.grey * 255).astype(int)
    if threshold == "equidistant":
        return np.searchsorted(np.linspace(levels.min(), levels.max(), classes + 1)[1:-1], levels)
    if threshold != "otsu":
        return np.asarray(levels > threshold, int)
    counts = np.bincount(levels, points.weights, 256)
    present = np.flatnonzero(counts)
    if len(present) <= classes:
        return np.searchsorted(present, levels)
    histogram = counts, np.arange(256)
    if classes == 2:
        return np.asarray(levels > threshold_otsu(hist=histogram), int)
    return np.searchsorted(threshold_multiotsu(classes=classes, hist=histogram), levels)


def kmeans_labels(points: Points, start: np.ndarray) -> np.ndarray:
    """Lloyd's algorithm from the given centres, until no label changes."""
    fitted = k_means(
        points.values, len(start), sample_weight=points.weights, init=start, n_init=1, tol=0
    )
    return np.asarray(fitted[1])


def mixture(points: Points, labels: np.ndarray) -> Partition:
    """Expectation-maximisation with diagonal covariances, from a first partition."""
    x, weights, pixels = points.values[:, None], points.weights, points.weights.sum()
    shares = (labels[:, None] == np.unique(labels)).astype(float)
    previous, converged = -np.inf, False
    for step in range(MOST_STEPS + 1):
        mass = (shares * weights[:, None])[..., None]
        sizes = mass.sum(0) + 1e-12
        deviations = (x - (mass * x).sum(0) / sizes) ** 2
        variances = (mass * deviations).sum(0) / sizes + VARIANCE_FLOOR
        exponents = (deviations / variances + np.log(2 * np.pi * variances)).sum(2)
        joint = np.log(sizes[:, 0] / pixels) - exponents / 2
        evidence = np.logaddexp.reduce(joint, axis=1)
        likelihood = float(weights @ evidence / pixels)
        if converged or step == MOST_STEPS:
            break
        shares = np.exp(joint - evidence[:, None])
        previous, converged = likelihood, abs(likelihood - previous) < TOLERANCE
    free = 2 * variances.size + len(sizes) - 1
    deviance = -2 * likelihood * pixels
    bic, aic = (float(deviance + free * penalty) for penalty in (np.log(pixels), 2))
    return Partition(joint.argmax(1), bic=bic, aic=aic)


@dataclass(kw_only=True)
class Otsu(Clustering):
    """Otsu's thresholds between two to four classes of grey."""

    k: OtsuClasses | Criterion = 2
    threshold: Threshold = "otsu"
    usual_k = range(2, 5)
    added_settings: ClassVar[Mapping[str, object]] = {"threshold": "otsu"}

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.threshold, int) and self.k != 2:
            raise UserError("One method.threshold gives two classes. Set method.k=2.")

    def partition(self, points: Points, value: int) -> Partition:
        return Partition(otsu_labels(points, value, self.threshold))


@dataclass(kw_only=True)
class KMeans(Clustering):
    """K-Means, started from quantiles of the grey levels."""

    k: ClusterCount | Criterion = "silhouette"

    def partition(self, points: Points, value: int) -> Partition:
        return Partition(kmeans_labels(points, starting_centres(points, value)))


@dataclass(kw_only=True)
class GaussianMixture(Clustering):
    """A Gaussian mixture, started from K-Means."""

    k: ClusterCount | Literal["bic", "aic", Criterion] = "bic"

    def partition(self, points: Points, value: int) -> Partition:
        return mixture(points, kmeans_labels(points, starting_centres(points, value)))
