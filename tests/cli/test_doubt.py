"""Verdicts, and the other things that `predict` gives beside masks."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
from helpers import picture, read_mask, result, run, save, table, train, write_set
from PIL import Image

import dentseg
from dentseg.cli.main import main
from dentseg.errors import UserError
from dentseg.methods import Segmentation
from dentseg.methods.doubt.appearance import Appearance
from dentseg.methods.doubt.fitting import with_quality
from dentseg.methods.doubt.limits import Limits

IMAGE = picture(77)[0]
NOISE = np.random.default_rng(0).integers(256, size=IMAGE.shape, dtype=np.uint8)


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doubt")
    return train(write_set(folder / "set", 20), folder / "runs", "method=atlas")[0]


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        (0 * IMAGE, "blank"),
        (NOISE, "noise"),
        (255 - IMAGE, "inverted"),
        (np.rot90(IMAGE), "on its side"),
        (IMAGE[::-1], "upside down"),
        (cv2.GaussianBlur(IMAGE, (0, 0), 3), "blurred"),
        (IMAGE[:18, :40], "training images"),
        (skimage.data.camera(), "training images"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_spoilt_image_is_flagged_with_its_reason(atlas, image, reason):
    found = dentseg.load(atlas).predict(image)
    assert found.status in ("doubtful", "rejected")
    assert reason in found.reason
    assert found.mask.any() == (found.status == "doubtful")


def test_ordinary_images_pass(atlas):
    model = dentseg.load(atlas)
    statuses = [model.predict(picture(seed)[0]).status for seed in range(100, 130)]
    assert statuses.count("ok") >= 27
    assert "rejected" not in statuses
    printed = np.pad(IMAGE, [(12, 12), (12, 12)], constant_values=255)
    printed[3:8, 20:60:3] = 0  # a caption
    assert model.predict(printed).status != "rejected"


def test_a_rejected_image_is_named_gets_no_mask_and_fails_the_command(atlas, capsys):
    save(Path("in/good.png"), IMAGE)
    save(Path("in/bad.png"), 255 - IMAGE)
    command = ["predict", f"model={atlas}", "input=in", "output=out"]
    run(*command, "check=false")
    assert Path("out/masks/bad.png").exists()
    assert main(command) == 1
    assert "Rejected: in/bad.png: the image looks inverted." in capsys.readouterr().out
    assert [path.name for path in Path("out").glob("[mo]*/*")].count("good.png") == 1
    assert not list(Path("out").glob("[mo]*/bad.*"))
    rows = table(Path("out/predictions.csv")).set_index("case")
    assert rows.status.to_dict() == {"bad": "rejected", "good": "ok"}


def test_files_predicted_one_by_one_share_the_table_and_the_page(atlas):
    run("predict", f"model={atlas}", f"input={save(Path('a.png'), IMAGE)}", "output=first")
    Path("first").rename("out")
    run("predict", f"model={atlas}", f"input={save(Path('b.png'), IMAGE)}", "output=out")
    assert list(table(Path("out/predictions.csv")).case) == ["a", "b"]
    assert Path("out/review.html").read_text().count('{"case":"') == 2
    run("predict", "model=otsu", "input=b.png", "output=out", "review=false")
    assert [path.name for path in Path("out/review").iterdir()] == ["a.js"]


def test_a_classifier_gives_a_black_image_no_class(small_set):
    (fold,) = train(small_set, "runs", "task=restorations", "method=majority")
    save(Path("in/a.png"), 0 * IMAGE)
    save(Path("in/b.png"), IMAGE)
    assert main(["predict", f"model={fold}", "input=in", "output=out"]) == 1
    rows = table(Path("out/predictions.csv"))
    assert list(rows.columns[:2]) == ["case", "predicted"]
    assert list(rows.predicted.isna()) == [True, False]


def test_a_model_without_figures_still_rejects_what_needs_none(atlas):
    (Path(shutil.copytree(atlas, "old")) / "model/doubt.json").unlink()
    statuses = [dentseg.load("old").predict(one).status for one in (0 * IMAGE, NOISE, 255 - IMAGE)]
    assert statuses == ["rejected", "rejected", "ok"]
    Path("old/model/doubt.json").write_text('{"layout": [[1]]}')
    with pytest.raises(UserError, match="damaged"):
        dentseg.load("old")


def test_the_limits_do_not_see_the_scored_fold(tmp_path):
    root = write_set(tmp_path / "set", 12)
    (before,) = train(root, "runs", "method=atlas")
    for case in table(before / "cases.csv").case:
        save(path := root / f"images/{case}.png", 255 - np.asarray(Image.open(path)))
    (after,) = train(root, "again", "method=atlas")
    limits = [json.loads((fold / "model/doubt.json").read_text()) for fold in (before, after)]
    assert limits[0]["layout"] and limits[0] == limits[1]
    assert "ok" not in set(table(after / "cases.csv").status)
    assert result(after)["metrics"] == result(before)["metrics"]  # rejected cases are still scored


def test_confidence_is_the_dice_that_the_probabilities_expect():
    random = np.random.default_rng(0)
    probability = random.beta(0.4, 1, (200, 200))
    found = Segmentation(probability > 0.5, probability)
    truth = random.random(probability.shape) < probability
    dice = 2 * (truth & found.mask).sum() / (truth.sum() + found.mask.sum())
    assert found.confidence() == pytest.approx(dice, abs=0.01)
    scaled = with_quality(Limits(), [0.95] * 8, [0.9] * 8)
    assert scaled.quality(found) == pytest.approx(1 - 2 * (1 - dice), abs=0.02)


def test_noise_is_measured_as_its_share_of_the_contrast():
    slope = np.linspace(60, 190, 300) * np.ones((300, 1))
    image = np.random.default_rng(0).normal(slope, 10).astype(np.uint8)
    assert Appearance.of(image).noise == pytest.approx(10 / image.std(), rel=0.05)


def test_the_report_shows_what_the_doubt_is_worth(unet):
    run("evaluate", f"runs={unet.parent}", "output=report", "radiographs=false")
    cases = dentseg.records(unet.parent, cases=True)
    row = table(Path("report/tables/doubt.csv")).iloc[0]
    assert row["Doubtful (%)"] == pytest.approx(100 * (cases.status == "doubtful").mean())
    assert row["True"] == pytest.approx(cases.dropna(subset="quality").dice.mean())


def test_probability_maps_cut_at_half_are_the_masks(unet, refused):
    settings = [f"input={save(Path('a.png'), IMAGE)}", "probabilities=true"]
    run("predict", f"model={unet}", *settings, "output=out")
    values = np.asarray(Image.open("out/probabilities/a.png"))
    assert np.array_equal(values > 127, read_mask("out/masks/a.png"))
    assert "no probability maps" in refused("predict", "model=otsu", *settings, "output=none")


def test_a_pil_image_is_read_like_its_file(atlas):
    model, deep = dentseg.load("otsu"), IMAGE.astype(np.uint16) * 16
    for name, image in [("a.png", deep), ("b.tif", deep), ("c.jpg", np.dstack([IMAGE] * 3))]:
        with Image.open(save(Path(name), image)) as opened:
            assert np.array_equal(model.predict(opened).mask, model.predict(name).mask)
    assert model.predict(Image.fromarray(IMAGE).convert("P")).status == "ok"


@pytest.mark.parametrize(
    "wrong",
    [None, 3, [[1, 2]], b"bytes", "nowhere.png", ".", IMAGE > 9, IMAGE * np.nan, np.array(["a"])],
    ids=lambda wrong: type(wrong).__name__,
)
def test_every_mistake_in_python_is_a_user_error(wrong):
    with pytest.raises(UserError):
        dentseg.load("otsu").predict(wrong)
    with pytest.raises(UserError):
        dentseg.load(wrong)


def test_train_and_evaluate_from_python(tmp_path):
    data = {"root": write_set(tmp_path / "a set, öne", 6), "exclude": ["5"]}
    folds = dentseg.train("folds=2", data=data, method=["atlas", "otsu"], fold=[0, "all"])
    assert list(folds.fold) == [0, "all", 0, "all"]
    assert folds.dice_pooled[0] == result(Path(folds.folder[0]))["metrics"]["dice_pooled"]
    assert "otsu" in dentseg.evaluate(radiographs=False).read_text()
    for mistake in ({"epoch": 3}, {"data": {"root": "nowhere"}}, {"fold": 9}):
        with pytest.raises(UserError):
            dentseg.train(**mistake)
