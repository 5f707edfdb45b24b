"""task=numbering through the commands."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import dice, modules_loaded_by, open_set, result, run, save, table, train, write_dicom
from numbered import SIZE, mouth_picture, write_labelme, write_numbered
from PIL import Image

import dentseg
from dentseg.data.formats.instance_file import read_instances
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import MIRRORS, TO_UNIVERSAL, swapped
from dentseg.errors import UserError

TASK = ["task=numbering", "folds=2", "device=cpu"]
NETWORK = ["encoder.name=small", "encoder.timm=test_efficientnet", "encoder.pretrained=false"]
NETWORK += ["width=192", "height=96", "decoder.channels=[32,32,24,24]", "batch_size=2"]


@pytest.fixture(scope="module")
def mouths(tmp_path_factory, own_cache):
    return write_numbered(tmp_path_factory.mktemp("data") / "mouths", 12)


@pytest.fixture(scope="module")
def network(mouths, tmp_path_factory):
    """One fold that has learnt enough to number most teeth."""
    runs = tmp_path_factory.mktemp("numbering")
    return train(mouths, runs, *TASK, *NETWORK, "epochs=60", "refine.zoom=false")[0]


@pytest.fixture(scope="module")
def floor(mouths, tmp_path_factory):
    return train(mouths, tmp_path_factory.mktemp("floor"), "-m", *TASK, "method=atlas", "fold=0,1")


def chart(folder="out"):
    return pd.read_csv(Path(folder, "chart.csv"), dtype={"case": str, "tooth": str})


def predict(model, source, *settings, output="out"):
    run("predict", f"model={model}", f"input={source}", f"output={output}", *settings)


def test_the_network_beats_the_floor_and_predicts_its_record(network, floor, mouths, capsys):
    assert result(network)["metrics"]["numbered_f1"] > result(floor[0])["metrics"]["numbered_f1"]
    predict(network, mouths / "images")
    assert "patient's right is taken to be on the image's left" in capsys.readouterr().out
    model, rows = dentseg.load(network), chart()
    for case in table(network / "cases.csv").case:
        numbers = np.asarray(Image.open(f"out/numbers/{case}.png"))
        assert np.array_equal(numbers, read_instances(network / "masks", case, Mouth).numbers())
        found = model.predict(mouths / f"images/{case}.png")
        assert np.array_equal(numbers, found.numbers)
        present = rows[(rows.case == case) & (rows.status == "present")]
        assert present.tooth.astype(int).tolist() == np.unique(numbers)[1:].tolist()
        assert present.area.tolist() == [tooth.area for tooth in found.teeth]
        assert len(found.chart()) == (rows.case == case).sum()
        assert Image.open(f"out/overlays/{case}.jpg").size == SIZE
        assert Path(f"out/charts/{case}.png").exists()


def test_a_bundle_numbers_alike_without_torch(network, mouths):
    run("export", f"model={network}", "output=bundle")
    assert "patient's right" in Path("bundle/MODEL_CARD.md").read_text()
    image = mouths / "images/0.png"
    loaded = modules_loaded_by("predict", "model=bundle", f"input={image}", "output=out")
    assert not loaded & {"torch", "hydra", "pandas", "matplotlib", "pydantic"}
    numbers = np.asarray(Image.open("out/numbers/0.png"))
    assert np.mean(numbers == dentseg.load(network).predict(image).numbers) > 0.999


def test_a_mirrored_dicom_keeps_its_true_numbers(network, tmp_path):
    stored, model = mouth_picture(40)[0] * 16.0, dentseg.load(network)
    usual = model.predict(write_dicom(tmp_path / "usual.dcm", stored))
    path = write_dicom(tmp_path / "turned.dcm", stored[::-1, ::-1], PatientOrientation=["R", "H"])
    turned = model.predict(path)
    assert len(usual.teeth) > 10
    assert np.array_equal(turned.numbers, usual.numbers[::-1, ::-1])
    assert turned.chart() == usual.chart()
    with pytest.raises(UserError, match="Did you mean fdi"):
        usual.mouth.numbers("FDI")
    assert np.mean(model.predict(path, mirror=True).numbers == turned.numbers) > 0.99
    row = next(row for row in usual.chart() if row["status"] == "present")
    assert (row["unit"], row["area"]) == ("mm", round(usual.teeth[0].area * 0.1 * 0.2, 1))


@pytest.mark.parametrize(("polygons", "notation"), [("coco", "fdi"), ("labelme", "universal")])
def test_polygons_are_simple_and_feed_back(polygons, notation, floor, mouths, tmp_path):
    shutil.copytree(mouths / "images", "out/images")
    predict(floor[0], "out/images", f"polygons={polygons}", f"notation={notation}")
    found = dentseg.load(floor[0]).predict("out/images/0.png")
    if polygons == "coco":
        file = json.loads(Path("out/annotations/coco.json").read_text())
        names = {category["id"]: category["name"] for category in file["categories"]}
        shapes = [shape for shape in file["annotations"] if shape["image_id"] == 1]
        assert [names[shape["category_id"]] for shape in shapes] == [t.label for t in found.teeth]
        assert all(0 < s["score"] <= 1 and len(s["segmentation"][0]) < 60 for s in shapes)
    else:
        shapes = json.loads(Path("out/annotations/0.json").read_text())["shapes"]
        assert [shape["label"] for shape in shapes] == [TO_UNIVERSAL[t.label] for t in found.teeth]
        assert set(chart().tooth) == {str(number) for number in range(1, 33)}
    data = open_set(tmp_path / "out", "numbering", notation=notation, accept_predictions=True)
    ious = data.require_valid().mouths["0"].ious(found.mouth).diagonal()
    assert len(ious) == len(found.teeth)
    assert ious.mean() > 0.86
    save(Path("out/numbers/1.png"), found.numbers // 2)
    (error,) = open_set(
        tmp_path / "out", "numbering", notation=notation, accept_predictions=True
    ).errors
    assert "numbers/1.png was edited" in error


def test_a_renumbered_picture_is_an_edit_and_an_untouched_one_is_no_truth(floor, mouths, tmp_path):
    predict(floor[0], mouths / "images")
    shutil.copytree(mouths / "images", "data/images")
    shutil.copytree("out/numbers", "data/masks")
    for case in "01":
        numbers = np.array(Image.open(f"data/masks/{case}.png"))
        numbers[numbers == 13] = 53
        save(tmp_path / f"data/masks/{case}.png", numbers)
    assert list(open_set(tmp_path / "data", "numbering").mouths) == ["0", "1"]


def test_another_tools_coco_file_scores_as_the_tool_does(floor, mouths, refused, capsys):
    predict(floor[0], mouths / "images", "polygons=coco")
    path = Path("out/annotations/coco.json")
    external = [*TASK, "method=external", f"method.masks={path}"]
    (fold,) = train(mouths, "runs", *external)
    ours, theirs = (result(one)["metrics"] for one in (floor[0], fold))
    assert theirs["tooth_dice"] == pytest.approx(ours["tooth_dice"], abs=0.03)

    file = json.loads(path.read_text())
    for category in file["categories"][:52]:
        category["name"] = swapped(category["name"], [3, 4])
    path.write_text(json.dumps(file))
    as_it_is = result(train(mouths, "a", *external)[0])["metrics"]
    assert "method.swap_quadrants=[3,4]" in capsys.readouterr().out
    assert as_it_is["detection_f1"] == theirs["detection_f1"]
    assert as_it_is["numbered_f1"] < theirs["numbered_f1"]
    assert (
        result(train(mouths, "b", *external, "method.swap_quadrants=[3,4]")[0])["metrics"] == theirs
    )
    external.append("method.swap_quadrants=[3,4]")
    file["annotations"] += [a | {"score": 0.05, "category_id": 1} for a in file["annotations"]]
    path.write_text(json.dumps(file))
    assert "method.min_score" in refused("train", f"data.root={mouths}", *external)
    cut = result(train(mouths, "c", *external, "method.min_score=0.06")[0])["metrics"]
    assert cut["numbered_f1"] == theirs["numbered_f1"]
    assert cut["mask_ap"] >= theirs["mask_ap"]
    path.write_text(json.dumps(file["annotations"]))
    assert "bare list" in refused("train", f"data.root={mouths}", *external)


def test_the_report_and_another_clinic(floor, mouths, tmp_path):
    shutil.copytree(floor[0].parents[3], "runs")
    train(
        mouths,
        "runs",
        "-m",
        *TASK,
        "method=external",
        f"method.masks={mouths}/annotations",
        "fold=0,1",
    )
    other = write_numbered(tmp_path / "other", 2, lambda n: MIRRORS[n], first_seed=70)
    run("evaluate", f"test.root={other}", "test.swap_quadrants=[1,2,3,4]", "notation=universal")
    summary = table(Path("runs/report/summary.csv")).set_index("name")
    perfect = ["numbered_f1", "panoptic_quality", "tooth_dice", "mask_ap", "recall_on_filling"]
    assert summary.loc["external", perfect].tolist() == pytest.approx([1] * 5)
    assert 0 < summary.numbered_f1["atlas"] < 0.8
    page = Path("runs/report/report.html").read_text()
    assert all(
        text in page for text in ("tooth-chart", "Other side", "Teeth with it", "Test on other")
    )
    assert "pixels at full resolution" not in page


def test_an_ensemble_of_floors_and_the_worst_mouths(floor, mouths):
    both = dentseg.load(floor[0].parents[1]).predict(mouths / "images/0.png", mirror=True)
    assert dice(both.mask, dentseg.load(floor[0]).predict(mouths / "images/0.png").mask) > 0.7
    run("evaluate", f"runs={floor[0].parents[3]}", "output=report")
    cases = pd.concat([table(fold / "cases.csv") for fold in floor])
    worst = table(Path("report/tables/worst-cases.csv"))
    assert worst.Missed[0] + worst.Wrong[0] == (cases.fp + cases.fn).max()
    kinds = table(Path("report/tables/confusion-kinds.csv")).iloc[0, 2:7]
    assert kinds.sum() == len(" ".join(cases.confused.dropna()).split())


@pytest.mark.parametrize("method", ["instance-unet", "unet"])
def test_no_scored_truth_is_seen_and_a_class_only_there_is_never_given(method, mouths, capsys):
    settings = [*TASK, *NETWORK, f"method={method}", "epochs=2", "validation=0.2"]
    root = shutil.copytree(mouths, Path("data"))
    (root / "labels.csv").write_text(
        "\n".join(["image,fold", *(f"{i},{int(i > 1)}" for i in range(12))])
    )
    shapes = mouth_picture(0)[1]
    write_labelme(root / "annotations/0.json", [*shapes, ("caries", shapes[0][1])])
    (first,) = train(root, "a", *settings)
    assert "No training case has caries" in capsys.readouterr().out
    assert "caries" in result(first)["choices"]["never_predicted"]
    assert result(first)["metrics"]["recall_on_caries"] == 0
    write_labelme(root / "annotations/1.json", [])
    (second,) = train(root, "b", *settings)
    weights = [(fold / "model/weights.safetensors").read_bytes() for fold in (first, second)]
    assert weights[0] == weights[1]
    assert table(second / "cases.csv").teeth[1] == 0
    assert "val_dice" in table(first / "history.csv")


def test_what_does_not_fit_numbering_is_refused(mouths, refused):
    command = ["train", f"data.root={mouths}", *TASK]
    assert "'~views.upside_down'" in refused(*command, *NETWORK, "recipe=paper")
    assert "kmeans is not one" in refused(*command, "method=kmeans")
    assert "is not one" in refused("train", "method=instance-unet")
    image = mouths / "images/0.png"
    assert "no effect" in refused(
        "predict", "model=otsu", f"input={image}", "output=o", "notation=universal"
    )
