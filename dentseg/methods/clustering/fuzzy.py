"""Fuzzy C-Means, and the three semi-supervised passes that follow Otsu and FCM."""

from abc import abstractmethod
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np

from dentseg.errors import UserError
from dentseg.methods.clustering import objectives
from dentseg.methods.clustering.base import ClusterCount, Clustering, Criterion
from dentseg.methods.clustering.grey import Threshold, otsu_labels
from dentseg.methods.clustering.points import Partition, Points, starting_centres
from dentseg.metrics.validity import fuzzy_validity
from dentseg.settings import Constraint, Positive


@dataclass(kw_only=True)
class FuzzyCMeans(Clustering):
    """Fuzzy C-Means; a pixel goes to the cluster of its largest membership."""

    k: ClusterCount | Criterion = "grid"
    m: Annotated[float, Constraint("a number above 1", gt=1)] | Literal["grid"] = 2.0
    tolerance: Positive = 1e-3
    family = "fuzzy"
    second_parameter = "m", (1.5, 2.0, 2.5, 3.0)
    has_ifv: ClassVar[bool] = True

    @property
    def fuzzifier(self) -> float:
        return 2.0 if isinstance(self.m, str) else self.m

    def partition(self, points: Points, value: int) -> Partition:
        u, centres = self.solve(points, value)
        validity = fuzzy_validity(points.values, points.weights, u, centres) if self.has_ifv else {}
        return Partition(u.argmax(1), validity=validity)

    def solve(self, points: Points, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self.lower(objectives.Fcm(self.fuzzifier), points, starting_centres(points, k))

    def lower(
        self, objective: objectives.Objective, points: Points, centres: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return deque(objectives.descend(objective, points, centres, self.tolerance), 1).pop()


@dataclass(kw_only=True)
class SemiSupervised(FuzzyCMeans):
    """Otsu removes the background, FCM splits the rest, and its result guides a second pass."""

    k: ClusterCount | Criterion = 3  # the background counts as one
    background: bool = True
    threshold: Threshold = "otsu"  # of the background
    added_settings: ClassVar[Mapping[str, object]] = {"threshold": "otsu"}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold != "otsu" and not self.background:
            raise UserError("method.threshold has no effect with method.background=false.")

    @abstractmethod
    def objective(self, points: Points, prior: np.ndarray) -> objectives.Objective: ...

    def partition(self, points: Points, value: int) -> Partition:
        if not self.background:
            return super().partition(points, value)
        labels = otsu_labels(points, 2, self.threshold)
        if not labels.any():
            return Partition(labels)
        inner = super().partition(points.subset(labels > 0), value - 1)
        labels[labels > 0] += inner.labels
        return Partition(labels, validity=inner.validity)

    def solve(self, points: Points, k: int) -> tuple[np.ndarray, np.ndarray]:
        u, centres = super().solve(points, k)
        return self.lower(self.objective(points, objectives.prior_from(u)), points, centres)


@dataclass(kw_only=True)
class EsfcmOtsu(SemiSupervised):
    """The second pass is regularised by entropy (eSFCM)."""

    strength: Positive = 1.0  # λ
    has_ifv = False  # its memberships fall to zero, where that index has no value

    def objective(self, points: Points, prior: np.ndarray) -> objectives.Objective:
        return objectives.Esfcm(points, prior, self.strength)


@dataclass(kw_only=True)
class SssfcOtsu(SemiSupervised):
    """The second pass shares out only what the prior leaves unassigned (SSSFC)."""

    def objective(self, points: Points, prior: np.ndarray) -> objectives.Objective:
        return objectives.Sssfc(prior, self.fuzzifier)


@dataclass(kw_only=True)
class SsfcmbpOtsu(SemiSupervised):
    """The second pass weighs FCM's objective against the distance from the prior (SSFCMBP)."""

    alpha: Positive = 1.0

    def objective(self, points: Points, prior: np.ndarray) -> objectives.Objective:
        return objectives.Ssfcmbp(prior, self.alpha)
