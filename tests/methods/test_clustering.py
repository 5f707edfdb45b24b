from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import skfuzzy
from helpers import picture, result, run, table, train
from scipy.cluster import hierarchy
from scipy.optimize import minimize
from skimage.filters import threshold_otsu
from sklearn import cluster, metrics, mixture
from sklearn.feature_extraction.image import grid_to_graph

import dentseg
from dentseg.data.cases import Pixels
from dentseg.data.formats.images import grey_array
from dentseg.methods import Run, TrainingSet
from dentseg.methods.clustering import fuzzy, grey, objectives, spatial
from dentseg.methods.clustering.criteria import knee, silhouette
from dentseg.methods.clustering.points import Grid, Histogram, starting_centres
from dentseg.methods.selecting import best_bins

IMAGE, MASK = picture(size=(80, 40))
PIXELS, POINTS = IMAGE.reshape(-1, 1) / 255, Histogram.of(IMAGE)
START = starting_centres(POINTS, 3)
KINDS = [grey.Otsu, grey.KMeans, grey.GaussianMixture, spatial.Dbscan, spatial.Ward]
KINDS += [fuzzy.FuzzyCMeans, fuzzy.EsfcmOtsu, fuzzy.SssfcOtsu, fuzzy.SsfcmbpOtsu]


def labels_of(method, k=3):
    return POINTS.to_pixels(method.partition(POINTS, k).labels).ravel()


def fitted(method, pairs):
    images, masks = ([Pixels.of(pair[part]) for pair in pairs] for part in (0, 1))
    method.fit(TrainingSet(images, groups=[], masks=masks), Run(0, None))
    return method


def test_otsu_equals_scikit_images():
    assert np.array_equal(labels_of(grey.Otsu(), 2), (threshold_otsu(IMAGE) < IMAGE).ravel())


def test_kmeans_and_its_silhouette_equal_scikit_learns_on_all_pixels():
    expected = cluster.KMeans(3, init=START, tol=0).fit_predict(PIXELS)
    assert np.array_equal(labels_of(grey.KMeans()), expected)
    ours = silhouette(POINTS, grey.KMeans().partition(POINTS, 3).labels)
    assert ours == pytest.approx(metrics.silhouette_score(PIXELS, expected))


def test_the_mixture_and_its_bic_equal_scikit_learns_on_all_pixels():
    groups = [PIXELS[labels_of(grey.KMeans()) == index] for index in range(3)]
    reference = mixture.GaussianMixture(
        3,
        weights_init=[len(group) / len(PIXELS) for group in groups],
        means_init=[group.mean(0) for group in groups],
        precisions_init=[[[1 / (group.var() + 1e-6)]] for group in groups],
    )
    assert np.array_equal(labels_of(grey.GaussianMixture()), reference.fit_predict(PIXELS))
    assert grey.GaussianMixture().partition(POINTS, 3).bic == pytest.approx(reference.bic(PIXELS))


@pytest.mark.parametrize("m", [1.5, 2.0])
def test_fcm_equals_scikit_fuzzys(m):
    first = objectives.Fcm(m).memberships((PIXELS - START.T) ** 2).T
    centres, memberships, *_ = skfuzzy.cmeans(PIXELS.T, 3, m, 1e-3, 1000, init=first)
    u, ours = fuzzy.FuzzyCMeans(m=m).solve(POINTS, 3)
    assert ours == pytest.approx(centres, abs=1e-5)
    assert u[np.searchsorted(POINTS.levels, IMAGE.ravel())] == pytest.approx(
        memberships.T, abs=1e-4
    )


def test_ward_equals_scikit_learns():
    grid = Grid.of(IMAGE, 1.0, 800)
    reference = cluster.AgglomerativeClustering(7, connectivity=grid_to_graph(20, 40))
    labels = spatial.Ward().partition(grid, 7).labels
    assert metrics.adjusted_rand_score(labels, reference.fit_predict(grid.values)) == 1


def test_the_prior_by_hand():
    prior = objectives.prior_from(np.array([[0.1, 0.6, 0.3], [0.5, 0.25, 0.25]]))
    assert prior == pytest.approx(np.array([[0, 0.5, 0.3], [0.25, 0, 0.25]]))


def objective_for(kind):
    u, _ = fuzzy.FuzzyCMeans().solve(POINTS, 3)
    return kind().objective(POINTS, objectives.prior_from(u))


@pytest.mark.parametrize("kind", KINDS[-3:])
def test_each_semi_supervised_update_lowers_its_own_objective(kind):
    objective = objective_for(kind)

    def value(u, centres):
        return POINTS.weights @ objective.terms(u, objective.distances(POINTS.values, centres)).sum(
            1
        )

    steps = list(objectives.descend(objective, POINTS, START + 0.1, 1e-6))
    assert value(*steps[-1]) < value(*steps[0])
    for (u, centres), (next_u, next_centres) in pairwise(steps):
        assert value(u, next_centres) <= value(u, centres) + 1e-9
        assert value(next_u, next_centres) <= value(u, next_centres) + 1e-9
        assert next_u.sum(1) == pytest.approx(1)


@pytest.mark.parametrize("kind", KINDS[-3:])
def test_the_membership_formulas_find_what_a_numerical_optimiser_finds(kind):
    objective, d2 = objective_for(kind), np.array([[0.4, 1.0, 2.5]])
    objective.prior = np.array([[0.0, 0.3, 0.2]])
    lowest = np.zeros(3) if kind is fuzzy.SsfcmbpOtsu else objective.prior[0] + 1e-9
    best = minimize(
        lambda u: objective.terms(u[None], d2).sum(),
        [0.2, 0.45, 0.35],
        bounds=[(low, 1) for low in lowest],
        constraints={"type": "eq", "fun": lambda u: u.sum() - 1},
        tol=1e-12,
    )
    assert objective.memberships(d2)[0] == pytest.approx(best.x, abs=1e-4)


ODD_IMAGES = {
    "constant": np.full((20, 30), 90, np.uint8),
    "two levels, so pixels on centres": np.uint8(MASK * 200),
    "three levels": np.uint8(MASK * 200 + (IMAGE > 200) * 20 * MASK),
    "one pixel": np.uint8([[7]]),
    "16-bit": grey_array(IMAGE.astype(np.uint16) * 16),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ODD_IMAGES)
def test_odd_images_give_a_defined_result(kind, name):
    image = ODD_IMAGES[name]
    found = kind(rule="brightest", working_pixels=400).predict(Pixels.of(image))
    assert found.mask.shape == found.clusters.shape == image.shape
    assert np.isfinite(list(found.validity.values())).all()
    if name == "constant":
        assert not found.mask.any()
    if name.startswith("two") and not issubclass(kind, spatial.Spatial):
        assert np.array_equal(found.mask, MASK)


def test_all_noise_dbscan_finds_nothing():
    found = spatial.Dbscan(eps=1e-6, rule="brightest").predict(Pixels.of(IMAGE))
    assert (found.mask.any(), found.clusters.any(), found.validity) == (False, False, {})


@pytest.mark.parametrize(
    ("kind", "criterion"), [(grey.KMeans, "silhouette"), (fuzzy.FuzzyCMeans, "grid")]
)
def test_k_and_the_tooth_cluster_are_learnt(kind, criterion):
    rng = np.random.default_rng(0)
    tissue = rng.integers(0, 3, (30, 30))
    image = np.uint8(40 + 80 * tissue + rng.integers(-6, 7, tissue.shape))
    method = fitted(kind(k=criterion), [(image, tissue == 1)])
    assert method.choices().items() >= {"k": 3, "tooth_clusters": [1]}.items()
    assert np.array_equal(method.predict(Pixels.of(image)).mask, tissue == 1)


def test_position_and_clean_up_help_on_phantoms_that_no_threshold_solves():
    pairs = [picture(seed, (160, 80)) for seed in range(9)]

    def score(**settings):
        method = fitted(grey.KMeans(**settings), pairs[1:])
        return metrics.f1_score(
            pairs[0][1].ravel(), method.predict(Pixels.of(pairs[0][0])).mask.ravel()
        )

    assert score(k=8) < min(0.65, score(k=64, position=2, cleanup=1))


def test_best_bins_and_the_knee_by_hand():
    assert best_bins(np.array([1, 9, 6]), np.array([10, 10, 10])) == ([1, 2], 30 / 36)
    assert knee(np.array([1, 1.1, 1.2, 1.3, 5, 9])) == 1.3


def test_aic_equals_scikit_learns():
    image = picture()[0]
    points, values = Histogram.of(image), image.reshape(-1, 1) / 255
    ours = grey.GaussianMixture(k=3).partition(points, 3)
    free = 3 * 2 + 2
    theirs = mixture.GaussianMixture(3, covariance_type="diag", random_state=0).fit(values)
    assert ours.bic - ours.aic == pytest.approx(theirs.bic(values) - theirs.aic(values))
    assert ours.bic - ours.aic == pytest.approx(free * (np.log(image.size) - 2))


def test_a_threshold_of_the_users_and_equidistant_ones():
    points = Histogram.of(np.array([[10, 39, 41, 69, 71, 100]], np.uint8))
    assert list(grey.otsu_labels(points, 3, "equidistant")) == [0, 0, 1, 1, 2, 2]
    assert list(grey.otsu_labels(points, 2, 69)) == [0, 0, 0, 0, 1, 1]


def test_searched_settings_are_stored_and_the_papers_plots_are_drawn(small_set):
    small = ["method.working_pixels=600", "method.fit_images=3"]
    (dbscan,) = train(small_set, "runs", "method=dbscan", "method.min_samples=grid", *small)
    assert dentseg.load(dbscan).members[0].min_samples == result(dbscan)["choices"]["min_samples"]
    train(small_set, "runs", "method=fcm", "method.m=grid", *small)
    train(small_set, "runs", "-m", "method=ward,esfcm-otsu", *small)
    folds = {
        result(fold)["name"]: result(fold) for fold in train(small_set, "runs", "method=tiles")
    }
    assert folds["fcm"]["choices"]["m"] in (1.5, 2, 2.5, 3)
    assert "ifv" in folds["fcm"]["metrics"] and "ifv" not in folds["esfcm-otsu"]["metrics"]
    links = np.array(folds["ward"]["choices"]["dendrogram"])
    assert hierarchy.is_valid_linkage(np.c_[links, np.full(len(links), 2)])
    run("evaluate", "radiographs=false")
    assert Path("runs/report/figures/cluster-parameters.png").exists()
    assert set(table(Path("runs/report/tables/cluster-pairs-1.csv")).Model) == set(folds)
