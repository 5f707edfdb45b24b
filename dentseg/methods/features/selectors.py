"""The caries paper's feature selectors, as scikit-learn transformers."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectorMixin, chi2
from sklearn.utils.validation import validate_data

FITTED = ("support_", "n_features_in_", "none_significant_")


class Selector(SelectorMixin, BaseEstimator):
    """Keeps the features that `support_` marks. A subclass's `fit` chooses them."""

    support_: np.ndarray

    @classmethod
    def restored(cls, attributes: Mapping[str, Any]) -> Self:
        """A fitted selector, from the attributes of any subclass."""
        selector = cls()
        for name in attributes.keys() & FITTED:
            setattr(selector, name, attributes[name])
        return selector

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        return self

    def _get_support_mask(self) -> np.ndarray:
        return self.support_


class ForestSelector(Selector):
    """The fewest features that hold `share` of a random forest's importance."""

    def __init__(self, share: float = 0.9, random_state: int = 0) -> None:
        self.share, self.random_state = share, random_state

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        x, y = validate_data(self, x, y)
        forest = RandomForestClassifier(random_state=self.random_state).fit(x, y)
        importance = forest.feature_importances_
        self.weights_ = importance
        order = np.argsort(-importance, kind="stable")
        kept = order[: np.searchsorted(importance[order].cumsum(), self.share) + 1]
        self.support_ = np.isin(np.arange(len(order)), kept)
        return self


class Chi2Selector(Selector):
    """The features with p under `alpha`, or the best one if there is none."""

    def __init__(self, alpha: float = 0.05) -> None:
        self.alpha = alpha

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        x, y = validate_data(self, x, y)
        # χ² takes no negative value; min-max features are left as they are.
        p = np.nan_to_num(chi2(x - x.min(0), y)[1], nan=1.0)
        self.none_significant_ = bool(p.min() >= self.alpha)
        self.support_ = (
            np.arange(len(p)) == p.argmin() if self.none_significant_ else p < self.alpha
        )
        return self
