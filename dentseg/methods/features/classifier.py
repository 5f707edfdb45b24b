"""Features → scaling → selection → classifier, as a scikit-learn pipeline fitted in each fold."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import skops.io
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from dentseg.data.cases import Pixels
from dentseg.data.targets import ClassLabel, Findings
from dentseg.errors import UserError
from dentseg.files import read_json, write_json
from dentseg.imports import import_object
from dentseg.methods import Classification, Classifier, Run, TrainingSet
from dentseg.methods.features.caries import (
    CARIES_NAMES,
    LESION_NAMES,
    caries_features,
    lesion_features,
)
from dentseg.methods.features.selectors import Chi2Selector, ForestSelector, Selector
from dentseg.methods.features.swarm import HgwoPsoSelector
from dentseg.methods.features.texture import GLCM_NAMES, glcm_features
from dentseg.methods.inner_cv import inner_splits
from dentseg.parallel import thread_map
from dentseg.runs.migrations import read_pipeline
from dentseg.runs.stored_trees import convert_trees_for_loading, convert_trees_for_storage
from dentseg.settings import Checked, Count, Positive
from dentseg.terminal import progress


@dataclass(frozen=True)
class FeatureSet:
    """One paper's features of an image, and how it scales them."""

    names: Sequence[str]
    extract: Callable[..., np.ndarray]
    scaler: type  # each paper's own


FEATURE_SETS = {
    "glcm": FeatureSet(GLCM_NAMES, glcm_features, StandardScaler),
    "lesions": FeatureSet(LESION_NAMES, lesion_features, MinMaxScaler),
    "caries": FeatureSet(CARIES_NAMES, caries_features, MinMaxScaler),
}
SELECTORS: dict[str, Callable[..., Any]] = {
    "none": lambda: "passthrough",
    "pca": lambda: PCA(0.9),
    "pca-10": PCA,
    "forest": ForestSelector,
    "chi2": Chi2Selector,
    "hgwo-pso": HgwoPsoSelector,
}
# Beyond skops' own list. Each holds numbers only; anything else in a file is refused.
TRUSTED = ["sklearn.tree._tree.Tree", "xgboost.core.Booster", "xgboost.sklearn.XGBClassifier"]


@dataclass(frozen=True)
class SwarmSettings(Checked):
    """The size of the HGWO-PSO search."""

    agents: Count = 10
    iterations: Count = 100


@dataclass(frozen=True)
class Enhancement(Checked):
    """`enhance.*`: the restoration paper's steps, in their order."""

    contrast: Positive = 1  # Pillow's factor
    equalise: bool = True
    clahe: bool = True


@dataclass(kw_only=True)
class FeatureClassifier(Classifier, Checked):
    """Any estimator with scikit-learn's interface, on one of the papers' sets of features.

    For several findings, it fits one for each.
    """

    features: Literal["glcm", "lesions", "caries"]
    estimator: str  # its class's import path
    parameters: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, list[Any]] | None = None  # tuned on inner folds
    selection: Literal["none", "pca", "pca-10", "forest", "chi2", "hgwo-pso"] = "none"
    swarm: SwarmSettings = field(default_factory=SwarmSettings)  # for selection=hgwo-pso
    class_weights: bool = False
    enhance: Enhancement = field(default_factory=Enhancement)  # for features=glcm

    family = "features"
    parallel = True
    target_kinds = (ClassLabel.kind, Findings.kind)
    added_settings: ClassVar[Mapping[str, object]] = {
        f"enhance.{step}": usual for step, usual in asdict(Enhancement()).items()
    }

    def check(self, images: Sequence[Pixels]) -> None:
        if self.features != "glcm" and self.enhance != Enhancement():
            raise UserError(f"enhance has no effect on features={self.features}. Leave it out.")
        try:
            self._estimator(seed=0, cases=20).fit(np.eye(20), np.arange(20) % 2)
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise UserError(
                f"{self.estimator} cannot be used with these settings: {error}"
            ) from error

    def fit(self, training: TrainingSet, run: Run) -> None:
        rows = thread_map(self._features, training.images)
        x = np.stack(list(progress(rows, "Features", len(training.images))))
        if self.label_set.overlapping:
            self.classes, columns = list(self.label_set.names), list(training.flags.T.astype(int))
        else:
            classes, y = np.unique(training.labels, return_inverse=True)
            self.classes, columns = classes.tolist(), [y]
        fitted = [self._fitted(x, y, training.groups, run.seed) for y in columns]
        self.pipelines, self.tuned = [pipeline for pipeline, _ in fitted], fitted[0][1]
        if self.label_set.overlapping:
            by_finding = zip(self.classes, fitted, strict=True)
            self.tuned = {f"{k} for {n}": v for n, (_, own) in by_finding for k, v in own.items()}

    def predict(self, image: Pixels) -> Classification:
        x = self._features(image)[None]
        found = [_probabilities(pipeline, x) for pipeline in self.pipelines]
        if not self.label_set.overlapping:
            return self.answer(self.classes, found[0])
        present = (p[one.classes_ == 1].sum() for p, one in zip(found, self.pipelines, strict=True))
        return self.answer(self.classes, np.array(list(present)))

    def choices(self) -> dict[str, Any]:
        """With several findings, a feature counts as chosen if any of them uses it."""
        selectors = [pipeline["select"] for pipeline in self.pipelines]
        names, chosen = np.array(FEATURE_SETS[self.features].names), dict(self.tuned)

        def each(attribute: str) -> list[Any]:
            return [getattr(one, attribute) for one in selectors if hasattr(one, attribute)]

        if kept := each("support_"):
            chosen["features"] = names[np.any(kept, axis=0)].tolist()
        if weights := each("weights_"):
            chosen["weights"] = dict(zip(names.tolist(), np.mean(weights, 0).round(4), strict=True))
        if components := each("n_components_"):
            chosen["components"] = int(max(components))
        if any(each("none_significant_")):
            chosen["none_significant"] = True
        return chosen

    def save(self, folder: Path) -> None:
        for pipeline, name in zip(self.pipelines, self._files(), strict=True):
            # skops names a class by its module, so a selector of ours is stored as its attributes.
            steps = [(n, vars(s) if isinstance(s, Selector) else s) for n, s in pipeline.steps]
            (folder / name).write_bytes(convert_trees_for_storage(skops.io.dumps(Pipeline(steps))))
        write_json(folder / "learnt.json", {"classes": self.classes, "tuned": self.tuned})

    def load(self, folder: Path, device: str = "auto") -> None:
        learnt = read_json(folder / "learnt.json")
        self.classes, self.tuned = learnt["classes"], learnt["tuned"]
        self.pipelines = [_load_pipeline(folder / name) for name in self._files()]
        for pipeline in self.pipelines:
            if isinstance(attributes := pipeline["select"], dict):
                pipeline.set_params(select=Selector.restored(attributes))

    def _files(self) -> list[str]:
        if self.label_set.overlapping:
            return [f"pipeline-{index}.skops" for index in range(len(self.classes))]
        return ["pipeline.skops"]

    def _fitted(
        self, x: np.ndarray, y: np.ndarray, groups: Sequence[str], seed: int
    ) -> tuple[Pipeline, dict[str, Any]]:
        """A pipeline, and what its grid chose."""
        if y.min() == y.max():  # a finding that no training case has, or all do
            constant = Pipeline([("select", "passthrough"), ("classify", DummyClassifier())])
            return constant.fit(x, y), {}
        weights = compute_sample_weight("balanced", y) if self.class_weights else None
        selector = SELECTORS[self.selection]()
        if isinstance(selector, HgwoPsoSelector):
            selector.set_params(**asdict(self.swarm))
        if self.selection == "pca-10":
            selector.n_components = min(10, *x.shape)
        classifier = self._estimator(seed, len(y))
        extras: dict[str, Any] = {}
        if hasattr(selector, "random_state"):
            selector.random_state = seed
        if has_fit_parameter(selector, "groups"):
            extras |= {"select__groups": groups, "select__sample_weight": weights}
        if weights is not None and has_fit_parameter(classifier, "sample_weight"):
            extras["classify__sample_weight"] = weights
        if grid := dict(self.grid or {}):
            splits = inner_splits(y.tolist(), groups, seed)
            if "n_neighbors" in grid:
                fewest = min(len(learnt) for learnt, _ in splits)
                grid["n_neighbors"] = sorted({min(k, fewest) for k in grid["n_neighbors"]})
            classifier = GridSearchCV(classifier, grid, cv=splits)

        scaler = FEATURE_SETS[self.features].scaler()
        pipeline = Pipeline([("scale", scaler), ("select", selector), ("classify", classifier)])
        pipeline.fit(x, y, **extras)
        pipeline.set_params(classify=getattr(classifier, "best_estimator_", classifier))
        return pipeline, getattr(classifier, "best_params_", {})

    def _features(self, image: Pixels) -> np.ndarray:
        extract, steps = FEATURE_SETS[self.features].extract, astuple(self.enhance)
        steps = steps if self.features == "glcm" else ()
        return image.derive(f"{self.features}-features", extract, *steps)

    def _estimator(self, seed: int, cases: int) -> Any:
        estimator_class = import_object(self.estimator)
        estimator = estimator_class(**_replace_deprecated_c(estimator_class, self.parameters))
        defaults = estimator.get_params()
        if "random_state" in defaults:
            estimator.set_params(random_state=seed)
        if "n_neighbors" in defaults:
            estimator.set_params(n_neighbors=min(defaults["n_neighbors"], cases))
        return estimator


def _load_pipeline(path: Path) -> Pipeline:
    archive = convert_trees_for_loading(read_pipeline(path))
    with warnings.catch_warnings():
        # The stored archives test this pair of versions. Any other pair keeps its warning.
        tested_versions = r".* from version 1\.9\.\d+ when using version 1\.(9|10)\."
        warnings.filterwarnings("ignore", tested_versions, InconsistentVersionWarning)
        # XGBoost warns of any earlier version's booster, with advice that a user cannot follow.
        warnings.filterwarnings("ignore", ".*If you are loading a serialized model", UserWarning)
        return skops.io.loads(archive, trusted=TRUSTED)


def _probabilities(pipeline: Pipeline, x: np.ndarray) -> np.ndarray:
    if hasattr(pipeline, "predict_proba"):
        return np.asarray(pipeline.predict_proba(x)[0])
    # An SVM has only margins. Their softmax keeps its ranking, but is not calibrated.
    margins = np.ravel(pipeline.decision_function(x))
    return np.asarray(softmax(margins if margins.size > 1 else [0, *margins]))


def _replace_deprecated_c(estimator_class: type, parameters: dict[str, Any]) -> dict[str, Any]:
    """Pass `C` as `alpha = 1 / C` where scikit-learn deprecates it, as in LogisticRegression.

    The settings keep `C`, which is part of the identity of stored models.
    """
    value = parameters.get("C")
    if "alpha" in parameters or not isinstance(value, int | float) or value <= 0:
        return parameters
    declared = inspect.signature(estimator_class).parameters.get("C")
    if declared is None or declared.default != "deprecated":
        return parameters
    return {name: parameters[name] for name in parameters if name != "C"} | {"alpha": 1 / value}
