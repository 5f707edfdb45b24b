import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    SMALL_NETWORK,
    dice,
    picture,
    read_mask,
    result,
    run,
    save,
    table,
    train,
    write_set,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import center_of_mass, label

import dentseg
from dentseg.cli.config.expand import compose_inspection
from dentseg.data.cases import Pixels
from dentseg.data.targets import TEETH, LabelSet
from dentseg.errors import UserError
from dentseg.inference import folders
from dentseg.methods.networks.augmentation import View
from dentseg.methods.storage import build_method
from dentseg.methods.zoom import Box, Zoom, segment
from dentseg.writers import OutputOptions

ZOOM = Zoom((256, 128), Box(0.3, 0.4, 0.7, 0.6))
NETWORK = [*SMALL_NETWORK, "width=128", "refine.zoom=true"]


def bright_is_tooth(grey):
    return (grey / np.float32(255))[None]


def segment_with_zoom(image, network, labels):
    return segment([Pixels.of(image)], partial(map, network), ZOOM.size, ZOOM, labels)[0]


def scene(*boxes):
    image = np.zeros((400, 800), np.uint8)
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    return image


@pytest.mark.parametrize(
    "boxes",
    [
        pytest.param([], id="toothless"),
        pytest.param([(150, 200, 175, 260), (640, 120, 665, 190)], id="two teeth left"),
        pytest.param(
            [(200, 140, 600, 280), (740, 330, 770, 355)], id="impacted, far from the arch"
        ),
        pytest.param([(0, 0, 800, 190), (0, 210, 800, 400)], id="a crop already"),
    ],
)
def test_every_kind_of_mouth_is_inside_its_box(boxes):
    image = scene(*boxes)
    found = segment_with_zoom(image, bright_is_tooth, TEETH)
    assert image[found.window].sum() == image.sum()
    assert np.count_nonzero(found.mask != (image > 0)) <= 0.05 * np.count_nonzero(image)


def test_the_box_by_hand():
    found = np.zeros((100, 200), bool)
    found[20:50, 100:160] = found[0, 0] = True  # the speck is left out
    assert ZOOM.usual.around(found) == pytest.approx(
        (0.3 - 0.03, 0.2 - 0.05, 0.8 + 0.03, 0.6 + 0.05)
    )
    assert Box.usual([255 * found[:, 1:101].astype(np.uint8)]) == (0.99, 0.2, 1, 0.5)
    assert Box.usual([np.zeros((3, 4, 4), np.uint8)]) == (0, 0, 1, 1)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(0, 99))
def test_any_image_gets_masks_of_its_size(width, height, seed):
    image = np.random.default_rng(seed).integers(256, size=(height, width), dtype=np.uint8)
    both = segment_with_zoom(
        image, lambda grey: bright_is_tooth(grey).repeat(2, 0), LabelSet(("a", "b"), True)
    )
    assert both.mask.shape == (2, height, width)
    assert both.probability.shape == (2, 256, 512)


def test_the_probability_lies_where_the_mask_does():
    image = scene((211, 143, 590, 277))
    found = segment_with_zoom(image, bright_is_tooth, TEETH)
    centre = np.array(center_of_mass(found.probability)) + 0.5
    assert centre * 800 / 512 == pytest.approx([(143 + 277) / 2, (211 + 590) / 2], abs=0.1)


def test_a_small_class_has_its_say_in_the_usual_box():
    masks = np.zeros((2, 100, 200), np.uint8)
    masks[0, 40:80, 50:150] = masks[1, 5:7, 180:182] = 255
    assert Box.usual([masks]) == (0.25, 0.05, 0.91, 0.8)


def test_samples_keep_image_and_mask_together():
    method = build_method(compose_inspection(NETWORK).method)
    masks = [picture(seed, (300, 140))[1] for seed in range(4)]
    images = [Pixels.of(mask * np.uint8(255)) for mask in masks]
    crop = {"name": "RandomCrop", "width": 96, "height": 64}
    views = {"varied": [{"name": "HorizontalFlip", "p": 0.5}, crop]}
    samples = method.dataset(images, list(map(Pixels.of, masks)), views, seed=0)
    drawn = [samples[epoch, case] for epoch in range(20) for case in range(4)]
    assert all(np.allclose(image, mask, atol=12) for image, mask in drawn)
    assert 1 <= sum(not mask.any() for _, mask in drawn) <= 10  # those made toothless
    assert {image.shape for image, _ in drawn} == {(1, 64, 96)}
    assert np.array_equal(samples[3, 1][0], drawn[13][0])


def ectopic_samples(mask, *settings):
    method = build_method(compose_inspection([*NETWORK, *settings]).method)
    image = Pixels.of(np.where(mask, 200, 60).astype(np.uint8))
    samples = method.dataset([image], [Pixels.of(mask)], {"as_is": []}, seed=0)
    return [samples[epoch, 0] for epoch in range(40)]


def test_a_pasted_tooth_is_in_the_image_and_in_its_mask():
    mask = scene((200, 150, 600, 250), (640, 150, 680, 230)) > 0
    plain, pasted = (ectopic_samples(mask, f"refine.ectopic_teeth={on}") for on in (False, True))
    assert max(label(one > 127)[1] for _, one in plain) == 2 * 4  # a mosaic has four images
    assert sum(label(one > 127)[1] not in (0, 2, 8) for _, one in pasted) >= 5
    for image, coverage in pasted:
        assert (image[coverage > 250] > 110).all()
        assert (image[coverage == 0] < 110).all() or not coverage.any()


def test_ectopic_teeth_act_or_are_refused():
    with pytest.raises(UserError, match="touch no other"):
        ectopic_samples(scene((200, 150, 600, 250)) > 0, "refine.ectopic_teeth=true")
    for setting in ("refine.zoom=false", "task=regions"):
        with pytest.raises(UserError, match="needs task=teeth and"):
            dentseg.train("data.phantoms=5", *NETWORK[:-1], setting, "refine.ectopic_teeth=true")


def test_a_views_transforms_are_drawn_apart():
    steps = [{"name": "HorizontalFlip", "p": 0.5}, {"name": "InvertImg", "p": 0.5}]
    view, image = View("varied", steps, TEETH), np.uint8([[0, 100]])
    assert len({view(image, image, seed)[0].tobytes() for seed in range(40)}) == 4


@pytest.fixture(scope="module")
def zoomed(small_set, tmp_path_factory):
    runs = tmp_path_factory.mktemp("zoomed")
    train(small_set, runs, "-m", *NETWORK, "epochs=5", "validation=0.2", "fold=0,1")
    return next(runs.glob("*/unet-*"))


@pytest.fixture(scope="module")
def bundle(zoomed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "bundle"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dentseg.inference.export.quantise.LEAST_GAIN", 0)
        run("export", f"model={zoomed}/seed-0/fold-0", f"output={folder}", "int8=true")
    return folder


def test_record_model_and_bundle_agree(zoomed, bundle, small_set):
    fold = zoomed / "seed-0/fold-0"
    shutil.copytree(bundle, "bundle")
    cases, metrics = table(fold / "cases.csv"), result(fold)["metrics"]
    assert metrics["dice_pooled"] > 0.5
    assert (cases.inside_box + cases.outside_box).equals(cases.tp + cases.fn)
    assert metrics["outside_box"] == cases.outside_box.sum() / (cases.tp + cases.fn).sum()
    for model, least in ((fold, 1), ("bundle", 0.95), (zoomed, 0.6)):
        run("predict", f"model={model}", f"input={small_set}/images", f"output=out-{least}")
        for case in cases.case:
            masks = (read_mask(f"{folder}/masks/{case}.png") for folder in (fold, f"out-{least}"))
            assert dice(*masks) >= least

    assert b"QuantizeLinear" in Path("bundle/model.onnx").read_bytes()
    run("evaluate", f"runs={zoomed.parent}", "output=report")
    assert "outside its crop" in Path("report/report.html").read_text()

    described = json.loads((path := Path("bundle/model.json")).read_text())
    described["settings"]["zoom"][2] = 0
    path.write_text(json.dumps(described))
    with pytest.raises(UserError, match="box is not inside"):
        dentseg.load("bundle")


def test_a_core_an_image_gives_the_same_masks(bundle, small_set, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    model, image = dentseg.load(bundle), small_set / "images/0.png"
    shared = model.predict(image).mask
    monkeypatch.setattr(folders, "MANY_A_CORE", 1)
    folders.predict_folder(model, small_set / "images", Path("out"), OutputOptions())
    assert model.members[0].threads == 1
    assert np.array_equal(read_mask("out/masks/0.png"), shared)


def test_the_scored_cases_truth_moves_no_box(zoomed, tmp_path):
    fold, spoilt = zoomed / "seed-0/fold-0", write_set(tmp_path / "clinic")
    scored = table(fold / "cases.csv").case
    for case in scored:
        mask = read_mask(path := spoilt / f"masks/{case}.png")
        save(path, np.roll(mask, 12, axis=1))
    (again,) = train(spoilt, "runs", *NETWORK, "epochs=5", "validation=0.2")
    assert table(again / "cases.csv").case.equals(scored)
    for case in scored:
        assert np.array_equal(*(read_mask(f / f"masks/{case}.png") for f in (fold, again)))


def test_both_passes_are_costed():
    def gmacs(*settings):
        return build_method(compose_inspection([*SMALL_NETWORK, *settings]).method).cost()["gmacs"]

    assert gmacs("width=128", "refine.zoom=true") == gmacs("width=128") + gmacs("height=32")


def test_regions_zoom_too():
    run("train", "task=regions", "data.phantoms=5", *NETWORK, "refine.mirror=true")
    cases = dentseg.records("runs", cases=True)
    true = cases.filter(regex="^(tp|fn)_").sum(axis=1)
    assert true.all()
    assert (cases.inside_box + cases.outside_box).tolist() == true.tolist()
