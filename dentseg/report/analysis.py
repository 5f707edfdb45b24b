"""The statistics of a comparison: its records as evidence, and what follows from that."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from dentseg.metrics.measures import Auc, Confusion, Measure
from dentseg.report.balance import BalancedAccuracy
from dentseg.report.comparison import Comparison, Model
from dentseg.report.statistics.evidence import Design, Evidence, gather, resample
from dentseg.report.statistics.intervals import Estimate, corrected_estimate, score_estimate
from dentseg.report.statistics.paired import Difference, differences


class Analysis:
    """The ranked models' intervals, and their differences from the leader."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.models = comparison, comparison.ranked
        self.evidence = self.evidence_by(comparison.measure)
        self.scores = self._estimates(self.evidence)
        self.corrected = corrected_estimate(self.evidence, 0)
        self.differences = self.differences_from(comparison.best)

    def differences_from(self, other: Model) -> dict[Model, Difference]:
        """Each ranked model's score less that one's."""
        lucky = [index for index, model in enumerate(self.models) if model.shares_luck]
        kinds = [model.kind for model in self.models]
        found = differences(self.evidence, self.models.index(other), kinds, lucky)
        return dict(zip(self.models, found, strict=True))

    def scores_by(self, measure: Measure) -> dict[Model, Estimate]:
        """Empty if no case counts for the measure."""
        rows = self.comparison.best_cases
        by_fold = rows.groupby(self.comparison.paired_cases["fold"])
        counts = any(measure.informative(own).any() for _, own in by_fold)
        return self._estimates(self.evidence_by(measure)) if counts else {}

    def scores_among(self, cases: pd.Index, how: Measure | None = None) -> dict[Model, Estimate]:
        """Over these cases of all folds together; by the ranked measure, unless `how` is given."""
        how, groups = how or self.comparison.pooled_measure, self.comparison.cases["group"][cases]
        if not how.informative(self.comparison.best_cases.loc[cases]).any():
            return dict.fromkeys(self.models, Estimate(np.nan))
        weights = resample(groups, pd.Series(0, cases)).to_numpy().T
        runs = [[model.terms_by_seed(how, cases)] for model in self.models]
        return self._estimates(gather(runs, how, self._design([weights], cases, how)))

    @cached_property
    def by_clinic(self) -> dict[str, dict[Model, Estimate]]:
        """The ranked measure in each of `Comparison.clinics`."""
        return {name: self.scores_among(cases) for name, cases in self.comparison.clinics.items()}

    def evidence_by(self, how: Measure) -> Evidence:
        """From the shared folds in which some case counts for the measure."""
        rows, folds = self.comparison.best_cases, self.comparison.paired_cases["fold"]
        counted = [fold for fold, own in rows.groupby(folds) if how.informative(own).any()]
        weights = [self._weights[folds == fold].to_numpy().T for fold in counted]
        runs = [
            [[how.terms(r.cases) for r in model.records if r.fold == fold] for fold in counted]
            for model in self.models
        ]
        design = replace(
            self._design(weights, rows.index, how),
            folds_differ=bool(self.comparison.fold_by) and len(counted) > 1,
            as_trained=self.comparison.is_test,
        )
        if isinstance(how, Confusion | Auc) and not isinstance(how, BalancedAccuracy):
            fewest = min(how.class_members(own).any(0).sum() for _, own in rows.groupby(folds))
            design = replace(design, folds_lack_classes=fewest < len(design.class_sizes))
        return gather(runs, how, design)

    @cached_property
    def _weights(self) -> pd.DataFrame:
        """Drawn within each true class for a mean over classes, and else within each fold."""
        cases, classes = self.comparison.paired_cases, self.comparison.classes
        if classes is not None and self.comparison.measure.averages_classes:
            return resample(cases["group"], classes)
        return resample(cases["group"], cases["fold"])

    def _design(self, weights: list[np.ndarray], cases: pd.Index, how: Measure) -> Design:
        rows, groups = self.comparison.best_cases.loc[cases], self.comparison.cases["group"][cases]
        sizes = [groups[members].nunique() for members in how.class_members(rows).T]
        return Design(weights, groups[how.informative(rows)].nunique(), list(filter(None, sizes)))

    def _estimates(self, evidence: Evidence) -> dict[Model, Estimate]:
        return {model: score_estimate(evidence, i) for i, model in enumerate(self.models)}
