import json
import os
import re
import shutil
import subprocess
import sys
from importlib import metadata

import numpy as np
import pytest
import skops.io
from helpers import (
    DECODERS,
    ENCODERS,
    MOBILENET,
    REPOSITORY,
    SMALL_NETWORK,
    dice,
    modules_loaded_by,
    open_set,
    picture,
    read_mask,
    run,
    save,
    table,
    train,
    write_dicom,
)
from packaging.requirements import Requirement

import dentseg
from dentseg.cli.main import main
from dentseg.data.cases import Case, MaskFile
from dentseg.data.targets import TEETH
from dentseg.errors import UserError
from dentseg.inference.export import quantise
from dentseg.inference.export.samples import check_images
from dentseg.methods import Segmentation
from dentseg.methods.bundled import Bundled
from dentseg.tasks.teeth import Teeth
from dentseg.writers import PredictedCase
from dentseg.writers.folder import OutputFolder
from dentseg.writers.labelme import LabelMeWriter

IMAGE, _ = picture(40)


@pytest.fixture(scope="module")
def bundle(unet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "bundle"
    run("export", f"model={unet / 'seed-0/fold-0'}", f"output={folder}")
    return folder


def test_a_bundle_agrees_with_pytorch_and_needs_none(bundle, unet, small_set, tmp_path):
    modules = modules_loaded_by(
        "predict", f"model={bundle}", f"input={small_set / 'images'}", "output=out"
    )
    assert (
        not {"torch", "pytorch_lightning", "hydra", "huggingface_hub", "scipy", "pandas"} & modules
    )
    recorded = list(unet.glob("seed-0/fold-0/masks/*.png"))
    ours, theirs = (
        [read_mask(p) for p in paths]
        for paths in (recorded, (tmp_path / "out/masks" / p.name for p in recorded))
    )
    assert dice(np.hstack(ours), np.hstack(theirs)) >= 0.999
    assert len(list(tmp_path.glob("out/overlays/*.jpg"))) == 10


@pytest.mark.parametrize("kind", ["network", "clustering", "features"])
def test_a_bundle_runs_on_its_requirements_alone(bundle, small_set, tmp_path, kind):
    """The interpreter sees the packages of requirements.txt, and what they require."""
    if kind != "network":
        method = ["method=gmm"] if kind == "clustering" else ["task=restorations", "method=svm"]
        run("export", f"model={train(small_set, 'runs', *method)[0]}", "output=bundle")
        bundle = tmp_path / "bundle"
    lines = (bundle / "requirements.txt").read_text().splitlines()
    listed = [Requirement(line) for line in lines if not line.startswith("#")]
    site, seen = tmp_path / "site", set()
    waiting = [one.name for one in listed if not one.marker or one.marker.evaluate()]
    shutil.copytree(REPOSITORY / "dentseg", site / "dentseg")
    while waiting:
        package = metadata.distribution(waiting.pop())
        for top in {file.parts[0] for file in package.files} - seen - {"..", "__pycache__"}:
            (site / top).symlink_to(package.locate_file(top))
            seen.add(top)
        needs = map(Requirement, package.requires or ())
        waiting += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    assert not {"yaml", "pandas", "filelock", "torch"} & seen
    assert kind != "network" or not {"pydantic", "scipy"} & seen

    shutil.copytree(small_set / "images", tmp_path / "in")
    write_dicom(tmp_path / "in/scan.dcm", IMAGE.astype(int) * 16)
    settings = [f"model={bundle}", "input=in", "output=out", "mirror=true"]
    settings += ["polygons=coco"] * (kind != "features")
    command = [sys.executable, "-S", "-m", "dentseg", "predict", *settings]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert len(table(tmp_path / "out/predictions.csv")) == 11
    assert kind == "features" or read_mask(tmp_path / "out/masks/scan.png").any()


def test_a_bundle_names_no_folder_of_its_makers(bundle):
    for path in bundle.iterdir():
        assert not re.search(rb"site-packages|pytest-of|networks.base\.py", path.read_bytes())


def test_the_card_comes_from_the_records(bundle, unet):
    card, scores = (
        (bundle / "MODEL_CARD.md").read_text(),
        dentseg.records(unet.parents[1]).dice_pooled,
    )
    assert f"| Dice | {scores.mean():.4f} ± {scores.std():.4f} |" in card
    assert all(part in card for part in ("research use only", "clinic, 10 cases", "0.13 M"))


def test_an_export_that_disagrees_fails_and_leaves_nothing(
    small_set, monkeypatch, refused, tmp_path
):
    (fold,) = train(small_set, "runs", *SMALL_NETWORK, "task=restorations", "method=cnn")
    run("export", f"model={fold}", "output=good")
    trained, bundled = (dentseg.load(path).predict(IMAGE).probabilities for path in (fold, "good"))
    assert bundled == pytest.approx(trained, abs=1e-4)
    assert "not empty" in refused("export", f"model={fold}", "output=good")
    monkeypatch.setattr(Bundled, "probabilities", lambda *_: np.array([0.0, 1.0]))
    assert "differs from the trained model" in refused("export", f"model={fold}", "output=bad")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["good", "runs"]


@pytest.mark.parametrize(("gain", "quantised"), [(0, True), (1000, False)])
def test_int8_is_kept_only_if_faster(bundle, unet, tmp_path, monkeypatch, gain, quantised):
    monkeypatch.setattr(quantise, "LEAST_GAIN", gain)
    copy = shutil.copytree(bundle, tmp_path / "copy")
    fold = unet / "seed-0/fold-0"
    (trained,) = dentseg.load(fold, "cpu").members
    note = quantise.quantise_if_faster(trained, copy, check_images(fold, Teeth()))
    assert ("changes pooled Dice" in note) == quantised
    assert (b"QuantizeLinear" in (copy / "model.onnx").read_bytes()) == quantised
    assert dice(*(dentseg.load(path).predict(IMAGE).mask for path in (copy, bundle))) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize(
    "architecture",
    [f"encoder={name} encoder.source={source}" for name in ENCODERS for source in ("timm", "smp")]
    + [f"decoder={name}" for name in DECODERS],
)
def test_every_architecture_exports(small_set, architecture):
    settings = [*architecture.split(), "lr=1e-4", "~views.mirrored", "~views.upside_down"]
    (fold,) = train(small_set, "runs", *MOBILENET, *settings)
    run("export", f"model={fold}", "output=bundle")
    trained, bundled = (dentseg.load(path).predict(IMAGE).probability for path in (fold, "bundle"))
    assert bundled == pytest.approx(trained, abs=2e-3)


def test_ensembles_and_mirroring_average_probabilities(unet):
    folds = [dentseg.load(fold) for fold in sorted(unet.glob("seed-0/fold-*"))]
    each = [fold.predict(IMAGE).probability for fold in folds]
    assert dentseg.load(unet).predict(IMAGE).probability == pytest.approx(np.mean(each, axis=0))
    flipped = folds[0].predict(IMAGE[:, ::-1]).probability[:, ::-1]
    assert folds[0].predict(IMAGE, mirror=True).probability == pytest.approx(
        (each[0] + flipped) / 2
    )


def test_a_classifier_ensemble_exports_and_writes_probabilities(small_set, tmp_path):
    settings = ["-m", "task=restorations", "method=forest", "fold=0,1,all"]
    model = train(small_set, "runs", *settings)[0].parents[1]
    run("export", f"model={model}", "output=bundle")
    assert len(dentseg.load("bundle").members) == 2
    save(tmp_path / "in/=1+1.png", IMAGE)
    run("predict", "model=bundle", "input=in", "output=out")
    (row,) = table(tmp_path / "out/predictions.csv").itertuples()
    assert row.case == "'=1+1"
    assert row.p_bridge == pytest.approx(dentseg.load(model).predict(IMAGE).probabilities["bridge"])


def test_bad_files_are_named_and_equal_stems_are_kept_apart(tmp_path, capsys):
    sizes = {"a.jpg": (90, 41), "a.png": (91, 42), "A.PNG": (92, 43), "sub/a.png": (93, 44)}
    for name, size in sizes.items():
        save(tmp_path / "in" / name, picture(size=size)[0])
    (tmp_path / "in/report.jpg").write_bytes(b"%PDF")
    for _ in range(2):  # the second run must not take the first's output for input
        assert main(["predict", "model=otsu", "input=in", "output=in/out"]) == 1
        assert "4 of 5" in (shown := capsys.readouterr().out)
    assert "report.jpg is not an image" in shown
    masks = [read_mask(path).shape[::-1] for path in tmp_path.glob("in/out/masks/**/*.png")]
    assert sorted(masks) == sorted(sizes.values())


def test_true_masks_inputs_and_corrections_are_never_overwritten(small_set, tmp_path):
    root = shutil.copytree(small_set, tmp_path / "data")
    run("predict", "model=otsu", "input=data/images/0.png", "output=out")
    run("predict", "model=otsu", "input=data/images/1.png", "output=out")
    save(tmp_path / "out/masks/1.png", IMAGE > 99)
    save(tmp_path / "other/0.png", IMAGE)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.png")}
    for source, output in [
        (root / "images", root),
        ("out/masks/0.png", "out"),
        ("other/0.png", "out"),
        ("data/images/1.png", "out"),
    ]:
        assert main(["predict", "model=kmeans", f"input={source}", f"output={output}"]) == 1
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.png")}


@pytest.mark.parametrize("kind", ["coco", "labelme"])
def test_polygons_can_be_fed_back(kind, small_set, tmp_path):
    (fold,) = train(small_set, "runs", "method=atlas")
    for seed in range(2):
        save(tmp_path / f"new/images/{seed}.png", picture(seed, (900, 420))[0])
    run("predict", f"model={fold}", "input=new/images", "output=new", f"polygons={kind}")
    for case in open_set(tmp_path / "new", accept_predictions=True).require_valid().cases:
        assert case.mask.is_annotation
        assert (
            dice(case.mask.read().mask(), read_mask(tmp_path / f"new/masks/{case.name}.png")) > 0.99
        )


@pytest.mark.parametrize(
    ("folder", "name", "polygons"), [("mask", "{}.png", "none"), ("masks", "{}_gt.png", "labelme")]
)
def test_predictions_never_take_the_place_of_true_masks(tmp_path, refused, folder, name, polygons):
    for seed in range(2):
        image, mask = picture(seed)
        save(tmp_path / f"data/images/{seed}.png", image)
        save(tmp_path / "data" / folder / name.format(seed), mask)
    run("predict", "model=otsu", "input=data/images", "output=data", f"polygons={polygons}")
    assert f"hide your own {folder}/" in refused("train", "data.root=data", "method=atlas")


def test_a_tilde_that_names_no_user_is_a_plain_path():
    with pytest.raises(UserError, match="~nobody-here"):
        dentseg.load("~nobody-here")


def test_polygons_keep_holes(tmp_path):
    ring = np.zeros((40, 40), bool)
    ring[5:35, 5:35], ring[12:25, 15:30] = True, False
    predicted = PredictedCase(Case("a", tmp_path / "a.png"), "", ring, Segmentation(ring), TEETH)
    LabelMeWriter().write(predicted, OutputFolder(tmp_path))
    assert dice(MaskFile(tmp_path / "annotations/a.json").read().mask("tooth"), ring) > 0.99


@pytest.mark.parametrize("target", ["planted.Thing", "dentseg.imports.import_object"])
def test_a_model_file_cannot_run_code(tmp_path, monkeypatch, target):
    (tmp_path / "planted.py").write_text("open('ran', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    settings = {"_target_": target, "name": "planted"}
    (tmp_path / "model.json").write_text(
        json.dumps({"format": 1, "task": "teeth", "settings": settings})
    )
    with pytest.raises(UserError, match="not one of dentseg's"):
        dentseg.load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_pipeline_with_a_foreign_object_or_a_newer_format_is_refused(small_set):
    (fold,) = train(small_set, "runs", "task=restorations", "method=svm")
    skops.io.dump(shutil.rmtree, fold / "model/pipeline.skops")
    with pytest.raises(UserError, match="Untrusted"):
        dentseg.load(fold)
    (fold / "model/model.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="Upgrade dentseg"):
        dentseg.load(fold)
