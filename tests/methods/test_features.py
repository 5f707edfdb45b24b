import warnings

import cv2
import numpy as np
import pytest
from helpers import SMALL_NETWORK, dice, picture, result, run, table, train
from skimage.feature import graycomatrix, graycoprops
from sklearn.svm import SVC

from dentseg.cli.config.expand import compose_inspection
from dentseg.data.formats.images import grey_array
from dentseg.data.phantoms.slices import draw_tooth
from dentseg.methods.features import caries, swarm, texture
from dentseg.methods.features.caries import CARIES_NAMES, caries_features
from dentseg.methods.features.lesions import Anatomy, find_anatomy
from dentseg.methods.features.selectors import Chi2Selector, ForestSelector
from dentseg.methods.storage import build_method

# Haralick, Shanmugam and Dinstein, "Textural Features for Image Classification", 1973.
EXAMPLE = np.uint8([[0, 0, 1, 1], [0, 0, 1, 1], [0, 2, 2, 2], [2, 2, 3, 3]])
BY_HAND = {
    0: [[4, 2, 1, 0], [2, 4, 0, 0], [1, 0, 6, 1], [0, 0, 1, 2]],
    45: [[4, 1, 0, 0], [1, 2, 2, 0], [0, 2, 4, 1], [0, 0, 1, 0]],
    90: [[6, 0, 2, 0], [0, 4, 2, 0], [2, 2, 2, 2], [0, 0, 2, 0]],
    135: [[2, 1, 3, 0], [1, 2, 1, 0], [3, 1, 0, 2], [0, 0, 2, 0]],
}


@pytest.mark.parametrize("angle", BY_HAND)
def test_a_glcm_by_hand(angle):
    assert texture.cooccurrence(EXAMPLE, angle, 4).tolist() == BY_HAND[angle]


def test_glcm_features_equal_scikit_images():
    image = picture(size=(555, 301))[0]
    assert texture.enhance(image).shape == (176, 340)
    # scikit-image's angles turn the other way, and its entropy is in nats.
    glcm = graycomatrix(
        texture.enhance(image) // 4, [1], np.radians([0, 135, 90, 45]), 64, True, True
    )
    names = ("contrast", "correlation", "ASM", "homogeneity", "entropy")
    expected = np.vstack([graycoprops(glcm, name) for name in names])
    expected[-1] /= np.log(2)
    assert texture.glcm_features(image) == pytest.approx(np.c_[expected, expected.mean(1)].ravel())


def planted(seed, cases=120):
    x = np.random.default_rng(seed).normal(size=(cases, 20))
    y = (x[:, 3] > 0) + 2 * (x[:, 11] > 0)
    return x, y


@pytest.mark.parametrize("seed", range(2))
def test_the_search_finds_planted_features_and_scores_each_subset_once(seed, monkeypatch):
    kernels, distances = [], swarm.cdist
    monkeypatch.setattr(
        swarm, "cdist", lambda x, *rest: kernels.append(x.tobytes()) or distances(x, *rest)
    )
    x, y = planted(seed)
    y[0] = 4  # a class rarer than the inner folds
    selector = swarm.HgwoPsoSelector(iterations=40, random_state=seed).fit(x, y)
    assert selector.support_[[3, 11]].all()
    assert selector.support_.sum() <= 4  # of 20; a noise feature or two may help by chance
    assert len(set(kernels)) == len(kernels) < 400
    assert SVC().fit(selector.transform(x), y).score(selector.transform(x), y) > 0.9


def test_the_forest_keeps_what_matters():
    x, y = planted(0, 600)
    kept = set(ForestSelector(share=0.6).fit(x, y).get_support(indices=True))
    assert kept == {3, 11}


def test_chi2_keeps_the_best_feature_when_none_is_significant():
    x, y = np.array([[0.5, 0.4], [0.5, 0.6]] * 4), [0, 1] * 4
    weak, strong = (
        Chi2Selector().fit(np.vstack([x, [0, 0]]), [*y, 0]),
        Chi2Selector().fit(x * 100, y),
    )
    assert (weak.support_.tolist(), weak.none_significant_) == ([False, True], True)
    assert (strong.support_.tolist(), strong.none_significant_) == ([False, True], False)


@pytest.mark.parametrize(("grade", "least"), [(1, 0.6), (2, 0.8), (3, 0.85), (4, 0.85)])
def test_lesions_match_the_drawn_ones(grade, least):
    slices = [draw_tooth(np.random.default_rng(seed), grade, 1)[0] for seed in range(15)]
    found = np.array([find_anatomy(image).lesion for image, _ in slices])
    assert dice(found, np.array([lesion for _, lesion in slices])) > least


def test_pulp_and_the_gap_between_roots_are_no_lesions():
    for seed in range(30):
        image, _ = draw_tooth(np.random.default_rng(seed), 0, 1)[0]
        assert not find_anatomy(image).lesion.any()


def test_a_16_bit_slice_with_bright_air_gives_the_same_lesion():
    image, _ = draw_tooth(np.random.default_rng(1), 3, 1)[0]
    deep = grey_array(20_000 + 12 * image.astype(np.uint16))
    assert dice(find_anatomy(deep).lesion, find_anatomy(image).lesion) > 0.95


def test_roots_have_no_enamel_and_air_has_no_tooth():
    roots = find_anatomy(draw_tooth(np.random.default_rng(0), 4, 1)[0][0][85:])
    assert (roots.tooth.any(), roots.enamel.any(), roots.lesion.any()) == (True, False, False)
    for air in (np.full((50, 50), 30), np.random.default_rng(0).normal(60, 8, (90, 90))):
        assert caries_features(np.uint8(air)).tolist() == [0] * len(CARIES_NAMES)


def test_caries_grades_are_learnt_and_reported(tmp_path):
    run(
        "train",
        "-m",
        "task=caries",
        "data.phantoms=20",
        "folds=2",
        "fold=0,1",
        "selection=forest,pca,chi2",
    )
    run("evaluate")
    fold = next(
        fold
        for fold in tmp_path.glob("runs/*/*/*/fold-0")
        if "components" in result(fold)["choices"]
    )
    cases = table(fold / "cases.csv")
    assert cases.groupby("label").lesion_area.mean().is_monotonic_increasing
    assert len(list(fold.glob("overlays/*"))) == len(cases) == 30
    assert table(tmp_path / "runs/report/summary.csv").accuracy.max() > 0.6
    assert table(tmp_path / "runs/report/tables/sound-carious.csv").Accuracy.max() > 0.9
    assert "lesion_area" in table(tmp_path / "runs/report/tables/features.csv").Feature.tolist()


def test_the_cnn_stops_early_on_an_inner_split(small_set):
    settings = ["task=restorations", "method=cnn", "epochs=30", "method.patience=1"]
    settings.append("method.warm_up=0")
    (fold,) = train(small_set, "runs", *SMALL_NETWORK, *settings)
    losses = table(fold / "history.csv").val_loss
    assert losses.idxmin() == len(losses) - 2 < 28
    (late,) = train(
        small_set, "late", *SMALL_NETWORK, *settings, f"method.warm_up={len(losses) + 2}"
    )
    assert len(table(late / "history.csv")) > len(losses) + 1


def test_lesions_are_measured_one_by_one(monkeypatch):
    image, tooth, lesion = (
        np.zeros((80, 80), np.uint8),
        np.ones((80, 80), bool),
        np.zeros((80, 80), bool),
    )
    lesion[5:15, 5:15] = lesion[70:74, 70:74] = True
    found = Anatomy(image, tooth, tooth, lesion, lesion)
    monkeypatch.setattr(caries, "find_anatomy", lambda image: found)
    features = dict(zip(caries.LESION_NAMES, caries.lesion_features(image), strict=True))
    assert [features[f"lesion_{name}"] for name in ("area", "solidity", "count")] == [100, 1, 2]
    assert features["all_lesions_share"] == 116 / 6400


def test_each_step_of_the_enhancement_can_be_switched():
    image = picture(size=(555, 301))[0]
    plain = texture.enhance(image, 1, False, False)
    assert np.array_equal(plain, image[62:238, 107:447])
    assert texture.enhance(image, 1.2, False, False).std() == pytest.approx(1.2 * plain.std(), 0.05)
    assert np.array_equal(texture.enhance(image, 1, True, False), cv2.equalizeHist(plain))


def test_logistic_regression_applies_c_without_a_deprecation_warning():
    settings = ["task=restorations", "method=logistic", "method.parameters.C=0.25"]
    estimator = build_method(compose_inspection(settings).method)._estimator(seed=0, cases=20)
    features = np.random.default_rng(0).normal(size=(20, 3))
    labels = features[:, 0] > 0
    with warnings.catch_warnings(action="error", category=FutureWarning):
        estimator.fit(features, labels)
    # At the optimum, the coefficients equal C times the log-likelihood's gradient.
    residuals = labels - estimator.predict_proba(features)[:, 1]
    assert estimator.coef_[0] == pytest.approx(0.25 * residuals @ features, abs=0.01)
