import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import picture
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from dentseg.metrics.boundary import boundary_scores
from dentseg.metrics.classes import class_scores, per_class_scores
from dentseg.metrics.measures import Overlap, measure_from_json
from dentseg.metrics.overlap import overlap_scores, pixel_counts
from dentseg.metrics.partitions import contingency, pair_scores
from dentseg.metrics.validity import crisp_validity, fuzzy_validity
from dentseg.tasks.teeth import Teeth

generators = st.integers(0, 10**6).map(np.random.default_rng)


@given(generators)
def test_overlap_scores_equal_scikit_learns(rng):
    truth, predicted = rng.random((2, 200)) > rng.uniform(0.2, 0.8)
    counts = pixel_counts(truth, predicted)
    assert (
        list(counts.values())
        == metrics.confusion_matrix(truth, predicted).ravel()[[3, 1, 2, 0]].tolist()
    )
    references = (
        metrics.f1_score,
        metrics.jaccard_score,
        metrics.precision_score,
        metrics.recall_score,
    )
    scores = overlap_scores(counts["tp"], counts["fp"], counts["fn"])
    assert list(scores.values()) == pytest.approx([f(truth, predicted) for f in references])


def test_toothless_cases_count_in_pooled_scores_only():
    rows = [
        {"tp": 8, "fp": 2, "fn": 2, "dice": 0.8},
        {"tp": 1, "fp": 0, "fn": 2, "dice": 0.5},
        {"tp": 0, "fp": 6, "fn": 0, "dice": 0.0},
    ]
    summary = Teeth().summarise(SimpleNamespace(distance_unit="px"), rows)
    assert summary["dice_pooled"] == pytest.approx(18 / 30)
    assert summary["dice_mean"] == pytest.approx(0.65)
    assert summary["toothless_fp_area"] == 6


@given(generators)
def test_macro_dice_is_scikit_learns_over_the_classes_that_occur(rng):
    truth, predicted = rng.random((2, 6, 50, 4)) < rng.choice([0, 0.02, 0.4], (2, 1, 1, 4))
    truth[0, 0, 0] = True
    rows = [
        {f"{k}{c}": n for c in range(4) for k, n in pixel_counts(t[:, c], p[:, c]).items()}
        for t, p in zip(truth, predicted, strict=True)
    ]
    macro = Overlap("d", "D", "dice", [[f"tp{c}", f"fp{c}", f"fn{c}"] for c in range(4)])
    stored = measure_from_json(json.loads(json.dumps(macro.as_json())))
    pixels = truth.reshape(-1, 4), predicted.reshape(-1, 4)
    expected = metrics.f1_score(*pixels, average="macro", zero_division=np.nan)
    assert stored.of(pd.DataFrame(rows)) == pytest.approx(expected)


@given(generators, st.integers(1, 6))
def test_pair_scores_equal_scikit_learns(rng, k):
    truth = rng.random(300) > 0.7
    clusters = (rng.integers(0, k, 300) + truth * rng.integers(0, 2, 300)) % k
    scores = pair_scores(contingency(truth, clusters))
    (_, fp), (fn, tp) = metrics.pair_confusion_matrix(truth, clusters)
    assert scores == pytest.approx(
        {
            "rand": metrics.rand_score(truth, clusters),
            "adjusted_rand": metrics.adjusted_rand_score(truth, clusters),
            "fowlkes_mallows": metrics.fowlkes_mallows_score(truth, clusters),
            "pair_precision": tp / (tp + fp),
            "pair_recall": tp / (tp + fn),
            "pair_f1": 2 * tp / (2 * tp + fp + fn),
            "pair_jaccard": tp / (tp + fp + fn),
        }
    )


@given(generators)
def test_weighted_davies_bouldin_equals_scikit_learns_on_the_pixels(rng):
    points, weights, labels = rng.random((30, 2)), rng.integers(1, 5, 30), np.arange(30) % 3
    expected = metrics.davies_bouldin_score(points.repeat(weights, 0), labels.repeat(weights))
    assert crisp_validity(points, weights, labels)["davies_bouldin"] == pytest.approx(expected)


def test_validity_indices_by_hand():
    points, ones = np.array([[0.0], [2], [10], [12]]), np.ones(4)
    scores = crisp_validity(points, ones, np.array([0, 0, 1, 1]))
    assert scores["simplified_silhouette"] == pytest.approx((10 / 11 + 8 / 9) / 2)
    assert scores["pbm"] == pytest.approx((20 * 10 / (2 * 4)) ** 2)
    # u = 1/2 throughout: 1/4 · (1 + 1)² · 100 / mean(1, 121, 1, 81)
    fuzzy = fuzzy_validity(points, ones, np.full((4, 2), 0.5), np.array([[1.0], [11]]))
    assert fuzzy["ifv"] == pytest.approx(100 / 51)


@given(generators)
def test_class_scores_equal_scikit_learns(rng):
    labels, predicted = rng.choice(list("abc"), 25), rng.choice(list("abd"), 25)
    matrix = metrics.confusion_matrix(labels, predicted, labels=list("abcde"))
    scores = class_scores(matrix)
    macro = metrics.precision_recall_fscore_support(
        labels, predicted, average="macro", zero_division=0
    )
    assert [scores[f"macro_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx(
        macro[:3]
    )
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predicted))
    specificity = per_class_scores(matrix)["specificity"][0]
    assert specificity == pytest.approx(metrics.recall_score(labels != "a", predicted != "a"))


def test_a_perfect_fold_of_one_class_scores_one():
    scores = class_scores(np.array([[2, 0], [0, 0]]))
    assert scores.pop("kappa") == 0  # a guess would have been as right
    assert set(map(float, scores.values())) == {1}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("spacing", [(1.0, 1.0), (0.3, 0.3), (0.2, 0.7)])
def test_boundary_scores_equal_monais(spacing, monkeypatch):
    # MONAI decorates unrelated networks with TorchScript functions that torch 2.16 removed.
    for name in ("script", "interface"):
        monkeypatch.setattr(torch.jit, name, lambda decorated: decorated, raising=False)
    from monai import metrics as monai

    truth, predicted = picture(0)[1], picture(1)[1]
    predicted[:4, :9] = True
    pair = [torch.tensor(mask)[None, None] for mask in (predicted, truth)]
    options = {"include_background": True, "spacing": spacing}
    expected = {
        "hd95": monai.compute_hausdorff_distance(*pair, percentile=95, **options),
        "assd": monai.compute_average_surface_distance(*pair, symmetric=True, **options),
        "surface_dice": monai.compute_surface_dice(*pair, [1.05], **options),
    }
    scores = boundary_scores(truth, predicted, spacing, 1.05)
    for name, value in expected.items():
        assert scores[name] == pytest.approx(value.item(), rel=1e-5)


def test_an_empty_prediction_is_penalised_and_an_empty_truth_has_no_distances():
    full, empty = np.ones((3, 4), bool), np.zeros((3, 4), bool)
    missed = {"hd95": 5, "assd": 5, "surface_dice": 0, "fp_far": 0, "fn_far": 12}
    assert boundary_scores(full, empty, (1, 1), 2) == missed
    assert boundary_scores(empty, full, (1, 1), 2) == {"fp_far": 12, "fn_far": 0}


@pytest.mark.parametrize("spacing", [(1, 1), (1, 1.001)])
@pytest.mark.parametrize("wider", [-3, 2])
def test_wider_outlines_are_told_from_lost_and_invented_teeth(wider, spacing):
    rows, columns = np.ogrid[:300, :900]

    def disc(x, radius):
        return np.hypot(rows - 150, columns - x) <= radius

    truth, predicted = disc(150, 80) | disc(400, 30), disc(150, 80 + wider) | disc(700, 20)
    scores = boundary_scores(truth, predicted, spacing, 2)
    assert scores["signed_distance"] == pytest.approx(wider, abs=0.4)
    assert (scores["fn_far"], scores["fp_far"]) == (disc(400, 30).sum(), disc(700, 20).sum())
