"""Scores on an external test set."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import dice, picture, read_mask, result, run, save, table, train, write_set
from PIL import Image
from scipy import stats

import dentseg


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("data") / "other", 32, first_seed=100)


def pooled_dice(model, root):
    images = sorted(root.glob("images/*"))
    truth = np.hstack([read_mask(root / "masks" / image.name) for image in images])
    return dice(truth, np.hstack([dentseg.load(model).predict(image).mask for image in images]))


def statistics():
    return json.loads(Path("runs/report/statistics.json").read_text())


def test_a_test_set_gets_all_that_cross_validation_has(small_set, other, capsys):
    folds = train(small_set, "runs", "-m", "method=atlas,otsu", "fold=0,1,all")
    run("evaluate", f"test.root={other}")
    expected = np.mean([pooled_dice(fold, other) for fold in folds[:2]])
    assert f"of 32 cases, atlas reaches Dice {expected:.4f} (95%" in capsys.readouterr().out
    tables = Path("runs/report/tables")
    assert table(tables / "scores.csv")["Dice on other"][0] == pytest.approx(expected)
    paired = table(tables / "test-1-paired.csv").set_index("Model")
    assert set(paired.index) == {"atlas", "otsu", "atlas (fold=all)", "otsu (fold=all)"}
    assert paired["Difference high"][["otsu", "otsu (fold=all)"]].max() < 0
    for name in ("boundaries", "error-kinds", "worst-cases"):
        assert len(table(tables / f"test-1-{name}.csv")) >= 4
    run("export", f"model={folds[2]}", "output=bundle")
    card = Path("bundle/MODEL_CARD.md").read_text()
    assert f"| other | 32 | atlas, mean of 2 | Dice {expected:.4f} (95%" in card


def test_two_fixed_models_are_compared_by_a_paired_t_test_over_patients(small_set, other):
    folds = train(small_set, "runs", "-m", "method=atlas,otsu", "fold=all")
    run("evaluate", f"test.root={other}", "metric=dice_mean", "radiographs=false")
    atlas, otsu = (table(next(fold.glob("tests/*/cases.csv"))).dice for fold in folds)
    low, high = stats.ttest_rel(otsu, atlas).confidence_interval()
    found = statistics()["paired"][f"{folds[1].parents[1].name}-all"]["difference"]
    assert (found["low"], found["high"]) == pytest.approx((low, high), abs=0.1 * (high - low))


def test_an_ensemble_and_its_bundle_score_what_they_predict(small_set, other, refused):
    model = train(small_set, "runs", "-m", "method=atlas", "fold=0,1,2")[0].parents[1]
    run("export", f"model={model}", "output=bundle")
    run("evaluate", f"model=[{model},bundle]", f"test.root={other}", "radiographs=false")
    scores = table(Path("runs/report/summary.csv")).set_index("name").dice_pooled.to_dict()
    expected = pytest.approx(pooled_dice(model, other))
    assert scores == {"atlas (ensemble of 3)": expected, "bundle": expected}

    shutil.rmtree("runs")
    leaky = write_set(Path("leaky"), 3, first_seed=200)
    image, mask = picture(4, (151, 70))
    save(leaky / "images/seen.jpg", Image.fromarray(image[:, ::-1]), quality=95)
    save(leaky / "masks/seen.png", mask[:, ::-1])
    assert "test.exclude=[seen]" in refused("evaluate", "model=bundle", "test.root=leaky")


def test_a_bundle_holds_no_patient_and_so_asks(tmp_path, refused):
    for name, seed in (("ours", 0), ("theirs", 50)):
        rows = (f"{n},{name}{n}" for n in range(5))
        root = write_set(tmp_path / name, 5, first_seed=seed)
        (root / "labels.csv").write_text("\n".join(["image,patient", *rows]))
    (fold,) = train("ours", "runs", "method=atlas")
    run("export", f"model={fold}", "output=bundle")
    assert json.loads(Path("bundle/lineage.jsonl").read_text())["patients"] is None
    assert "test.same_patients=false" in refused("evaluate", "model=bundle", "test.root=theirs")


def test_namesakes_and_single_folds_are_kept_apart(small_set):
    folds = train(small_set, "runs", "-m", "method=atlas", "fold=0,1")
    for seed, clinic in ((40, "north"), (50, "south")):
        write_set(Path(clinic, "test"), 3, first_seed=seed)
        run("evaluate", f"test.root={clinic}/test", "radiographs=false")
    assert table(Path("runs/report/summary.csv")).filter(like=" on test ").shape == (1, 2)
    run("evaluate", f"model=[{folds[0]},{folds[1]}]", "test.root=south/test", "radiographs=false")
    expected = sorted(pooled_dice(fold, Path("south/test")) for fold in folds)
    assert sorted(table(Path("runs/report/summary.csv")).dice_pooled) == pytest.approx(expected)


def test_the_patient_of_a_training_image_is_left_out_with_it(small_set, refused):
    train(small_set, "runs", "method=atlas")
    root = write_set(Path("mine"), 3, first_seed=9)
    (root / "labels.csv").write_text("image,patient\n0,a\n1,a\n2,b")
    assert "test.exclude=[0,1]" in refused("evaluate", "test.root=mine")


def test_ignored_labels_count_neither_way(small_set, tmp_path, refused):
    (fold,) = train(small_set, "runs", "method=atlas")
    image, mask = picture(70)
    values = mask.astype(np.uint8)
    values[:, 50:80] = 2
    save(tmp_path / "other/images/a.png", image)
    save(tmp_path / "other/masks/a.png", values)
    labels = {"labels": {"background": 0, "tooth": 1, "ignore": 2}}
    (tmp_path / "other/dataset.json").write_text(json.dumps(labels))
    assert "test.ignore_labels=[ignore]" in refused("evaluate", "test.root=other")
    assert "is Bridge" in refused("evaluate", "test.root=other", "test.ignore_labels=[Bridge]")
    assert "nothing of the class" in refused("evaluate", "test.root=other", "test.ignore_labels=*")
    run("evaluate", "test.root=other", "test.ignore_labels=[ignore]")
    found, scored = dentseg.load(fold).predict(image).mask, values != 2
    row = table(next(fold.glob("tests/*/cases.csv"))).iloc[0]
    assert row.dice == pytest.approx(dice(found[scored], mask[scored]))
    assert row.tp + row.fp + row.fn + row.tn == scored.sum()


def test_scores_that_were_stored_without_their_set_are_still_reported(small_set, other, capsys):
    (fold,) = train(small_set, "runs", "method=atlas")
    run("evaluate", f"test.root={other}", "radiographs=false")
    shutil.rmtree(fold.parents[2] / "tests")
    scores = next(fold.glob("tests/*"))
    earlier = {k: v for k, v in result(scores).items() if k not in ("scored", "checked_unseen")}
    (scores / "result.json").write_text(json.dumps(earlier))
    capsys.readouterr()
    run("evaluate")
    assert f"reaches Dice {earlier['metrics']['dice_pooled']:.4f}" in capsys.readouterr().out
