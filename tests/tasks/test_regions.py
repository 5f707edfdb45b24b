import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    MOBILENET,
    SMALL_DECODER,
    dice,
    open_set,
    picture,
    read_mask,
    result,
    run,
    save,
    table,
    train,
)
from PIL import Image
from sklearn.metrics import f1_score

import dentseg
from dentseg.data.overlays import class_colour
from dentseg.errors import UserError

SIZE = (150, 70)
NAMES = ["Jaw", "Lesion", "Implant"]
REGIONS = ["task=regions", "data.regions=[Jaw,Lesion*,Implant]"]


def box(left, top, right, bottom):
    mask = np.zeros(SIZE[::-1], bool)
    mask[top:bottom, left:right] = True
    return mask


def boxes(index):
    """A lesion lies inside the jaw, and only case 0 has an implant."""
    shapes = {"Jaw": (10, 30, 140, 64), "Lesion - deep": (20 + 9 * index, 36, 44 + 9 * index, 56)}
    return shapes | ({"Implant": (60, 4, 80, 24)} if index == 0 else {})


def truth(index):
    shapes = boxes(index).items()
    return np.stack(
        [sum((box(*b) for k, b in shapes if k.startswith(n)), box(0, 0, 0, 0)) for n in NAMES]
    )


def write_images(root, count, first_seed=0):
    for index in range(count):
        jaw, lesion, implant = truth(index)
        image = picture(first_seed + index)[0] // 4 + 70 * jaw + 110 * lesion + 180 * implant
        save(root / f"images/{index}.png", image.astype(np.uint8))
    return root


def write_labelme(root, count=10, first_seed=0):
    (write_images(root, count, first_seed) / "annotations").mkdir()
    for index in range(count):
        shapes = [
            {"label": label, "shape_type": "rectangle", "points": [[x0, y0], [x1 - 1, y1 - 1]]}
            for label, (x0, y0, x1, y1) in boxes(index).items()
        ]
        shapes.append({"label": "landmark", "shape_type": "point", "points": [[3, 3]]})
        file = {"imageWidth": SIZE[0], "imageHeight": SIZE[1], "shapes": shapes}
        (root / f"annotations/{index}.json").write_text(json.dumps(file))
        save(root / f"masks/{index}.png", picture(index)[1])  # the teeth, which are not asked for
    return root


def masks_of(root, *regions, **settings):
    data = open_set(root, "regions", regions=list(regions), **settings).require_valid()
    return list(data.label_set.names), [data.mask(case).read() for case in data.cases]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = write_labelme(tmp_path_factory.mktemp("regions") / "data")
    # A published encoder, so that the export and int8 tests cover hardswish and its other layers.
    settings = [*REGIONS, *MOBILENET, SMALL_DECODER, "epochs=12", "lr=1e-2", "schedule=one-cycle"]
    atlas, unet = train(root, root.parent / "runs", "-m", *settings, "method=atlas,unet")
    return root, atlas, unet


def test_annotations_give_overlapping_classes_in_the_order_asked_for(tmp_path):
    names, masks = masks_of(write_labelme(tmp_path, 2), "Jaw", "lesion*", "metal=impl*")
    assert names == ["Jaw", "lesion", "metal"]
    assert np.array_equal(masks, [truth(0), truth(1)])
    with pytest.raises(UserError, match=r"is Leison.*Implant, Jaw, Lesion - deep, landmark"):
        masks_of(tmp_path, "Jaw", "Jaw=Leison*")


def test_a_folder_a_class(tmp_path):
    write_images(tmp_path, 2)
    for index in range(2):
        for name, mask in zip(NAMES, truth(index), strict=True):
            save(tmp_path / f"masks/{name}/{index}.png", mask)
    assert np.array_equal(masks_of(tmp_path, *NAMES)[1], [truth(0), truth(1)])
    assert masks_of(tmp_path)[0] == sorted(NAMES)
    with pytest.raises(UserError, match="labels are: Implant, Jaw, Lesion"):
        masks_of(tmp_path, "Jaw", "Leison")
    save(tmp_path / "masks/Lesion/0.png", ~truth(0)[1])
    assert "black on white" in open_set(tmp_path, "regions").errors[0]
    (tmp_path / "masks/Implant/1.png").unlink()
    assert "has no mask in Implant/" in open_set(tmp_path, "regions").errors[0]


COLOURS = np.uint8([[0, 0, 0], [200, 0, 0], [0, 90, 255], [7, 7, 7]])


def paletted(values):
    image = Image.fromarray(values).convert("P")
    image.putpalette(COLOURS.ravel().tolist())
    return image


LABELMAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\nJaw:200,0,0::\nLesion:0,90,255::\n"
BY_NUMBER = ["Jaw=1", "Jaw=2", "Lesion=2", "Implant=3"]
BY_NAME = ["Jaw", "Jaw=Lesion", "Lesion", "Implant"]


@pytest.mark.parametrize(
    ("paint", "legend", "regions"),
    [
        (np.uint8, {}, BY_NUMBER),
        (np.uint16, {}, BY_NUMBER),
        (paletted, {}, BY_NUMBER),
        (COLOURS.__getitem__, {}, ["Jaw=#C80000", "Jaw=#005aff", "Lesion=#005aff", "Implant=7"]),
        (np.uint8, {"dataset.json": {"labels": {"Jaw": [1, 2], "Lesion": 2, "Implant": 3}}}, NAMES),
        (
            np.uint8,
            {"dataset.json": {"labels": {"0": "bg", "1": "Jaw", "2": "Lesion", "3": "Implant"}}},
            BY_NAME,
        ),
        (np.uint8, {"_classes.csv": "Pixel Value; Class\n1; Jaw\n2; Lesion\n3; Implant"}, BY_NAME),
        (COLOURS.__getitem__, {"labelmap.txt": LABELMAP + "Implant:7,7,7::"}, BY_NAME),
        (paletted, {"labelmap.txt": LABELMAP + "Implant:7,7,7::"}, BY_NAME),
        (
            np.uint8,
            {"obj_class_to_machine_color.json": {n: [i] * 3 for i, n in enumerate(NAMES, 1)}},
            BY_NAME,
        ),
    ],
)
def test_picture_masks_by_value_colour_or_name(tmp_path, paint, legend, regions):
    write_images(tmp_path, 2)
    for index in range(2):
        values = (truth(index) * np.uint8([1, 2, 3])[:, None, None]).max(0)
        save(tmp_path / f"masks/{index}.png", paint(values))
    for name, content in legend.items():
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    names, masks = masks_of(tmp_path, *regions)
    assert names == NAMES
    assert np.array_equal(masks, [truth(0), truth(1)])


def test_colours_hold_where_each_file_orders_its_palette_otherwise(tmp_path):
    write_images(tmp_path, 2)
    for index, order in enumerate(([0, 1, 2, 3], [0, 2, 1, 3])):
        values = (truth(index) * np.uint8([1, 2, 3])[:, None, None]).max(0)
        save(tmp_path / f"masks/{index}.png", paletted(values).remap_palette(order))
    assert np.array_equal(masks_of(tmp_path, "x=#005aff")[1], [truth(0)[1:2], truth(1)[1:2]])
    assert masks_of(tmp_path)[0] == ["#005aff", "#070707", "#c80000"]


def test_a_test_set_may_spell_the_classes_in_another_case(tmp_path, refused):
    for root, first, spell in (("a", 0, str), ("b", 20, str.lower)):
        write_images(tmp_path / root, 5, first)
        for index in range(5):
            save(tmp_path / root / f"masks/{spell('Jaw')}/{index}.png", truth(index)[0])
    (fold,) = train("a", "runs", "task=regions", "method=atlas")
    assert "models' classes are Jaw" in refused("evaluate", "test.root=b", "test.regions=[x=jaw]")
    run("evaluate", "test.root=b", "radiographs=false")
    assert result(next(fold.glob("tests/*")))["metrics"]["dice_Jaw"] > 0.95


def test_a_jpeg_among_masks_of_values_is_refused(tmp_path):
    write_images(tmp_path, 2)
    save(tmp_path / "masks/0.png", truth(0)[0])
    save(tmp_path / "masks/1.jpg", truth(1)[0])
    with pytest.raises(UserError, match=r"1\.jpg is a JPEG"):
        masks_of(tmp_path, "Jaw=255")


def test_other_names_or_another_order_are_another_benchmark(tmp_path):
    root = write_labelme(tmp_path / "data", 5)
    for regions in ("[Jaw,Implant]", "[Implant,Jaw]", "[Bone=Jaw,Implant]", "[Jaw*,Implant]"):
        train(root, "runs", "task=regions", "method=atlas", f"data.regions={regions}")
    assert len(list(Path("runs").iterdir())) == 3


def test_a_class_name_is_only_text(tmp_path, refused):
    root = write_labelme(tmp_path / "data", 5)
    settings = ["task=regions", "method=atlas", "data.regions=[../../<b>=Jaw,é $x$=Les*]"]
    (fold,) = train(root, "runs", *settings)
    run("evaluate", "metric=dice_é $x$")
    assert sorted(path.name for path in (fold / "masks").iterdir()) == ["-..-b-", "é $x$"]
    assert "<b>" not in Path("runs/report/report.html").read_text()
    assert "other names: macro" in refused(
        "train", f"data.root={root}", "task=regions", "data.regions=[macro=Jaw]"
    )


def test_the_scores_are_scikit_learns_on_the_stored_masks(trained):
    _, _, unet = trained
    cases, metrics = table(unet / "cases.csv"), result(unet)["metrics"]
    found = [
        [read_mask(unet / f"masks/{name}/{case}.png") for name in NAMES] for case in cases.case
    ]
    true = [truth(int(case)) for case in cases.case]
    pixels = [np.moveaxis(masks, 1, -1).reshape(-1, 3) for masks in (true, found)]
    each = f1_score(*pixels, average=None, zero_division=np.nan)
    assert np.isnan(each[2])  # no implant is true or predicted, so it must not count
    assert "dice_Implant" not in metrics
    assert [metrics["dice_Jaw"], metrics["dice_Lesion"]] == pytest.approx(each[:2])
    assert metrics["dice_macro"] == pytest.approx(each[:2].mean())
    assert min(each[:2]) > 0.8


def test_the_report_ranks_the_network_over_the_atlas(trained, tmp_path):
    root, _, unet = trained
    runs = shutil.copytree(root.parent / "runs", tmp_path / "runs")
    other = write_labelme(tmp_path / "other", 3, first_seed=20)
    run("evaluate", f"test.root={other}", "test.exclude=[0]")
    assert table(runs / "report/summary.csv").name.tolist() == [result(unet)["name"], "atlas"]
    assert table(runs / "report/tables/per-class.csv").Class.tolist() == NAMES * 2
    assert table(runs / "report/tables/other-data-1.csv")["Macro Dice there"][0] > 0.7
    assert (runs / "report/figures/gallery.png").exists()


@pytest.mark.parametrize("polygons", ["coco", "labelme"])
def test_predictions_have_a_colour_a_class_and_can_be_fed_back(trained, tmp_path, polygons):
    _, _, unet = trained
    write_images(tmp_path / "new", 2)
    run("predict", f"model={unet}", "input=new/images", "output=new", f"polygons={polygons}")
    written = np.array([[read_mask(f"new/masks/{n}/{i}.png") for n in NAMES[:2]] for i in range(2)])
    _, read = masks_of(tmp_path / "new", *NAMES[:2], accept_predictions=True)
    assert dice(np.array(read), written) > 0.97
    overlay = np.asarray(Image.open("new/overlays/1.jpg")).astype(int)
    legend = overlay[-14:].reshape(-1, 3)
    assert all(np.abs(legend - class_colour(i)).sum(1).min() < 30 for i in range(3))


def test_a_bundle_knows_its_classes(trained):
    root, _, unet = trained
    run("export", f"model={unet}", "output=bundle", "int8=true")
    bundle, image = dentseg.load("bundle"), root / "images/3.png"
    assert list(bundle.labels.names) == NAMES
    assert dice(bundle.predict(image).mask, dentseg.load(unet).predict(image).mask) > 0.98
    assert "| Dice of Lesion |" in Path("bundle/MODEL_CARD.md").read_text()


def test_check_counts_each_class(trained, capsys):
    run("check", f"data.root={trained[0]}", *REGIONS)
    shown = capsys.readouterr().out
    assert "Jaw (10), Lesion (10), Implant (1)" in shown
    assert "“Implant” occurs in 1 of 5 folds" in shown


def test_akudentals_largest_class_is_its_label(real_data):
    data = open_set(real_data / "akudental", "regions", regions=["Filling*", "Bridge*", "Implant*"])
    words = {"none": None, "filling-or-crown": "Filling", "bridge": "Bridge", "implant": "Implant"}
    for case in data.require_valid().cases:
        classes = data.masks[case.name].classes
        assert words[case.label] in classes if classes else case.label == "none"
