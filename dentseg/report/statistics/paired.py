"""The primary analysis: each model's difference from the leader, simultaneous over all pairs.

A fold has its own patients and its own training, so the spread of a difference over the folds
holds the chance in both. The leader is picked from the data, so every pair counts as tested.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import optimize, special, stats

from dentseg.report.statistics.evidence import ALPHA, Evidence
from dentseg.report.statistics.intervals import Estimate

FEWEST_TO_COMPARE = 8  # patients
ERRATIC = 10  # times the usual variance, past which a model shares none with the others
Spread = tuple[float, float]  # a variance, and its degrees of freedom


@dataclass(frozen=True)
class Difference:
    """A model's score less the leader's. The interval holds zero just when p is 0.05 or more."""

    estimate: Estimate
    p: float | None = None  # None if no comparison can be made

    @property
    def is_shown(self) -> bool:
        return self.p is not None and self.p < ALPHA


def differences(
    evidence: Evidence, leader: int, kinds: Sequence[str], one_stream: Collection[int] = ()
) -> list[Difference]:
    """One for each model. Those of one of the `kinds` are taken to vary about alike.

    The models in `one_stream` trained all folds on the same random numbers.
    """
    models, folds, scores = len(kinds), evidence.folds, evidence.scores
    design = evidence.design
    alike = _steady(evidence.by_fold, [m for m in range(models) if kinds[m] == kinds[leader]])
    prior, pairs, found = _prior(evidence.by_fold[alike]), models * (models - 1) / 2, []
    for model in range(models):
        gap, both = float(scores[model] - scores[leader]), [model, leader]
        trainings = folds if folds > 1 else evidence.seeds[both].min()
        if model == leader:
            found.append(Difference(Estimate(0, 0, 0)))
        elif (trainings < 2 and not design.as_trained) or design.patients < FEWEST_TO_COMPARE:
            found.append(Difference(Estimate(gap)))
        else:
            shared = prior if set(both) <= set(alike) else None
            spreads = _spreads(evidence, both, shared, not set(both).isdisjoint(one_stream))
            found.append(_tested(gap, spreads, pairs))
    return found


def _spreads(
    evidence: Evidence, both: list[int], prior: Spread | None, one_stream: bool
) -> list[Spread]:
    """A difference's variance from its spread over folds, and from patients plus seeds.

    A few folds can agree by chance, so a difference must pass against both.
    """
    folds, patients = evidence.folds, evidence.design.patients
    # Two classifiers that agree on n cases may still differ on one in n.
    first_draws, second_draws = evidence.draws[both]
    drawn = max(np.nanvar(first_draws - second_draws), evidence.trials**-2)
    within = drawn + evidence.seed_variance[both].sum()
    if folds == 1:
        freedoms = np.r_[patients, evidence.seeds[both]].clip(2) - 1
        if not evidence.design.as_trained:
            return [(within, freedoms[1:].min())]
        parts = np.r_[drawn, evidence.seed_variance[both]] + 1e-30
        return [(within, parts.sum() ** 2 / (parts**2 / freedoms).sum())]  # Satterthwaite's
    first_scores, second_scores = evidence.by_fold[both]
    own = (first_scores - second_scores).var(ddof=1)
    freedom = folds - 1.0
    if prior:  # it may raise a pair's variance, and never lowers it
        own = max(own, np.average([own, prior[0]], weights=[freedom, prior[1]]))
        freedom += prior[1]
    # Luck that folds share does not average out. It is about as large as a fold's own.
    return [(own / folds + (own if one_stream else 0), freedom), (within, patients - 1)]


def _tested(gap: float, spreads: Sequence[Spread], pairs: float) -> Difference:
    """The t-test and its interval, under Bonferroni's correction."""
    variances, freedoms = np.transpose(spreads)
    errors = np.sqrt(variances).clip(1e-12)
    reach = float((stats.t.isf(ALPHA / pairs / 2, freedoms) * errors).max())
    p = 2 * pairs * stats.t.sf(abs(gap) / errors, freedoms).max()
    return Difference(Estimate(gap, gap - reach, gap + reach), min(1.0, float(p)))


def _steady(by_fold: np.ndarray, models: list[int]) -> list[int]:
    """Without those, such as a run that diverged, whose differences from the rest vary far more."""
    scores = by_fold[models]
    usual = np.median((scores[:, None] - scores).var(-1), axis=1)
    return [m for m, own in zip(models, usual, strict=True) if own <= ERRATIC * np.median(usual)]


def _prior(by_fold: np.ndarray) -> Spread | None:
    """What all pairs' variances say of any one of them, as in limma's moderated t-test.

    The logarithms of the variances are fitted, by mean and variance, with those of a scaled F
    distribution. None if they are too few or too unequal to lend each other anything.
    """
    models, folds = by_fold.shape
    if models < 3 or folds < 3:
        return None
    variances = np.array([np.var(a - b, ddof=1) for a, b in combinations(by_fold, 2)])
    if len(variances := variances[variances > 1e-20]) < 3:  # twins tell nothing
        return None
    half, most = (folds - 1) / 2, (models - 2) * (folds - 1)
    logs = np.log(variances) - special.digamma(half) + np.log(half)
    unequal = logs.var(ddof=1) - special.polygamma(1, half)

    def excess(freedom: float) -> float:
        return float(special.polygamma(1, freedom / 2) - unequal)

    if excess(folds - 1) <= 0:
        return None
    freedom = most if excess(most) >= 0 else optimize.brentq(excess, folds - 1, most)
    return float(np.exp(logs.mean() + special.digamma(freedom / 2) - np.log(freedom / 2))), freedom
