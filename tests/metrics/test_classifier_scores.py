"""AUC, kappa and the tests of classifiers, against scikit-learn and SciPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from dentseg.metrics.measures import Auc, Confusion, Overlap
from dentseg.report.sections.classes import mcnemar
from dentseg.report.statistics.intervals import share_estimate

GRADES = ["0", "1", "2", "4"]


def cases(seed, count):
    random = np.random.default_rng(seed)
    true = np.r_[0:4, random.integers(4, size=count - 4)]
    scores = (random.random((count, 4)) + 0.4 * np.eye(4)[true]).round(1)  # with ties
    frame = pd.DataFrame(scores, columns=[f"p_{name}" for name in GRADES])
    return frame.assign(label=np.take(GRADES, true), predicted=np.take(GRADES, scores.argmax(1)))


@given(st.integers(0, 99), st.sampled_from([8, 60, 700]))
def test_auc_equals_scikit_learns(seed, count):
    frame, how = cases(seed, count), Auc("", "", GRADES)
    expected = np.mean([metrics.roc_auc_score(frame.label == n, frame[f"p_{n}"]) for n in GRADES])
    assert how.of(frame) == pytest.approx(expected)
    assert how.score(how.terms(frame).sum(0)) == pytest.approx(
        expected, abs=1e-3 * (count > 256) + 1e-9
    )


def test_a_weighted_draw_gives_the_weighted_auc():
    frame, how = cases(0, 50), Auc("", "", ["1"])
    weights = np.random.default_rng(0).integers(1, 4, 50)
    expected = metrics.roc_auc_score(frame.label == "1", frame.p_1, sample_weight=weights)
    assert how.score(weights @ how.terms(frame)) == pytest.approx(expected)


@given(st.integers(0, 99))
def test_kappas_and_weighted_f1_equal_scikit_learns(seed):
    frame = cases(seed, 40)
    true, found = frame.label.astype(int), frame.predicted.astype(int)
    expected = {
        "kappa": metrics.cohen_kappa_score(true, found),
        "weighted_kappa": metrics.cohen_kappa_score(
            true, found, labels=range(5), weights="quadratic"
        ),
        "weighted_f1": metrics.f1_score(true, found, average="weighted"),
    }
    for name, value in expected.items():
        assert Confusion("", "", name).fitted_to(frame).of(frame) == pytest.approx(value)
    has, says = true > 1, found > 1
    counts = pd.DataFrame({"tp": has & says, "fp": says & ~has, "fn": has & ~says})
    assert Overlap("", "", "kappa").of(counts) == pytest.approx(
        metrics.cohen_kappa_score(has, says)
    )


def test_a_finding_that_every_case_has_does_not_count_in_the_mean_kappa():
    counts = pd.DataFrame({"tp": [1, 0], "all": 1, "no": 0})
    assert Overlap("", "", "kappa", [["tp", "no", "no"], ["all", "no", "no"]]).of(counts) == 1


def test_mcnemar_and_a_share_s_interval():
    assert mcnemar(15, 4) == pytest.approx(0.0218, abs=1e-4)  # χ² = 100 / 19
    assert mcnemar(0, 0) == 1
    assert share_estimate(4, 5, 5).bounds == pytest.approx(stats.binomtest(4, 5).proportion_ci())
