"""Reading numbered teeth, and refusing the wrong side."""

import json
import shutil

import numpy as np
import pytest
from helpers import open_set, picture, run, save, write_dicom
from numbered import SIZE, flipped_across, mouth_picture, write_labelme, write_numbered

from dentseg.data.formats.images import read_picture
from dentseg.data.targets import Instance
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import MIRRORS, TO_UNIVERSAL, swapped
from dentseg.data.teeth.sites import findings_by_tooth
from dentseg.errors import UserError


def opened(root, **settings):
    return open_set(root, "numbering", **settings)


def teeth_of(data):
    assert not data.errors
    return {name: mouth.numbers().tobytes() for name, mouth in data.mouths.items()}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return opened(write_numbered(tmp_path_factory.mktemp("clean")))


def test_universal_is_the_adas_table():
    table = {"18": "1", "11": "8", "21": "9", "28": "16", "38": "17", "36": "19", "31": "24"}
    table |= {"41": "25", "46": "30", "48": "32", "55": "A", "51": "E", "61": "F", "65": "J"}
    table |= {"75": "K", "71": "O", "81": "P", "85": "T"}
    assert {number: TO_UNIVERSAL[number] for number in table} == table
    assert [MIRRORS[n] for n in ("11", "36", "55", "84")] == ["21", "46", "65", "74"]


@pytest.mark.parametrize(
    ("rename", "settings"),
    [
        (lambda n: f"{n} - 1st Molar", {}),
        (lambda n: f"Tooth_{n}", {}),
        (lambda n: f"T{n}", {}),
        (lambda n: f"{n[0]}.{n[1]}", {}),
        (lambda n: f"Zahn {n}", {"teeth_labels": ["zahn*"]}),
        (lambda n: TO_UNIVERSAL[n].lower(), {"notation": "universal"}),
        (lambda n: f"#{TO_UNIVERSAL[n]}", {"notation": "universal"}),
        (lambda n: swapped(n, [3, 4]), {"swap_quadrants": [4, 3]}),
    ],
)
def test_labels_as_people_write_them(rename, settings, clean, tmp_path):
    data = opened(write_numbered(tmp_path, rename=rename), **settings)
    assert teeth_of(data) == teeth_of(clean)
    assert data.label_set.names[52:] == ("filling",)


@pytest.mark.parametrize("notation", ["fdi", "universal"])
def test_masks_with_a_value_a_tooth(notation, clean, tmp_path):
    for case in clean.cases:
        save(tmp_path / f"images/{case.name}.png", clean.image(case).read())
        save(tmp_path / f"masks/{case.name}.png", clean.mouths[case.name].numbers(notation))
    assert teeth_of(opened(tmp_path, notation=notation)) == teeth_of(clean)


def test_tufts_polygons_are_chosen_over_its_masks(tmp_path, refused):
    records = []
    for index in range(4):
        image, shapes = mouth_picture(index, child=True)
        save(tmp_path / f"Radiographs/{index}.JPG", image)
        for folder in ("teeth_mask", "maxillomandibular"):
            save(tmp_path / f"Segmentation/{folder}/{index}.jpg", picture(index, SIZE)[1])
        teeth = [
            {"title": TO_UNIVERSAL[n], "polygons": [p.tolist()]} for n, p in shapes if n.isdigit()
        ]
        records.append({"External ID": f"{index}.JPG", "Label": {"objects": teeth}})
    (tmp_path / "Segmentation/teeth_polygon.json").write_text(json.dumps(records))
    assert "data.notation=universal" in refused("check", "task=numbering", f"data.root={tmp_path}")
    mouth = opened(tmp_path, notation="universal").require_valid().mouths["3"]
    assert [tooth.label for tooth in mouth.items] == [n for n, _ in shapes if n.isdigit()]


@pytest.mark.parametrize("pairs", [[3, 4], [1, 2], [1, 2, 3, 4], [1, 4, 2, 3], [1, 3, 2, 4]])
def test_swapped_quadrants_are_refused_with_the_remedy(pairs, clean, tmp_path, refused):
    write_numbered(tmp_path, rename=lambda number: swapped(number, pairs))
    message = refused("train", "task=numbering", "method=atlas", "folds=2", f"data.root={tmp_path}")
    assert f"data.swap_quadrants={str(pairs).replace(' ', '')}" in message
    assert teeth_of(opened(tmp_path, swap_quadrants=pairs)) == teeth_of(clean)


def test_a_needless_or_malformed_swap_is_refused(tmp_path, refused):
    (error,) = opened(write_numbered(tmp_path), swap_quadrants=[3, 4]).errors
    assert "data.swap_quadrants=[]" in error
    for pairs in ("[3]", "[3,3]", "[7,8]"):
        assert "pairs" in refused("check", "task=numbering", f"data.swap_quadrants={pairs}")
    assert "no effect" in refused("check", "data.swap_quadrants=[3,4]")


def test_universal_is_caught_where_every_label_is_also_fdi(tmp_path):
    for index in range(4):
        image, shapes = mouth_picture(index)
        named = [(TO_UNIVERSAL[n], points) for n, points in shapes if n.isdigit()]
        save(tmp_path / f"images/{index}.png", image)
        write_labelme(tmp_path / f"annotations/{index}.json", [s for s in named if s[0] in MIRRORS])
    (error,) = opened(tmp_path).errors
    assert error.endswith("with data.notation=universal.")


def test_fdi_is_not_read_as_universal(tmp_path):
    with pytest.raises(UserError, match=r"data\.notation=fdi"):
        opened(write_numbered(tmp_path), notation="universal")


def test_a_mirrored_case_is_named_unless_its_dicom_says_so(tmp_path):
    root, (image, shapes) = write_numbered(tmp_path), mouth_picture(9)
    save(root / "images/odd.png", image[:, ::-1])
    write_labelme(root / "annotations/odd.json", flipped_across(shapes))
    (error,) = opened(root).errors
    assert "right is on the image's right in these cases: odd." in error
    assert not opened(root, exclude=["odd"]).errors

    (root / "images/odd.png").unlink()
    write_dicom(root / "images/odd.dcm", image[:, ::-1] * 16.0, PatientOrientation=["R", "F"])
    data = opened(root).require_valid()
    training = data.reader.training_set(data, data.cases[-1:])
    assert np.abs(training.images[0].read() - image.astype(int)).max() <= 1
    centres = {label: points.mean(0) for label, points in shapes}
    assert all(abs(t.centre[0] - centres[t.label][0]) < 3 for t in training.targets[0].teeth)


@pytest.mark.parametrize(
    ("tags", "axes"),
    [
        ({}, ()),
        ({"PatientOrientation": ["L", "F"]}, ()),
        ({"PatientOrientation": ["RP", "H"]}, (0, 1)),
        ({"PatientOrientation": "", "ImageOrientationPatient": [-1, 0, 0, 0, 0, -1]}, (1,)),
        ({"PatientOrientation": ["A", "F"], "ImageOrientationPatient": [-1, 0, 0, 0, 0, -1]}, (1,)),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0, 1]}, (0,)),
    ],
)
def test_dicoms_orientation(tags, axes, tmp_path):
    assert read_picture(write_dicom(tmp_path / "a.dcm", np.eye(8), **tags)).flipped == axes


def test_repeats_overlaps_groups_and_a_toothless_case(tmp_path, capsys):
    root, (_, shapes) = write_numbered(tmp_path), mouth_picture(0)
    number, outline = shapes[-1]
    write_labelme(root / "annotations/0.json", [*shapes, (number, outline + 3)])
    write_labelme(root / "annotations/1.json", [])
    run("check", "task=numbering", f"data.root={root}", "folds=2")
    shown = capsys.readouterr().out
    assert f"1 images repeat a tooth's number: 0 ({number})" in shown
    assert "1, named 1" in shown
    mouth = opened(root).mouths["0"]
    assert mouth.teeth[-1].shared_pixels(mouth.teeth[-2]) > 50

    file = json.loads((root / "annotations/0.json").read_text())
    for shape in file["shapes"][-2:]:
        shape["group_id"] = 0
    (root / "annotations/0.json").write_text(json.dumps(file))
    joined = opened(root).mouths["0"]
    assert len(joined.teeth) == len(mouth.teeth) - 1
    assert np.array_equal(joined.mask(number), mouth.mask(number))


@pytest.mark.parametrize(
    "rename",
    [
        lambda n: swapped(n, [1, 3]),
        lambda n: swapped(n, [2, 3]),
        lambda n: n.replace("4", "3", n[0] == "4"),
    ],
)
def test_one_case_with_wrong_quadrants_is_refused(rename, tmp_path):
    root, (_, shapes) = write_numbered(tmp_path), mouth_picture(0)
    write_labelme(root / "annotations/0.json", [(rename(n), p) for n, p in shapes if n.isdigit()])
    (error,) = opened(root).errors
    assert "in these cases: 0." in error


def test_one_tooth_of_the_other_side_is_a_note(tmp_path):
    root, (_, shapes) = write_numbered(tmp_path), mouth_picture(0)
    write_labelme(root / "annotations/0.json", [*shapes[:-1], ("48", shapes[-1][1])])
    notes = opened(root).require_valid().notes
    assert "These teeth seem to have the other side's number: 0 (48)." in notes


def test_findings_are_every_other_label_unless_chosen(tmp_path):
    root, (_, shapes) = write_numbered(tmp_path), mouth_picture(0)
    others = [(name, shapes[0][1]) for name in ("Implant 36", "implant4.7", "Caries - Caries")]
    write_labelme(root / "annotations/0.json", shapes + others)
    assert opened(root).label_set.names[52:] == ("Caries", "Implant", "filling")
    assert opened(root, regions=["metal=fill*", "metal=impl*"]).label_set.names[52:] == ("metal",)
    assert opened(root, regions=[]).label_set.names[52:] == ()


@pytest.mark.parametrize(
    ("label", "words"),
    [("19", "not FDI numbers: 19"), ("tooth", "tooth"), ("13 impacted", "not clear")],
)
def test_a_tooth_without_a_true_number_is_not_taught_as_background(label, words, tmp_path):
    root, (_, shapes) = write_numbered(tmp_path), mouth_picture(0)
    write_labelme(root / "annotations/0.json", [*shapes, (label, shapes[0][1])])
    with pytest.raises(UserError, match=words):
        opened(root)


def test_a_set_without_numbers(small_set, tmp_path, refused):
    message = refused("train", "task=numbering", f"data.root={small_set}")
    assert "no tooth numbers" in message
    assert "task=teeth" in message
    root = shutil.copytree(small_set, tmp_path / "ones")
    for index in range(10):
        save(root / f"masks/{index}.png", picture(index, (150 + index % 3, 70))[1].astype(np.uint8))
    assert "task=teeth" in refused("check", "task=numbering", f"data.root={root}")


def test_akudental_as_published_is_refused(real_data):
    (error,) = opened(real_data / "akudental").errors
    assert error.endswith("with data.swap_quadrants=[3,4].")
    assert not opened(real_data / "akudental", swap_quadrants=[3, 4]).errors


def block(label, left, top, width, height):
    return Instance(label, (left, top, width, height), np.ones((height, width), bool))


def test_findings_lie_on_teeth_and_on_the_sites_of_missing_ones():
    # 47 and 44 stand, 46 and 45 are gone; 16 is a root, drawn without its crown.
    teeth = [
        block("47", 20, 110, 28, 42),
        block("44", 101, 110, 17, 48),
        block("16", 52, 30, 28, 40),
    ]
    findings = [
        block("implant", 60, 120, 10, 35),
        block("bridge", 20, 95, 98, 15),
        block("crown", 50, 70, 32, 16),
        block("filling", 44, 112, 5, 5),
    ]
    assert findings_by_tooth(Mouth((400, 200), teeth + findings)) == {
        "47": ["bridge", "filling"],
        "46": ["bridge", "implant"],
        "45": ["bridge"],
        "44": ["bridge"],
        "16": ["crown"],
    }
    bitten = Mouth((400, 200), [*teeth, block("15", 82, 45, 20, 50), findings[1]])
    assert sorted(findings_by_tooth(bitten)) == ["44", "45", "46", "47"]
    assert findings_by_tooth(Mouth((400, 200), findings[:1])) == {None: ["implant"]}
