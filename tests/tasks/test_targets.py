"""Whatever knows of classes and sides: digests, resizing and the three mirrors."""

import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL_NETWORK, finished, open_set, picture, result, run, save, table, train

import dentseg
from dentseg.data.resize import resize_mask
from dentseg.data.targets import (
    ClassLabel,
    Instance,
    Instances,
    LabelSet,
    Mask,
    RegionMasks,
)
from dentseg.errors import UserError
from dentseg.methods import Classification, Segmentation
from dentseg.methods.networks.augmentation import View

SIDES = LabelSet(("left", "right", "chin"), True, {"left": "right", "right": "left"})
MASKS = np.array([[[0, 0, 1, 1]], [[1, 0, 0, 0]], [[0, 1, 0, 0]]], bool)
MIRRORED = np.array([[[0, 0, 0, 1]], [[1, 1, 0, 0]], [[0, 0, 1, 0]]], bool)


def test_a_mirror_swaps_sides_by_hand():
    assert np.array_equal(RegionMasks(MASKS).mirrored(SIDES).array, MIRRORED)
    assert np.array_equal(Segmentation(MASKS).mirrored(SIDES).mask, MIRRORED)
    assert ClassLabel("left").mirrored(SIDES) == ClassLabel("right")
    assert Classification({"left": 0.7, "right": 0.3}).mirrored(SIDES).label == "right"
    regions = Instances(
        (4, 1), [Instance.cropped(*p) for p in zip(SIDES.names, MASKS, strict=True)]
    )
    assert np.array_equal([regions.mirrored(SIDES).mask(name) for name in SIDES.names], MIRRORED)
    assert regions.mirrored(SIDES).mirrored(SIDES).digest() == regions.digest()
    assert regions.mirrored(SIDES).digest() != regions.digest()


def test_augmentation_swaps_sides_just_when_it_mirrors():
    (view,) = View.all_of({"flip": [{"name": "HorizontalFlip", "p": p} for p in (0.5, 1)]}, SIDES)
    image, outcomes = np.uint8([[0, 1, 2, 3]]), set()
    for seed in range(12):
        seen, masks = view(image, MASKS.astype(np.uint8), seed)
        flipped = seen[0, 0, 0] == 3
        assert np.array_equal(masks, MIRRORED if flipped else MASKS)
        assert view(image, np.array(0), seed)[1] == flipped
        outcomes.add(flipped)
    assert outcomes == {True, False}


def test_a_digest_tells_classes_and_shapes_apart():
    one = MASKS[:1]
    targets = [RegionMasks(MASKS), RegionMasks(MASKS[::-1]), RegionMasks(one), Mask(one[0])]
    assert len({target.digest() for target in targets}) == 4


def test_class_numbers_are_never_taken_for_a_mask():
    with pytest.raises(UserError, match="booleans"):
        Mask(np.uint8([[0, 2]]))
    with pytest.raises(TypeError, match="boolean"):
        resize_mask(np.uint8([[0, 2]]), (1, 1))


def test_many_classes_are_resized_and_turned_each_by_itself():
    masks = np.stack([picture(seed)[1] for seed in range(6)])
    assert np.array_equal(resize_mask(masks, (64, 32)), [resize_mask(m, (64, 32)) for m in masks])
    (view,) = View.all_of({"turn": [{"name": "Affine", "rotate": [-9, 9], "p": 1}]}, SIDES)
    image, coverage = picture()[0], masks.astype(np.uint8)
    assert np.array_equal(view(image, coverage, 0)[1], [view(image, m, 0)[1][0] for m in coverage])


def test_classes_that_cannot_overlap_share_no_pixel():
    found = Segmentation.from_probability(
        np.float32([[[0.6]], [[0.9]]]), (1, 1), LabelSet(("a", "b"))
    )
    assert found.mask.ravel().tolist() == [False, True]


@pytest.mark.parametrize(
    ("names", "paired"),
    [
        (["LeftCondyle", "RightCondyle"], True),
        (["LEFT_canal", "right_canal"], True),
        (["cleft", "bright"], False),
    ],
)
def test_sides_are_known_by_whole_words(tmp_path, names, paired):
    mirrors = open_set(write_sided_set(tmp_path, names), "regions").label_set.mirrors
    assert mirrors == (dict(zip(names, names[::-1], strict=True)) if paired else {})


def write_sided_set(root, names):
    for index in range(5):
        image, teeth = picture(index, (64, 64))
        save(root / f"images/{index}.png", image)
        for name, half in zip(names, (np.arange(64) >= 32, np.arange(64) < 32), strict=True):
            save(root / f"masks/{name}/{index}.png", teeth & half)
    return root


def test_a_stored_model_mirrors_with_its_sides_in_all_three_ways(tmp_path):
    root = write_sided_set(tmp_path / "data", ["Left teeth", "right teeth"])
    (plain,) = train(root, "a", "task=regions", *SMALL_NETWORK)
    (refined,) = train(root, "b", "task=regions", *SMALL_NETWORK, "refine.mirror=true")
    model, image = dentseg.load(plain), picture(9, (64, 64))[0]
    as_is, flipped = (model.predict(i).probability for i in (image, image[:, ::-1]))
    expected = (as_is + flipped[::-1, :, ::-1]) / 2
    assert model.predict(image, mirror=True).probability == pytest.approx(expected)
    assert dentseg.load(refined).predict(image).probability == pytest.approx(expected, abs=1e-5)


def test_a_side_with_no_counterpart_is_never_mirrored(tmp_path, refused):
    root = write_sided_set(tmp_path / "data", ["36", "46"])
    settings = ["train", f"data.root={root}", "task=regions"]
    assert "views.mirrored mirrors" in refused(*settings, *SMALL_NETWORK)
    unflipped = [*settings, *SMALL_NETWORK, "~views.mirrored"]
    assert "refine.mirror mirrors" in refused(*unflipped, "refine.mirror=true")
    (fold,) = train(root, "runs", "task=regions", "method=atlas")
    predict = ["predict", f"input={root}/images", "output=out", "mirror=true"]
    assert "data.mirror_pairs=[36:OTHER]" in refused(*predict, f"model={fold}")
    (fold,) = train(root, "paired", "task=regions", "method=atlas", "data.mirror_pairs=[36:46]")
    run(*predict, f"model={fold}")
    assert dentseg.load(fold).labels.mirrors == {"36": "46", "46": "36"}


AGE = """
from dataclasses import dataclass
from dentseg.data.targets import LabelSet, Target
from dentseg.methods import Method, Prediction
from dentseg.metrics.measures import Mean
from dentseg.tasks import Task
from dentseg.writers import TableWriter

@dataclass
class Years(Target, Prediction):
    kind = "years"
    value: float
    def digest(self): return str(self.value)
    def mirrored(self, labels): return self

class Age(Task):
    target_type = Years
    def target(self, case, labels): return Years(float(case.metadata["age"]))
    def measures(self, data): return [Mean("mae", "MAE", "error", higher_is_better=False)]
    def score(self, data, case, prediction, folder):
        return {"error": abs(prediction.value - data.targets[case.name].value)}
    def writers(self, labels, options): return [TableWriter(lambda found: {"age": found.value})]

class Guess(Method):
    target_kinds = ["years"]
    def __init__(self, years): self.years = years
    def predict(self, image): return Years(self.years)
"""


def test_a_task_with_a_new_kind_of_truth_needs_only_its_own_files(tmp_path, monkeypatch):
    for index in range(10):
        save(tmp_path / f"data/images/{index}.png", picture(index)[0])
    Path("data/labels.csv").write_text(
        "image,age\n" + "".join(f"{i},{30 + i}\n" for i in range(10))
    )
    files = {"ages.py": AGE, "mine/task/age.yaml": "_target_: ages.Age"}
    files["mine/method/guess.yaml"] = "_target_: ages.Guess\nyears: 0"
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(sys, "path", list(sys.path))
    settings = ["--config-dir", "mine", "-m", "task=age", "method=guess", "folds=2", "fold=0,1"]
    folds = train("data", "runs", *settings, "method.years=20,29")
    run("evaluate")
    assert table(Path("runs/report/summary.csv")).mae.tolist() == pytest.approx([5.5, 14.5])
    run("predict", f"model={folds[0]}", "input=data/images", "output=out", "trust=ages")
    assert set(table(Path("out/predictions.csv")).age) == {result(folds[0])["settings"]["years"]}

    for edit, benchmarks in ((AGE + "# a comment", 1), (AGE.replace("abs(", "2 * abs("), 2)):
        Path("ages.py").write_text(edit)
        del sys.modules["ages"]
        train("data", "runs", *settings, "method.years=20")
        assert len({fold.parents[2] for fold in finished("runs")}) == benchmarks
