"""Feature selection by a hybrid of grey wolves and a particle swarm (HGWO-PSO)."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn import config_context
from sklearn.svm import SVC
from sklearn.utils.validation import validate_data

from dentseg.methods.features.selectors import Selector
from dentseg.methods.inner_cv import inner_splits

ACCURACY_WEIGHT = 0.9  # the rest rewards keeping few features
SVM_C, SVM_GAMMA = 10.0, 0.1
INERTIA = (0.8, 0.4)
OWN_PULL = PACK_PULL = 2.0
LEADERS = 3  # α, β and δ
STEEPNESS = 8.0  # at either wall a bit still flips one time in 55, so the search never freezes


class HgwoPsoSelector(Selector):
    """A subset's fitness is an RBF SVM's accuracy, cross-validated within `fit`'s data."""

    def __init__(self, agents: int = 10, iterations: int = 100, random_state: int = 0) -> None:
        self.agents, self.iterations, self.random_state = agents, iterations, random_state

    def fit(
        self,
        x: np.ndarray,
        y: np.ndarray,
        groups: Sequence[str] | None = None,
        sample_weight: np.ndarray | None = None,
    ) -> Self:
        x, y = validate_data(self, x, y)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        units = [str(row) for row in range(len(y))] if groups is None else groups
        splits = inner_splits(y.tolist(), units, self.random_state)

        @cache
        def fitness(subset: tuple[bool, ...]) -> float:
            if not any(subset):
                return 0.0
            kept, hits = x[:, list(subset)], []
            kernel = np.exp(-SVM_GAMMA * cdist(kept, kept, "sqeuclidean"))
            for train, held in splits:
                svm = SVC(kernel="precomputed", C=SVM_C)
                svm.fit(kernel[np.ix_(train, train)], y[train], weights[train])
                hits.append(svm.predict(kernel[np.ix_(held, train)]) == y[held])
            accuracy = np.concatenate(hits).mean()
            return float(ACCURACY_WEIGHT * accuracy + (1 - ACCURACY_WEIGHT) * (1 - np.mean(subset)))

        with config_context(assume_finite=True, skip_parameter_validation=True):
            self.support_ = self._search(fitness, x.shape[1])
        return self

    def _search(self, fitness: Callable[[tuple[bool, ...]], float], features: int) -> np.ndarray:
        rng, shape = np.random.default_rng(self.random_state), (self.agents, features)
        position, velocity = rng.random(shape), np.zeros(shape)
        own_best, own_fitness = np.ones(shape), np.zeros(self.agents)
        for progress in np.linspace(0, 1, self.iterations):
            bits = expit(STEEPNESS * (position - 0.5)) > rng.random(shape)
            scores = np.array([fitness(tuple(row)) for row in bits.tolist()])
            better = scores > own_fitness
            own_best[better], own_fitness[better] = bits[better], scores[better]

            leaders = own_best[np.argsort(-own_fitness, kind="stable")[:LEADERS], None]
            a, (r1, r2) = 2 * (1 - progress), rng.random((2, len(leaders), *shape))
            attractor = (leaders - (2 * a * r1 - a) * np.abs(2 * r2 * leaders - position)).mean(0)
            velocity *= np.interp(progress, (0, 1), INERTIA)
            velocity += OWN_PULL * rng.random(shape) * (own_best - position)
            velocity += PACK_PULL * rng.random(shape) * (attractor - position)
            position = (position + velocity.clip(-1, 1)).clip(0, 1)
        self.weights_ = own_best.mean(0)  # the share of agents whose best subset has the feature
        return own_best[own_fitness.argmax()] > 0
