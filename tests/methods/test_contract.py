"""What holds for every method."""

import shutil

import numpy as np
import pytest
from helpers import REPOSITORY, SMALL_NETWORK, read_mask, run, save, table, train

import dentseg

METHODS = sorted(path.stem for path in (REPOSITORY / "dentseg/conf/method").glob("*.yaml"))
CLASSIFIERS = ["majority", "knn", "svm", "tree", "forest", "naive-bayes", "logistic", "xgboost"]
CLASSIFIERS += ["hgwo-pso-svm", "cnn", "transfer", "knn-grid"]
OTHERS = ["external", "instance-unet", "numbering-records", "sssfc-paper", "ssfcmbp-paper"]
SEGMENTERS = [name for name in METHODS if name not in CLASSIFIERS + OTHERS]
QUICKER = {"hgwo-pso-svm": ["method.swarm.iterations=3"], "ward": ["method.working_pixels=800"]}


@pytest.fixture
def copied_set(small_set, tmp_path):
    return shutil.copytree(small_set, tmp_path / "data")


@pytest.mark.parametrize("method", SEGMENTERS)
def test_a_segmenter_never_sees_the_scored_masks_and_predicts_its_record(
    method, copied_set, tmp_path
):
    settings = [*SMALL_NETWORK, f"method={method}", *QUICKER.get(method, [])]
    (fold,) = train(copied_set, "a", *settings)
    scored = table(fold / "cases.csv").case
    for case in scored:
        path = copied_set / f"masks/{case}.png"
        save(path, np.roll(read_mask(path), 20, axis=0))
    (other,) = train(copied_set, "b", *settings)
    assert other.parts[1] != fold.parts[1]  # other data is another benchmark

    run("predict", f"model={fold}", f"input={copied_set / 'images'}", "output=out", "device=cpu")
    for case in scored:
        first, *rest = (read_mask(f / f"masks/{case}.png") for f in (fold, other, tmp_path / "out"))
        assert all(np.array_equal(first, mask) for mask in rest)


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_a_classifier_never_sees_the_scored_labels_and_predicts_its_record(method, copied_set):
    def cases_when(scored_label, runs):
        rows = [f"{i},{scored_label if i < 2 else 'ab'[i % 2]},{int(i >= 2)}" for i in range(10)]
        (copied_set / "labels.csv").write_text("\n".join(["image,label,fold", *rows]))
        settings = ["task=restorations", f"method={method}", *QUICKER.get(method, [])]
        (fold,) = train(copied_set, runs, *SMALL_NETWORK, *settings)
        return fold, table(fold / "cases.csv").drop(columns=["label", "seconds", "true_quality"])

    (fold, first), (_, second) = cases_when("a", "first"), cases_when("unheard-of", "second")
    assert first.equals(second)
    prediction = dentseg.load(fold, "cpu").predict(copied_set / "images/0.png")
    assert prediction.label == first.predicted[0]
    assert prediction.probabilities == pytest.approx({"a": first.p_a[0], "b": first.p_b[0]})
    assert sum(prediction.probabilities.values()) == pytest.approx(1)
