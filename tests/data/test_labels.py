"""Which values, colours and labels are teeth. What cannot be known is asked."""

import json

import cv2
import numpy as np
import pytest
from helpers import open_set, picture, save

from dentseg.data.discovery.tooth_labels import sort_labels
from dentseg.data.formats.picture_masks import read_foreground
from dentseg.errors import UserError

TEETH = picture()[1]
JAW = np.zeros_like(TEETH)
JAW[50:66, 8:142] = True
JAW &= ~TEETH
VALUES = (TEETH + 2 * JAW).astype(np.uint8)
COLOURS = np.uint8([[0, 0, 0], [255, 0, 0], [0, 128, 0]])[VALUES]
NNUNET = {"labels": {"background": 0, "teeth": 1, "mandible": 2}}
LEGENDS = {
    "dataset.json": (VALUES, json.dumps(NNUNET)),
    "masks/_classes.csv": (VALUES, "Pixel Value, Class\n0, background\n1, teeth\n2, mandible"),
    "labelmap.txt": (
        COLOURS,
        "# label:rgb\nbackground:0,0,0::\nteeth:255,0,0::\nmandible:0,128,0::",
    ),
    "obj_class_to_machine_color.json": (COLOURS, '{"teeth": [255, 0, 0], "mandible": [0, 128, 0]}'),
}


def write(root, mask):
    for seed in range(2):
        save(root / f"images/{seed}.png", picture(seed)[0])
        save(root / f"masks/{seed}.png", mask)


def first_mask(root, **settings):
    data = open_set(root, **settings).require_valid()
    return data.mask(data.cases[0]).read()


@pytest.mark.parametrize("name", LEGENDS)
def test_named_classes_give_the_teeth_alone(tmp_path, name):
    mask, legend = LEGENDS[name]
    write(tmp_path, mask)
    (tmp_path / name).write_text(legend)
    assert np.array_equal(first_mask(tmp_path), TEETH)
    assert np.array_equal(first_mask(tmp_path, teeth_labels=["Mandible"]), JAW)


@pytest.mark.parametrize(
    ("mask", "label"),
    [(VALUES, "1"), (COLOURS, "#FF0000"), (np.uint8([0, 1, 255])[VALUES], "1")],
    ids=["values", "colours", "void rim"],
)
def test_classes_that_nothing_names_are_asked_for(tmp_path, mask, label):
    write(tmp_path, mask)
    with pytest.raises(UserError, match=r"data\.teeth_labels"):
        open_set(tmp_path)
    assert np.array_equal(first_mask(tmp_path, teeth_labels=[label]), TEETH)


def test_an_ignore_label_is_refused_by_name(tmp_path):
    write(tmp_path, VALUES)
    (tmp_path / "dataset.json").write_text(json.dumps(NNUNET).replace("mandible", "ignore"))
    with pytest.raises(UserError, match="“ignore”"):
        open_set(tmp_path, teeth_labels=["teeth"])


def test_teeth_labels_are_never_dropped(tmp_path):
    write(tmp_path, TEETH)
    with pytest.raises(UserError, match="Zahn"):
        open_set(tmp_path, teeth_labels=["Zahn"])


@pytest.mark.parametrize(
    "labels",
    [
        ["not_tooth"],
        ["no_tooth", "NoTooth", "-1"],
        ["1 upper right", "2 upper left"],
        ["tooth decay"],
        ["missing molar"],
        ["1", "2", "3", "4"],
        ["0", "1"],
        ["99"],
    ],
)
def test_labels_that_only_might_be_teeth_are_unclear(labels):
    assert sort_labels(labels) == ([], labels)


def test_whole_labels_are_recognised():
    teeth = [
        "Tooth",
        "tooth_11",
        "48",
        "Upper left molar",
        "11 - Central Incisor",
        "T12",
        "Tooth No. 8",
    ]
    assert sort_labels([*teeth, "Implants", "mandible"]) == (teeth, [])


NUMBERED = (TEETH * (1 + np.arange(150) // 8)).astype(np.uint8)
PATCH = np.pad(np.ones((8, 8), bool), [(0, 62), (0, 142)])


@pytest.mark.parametrize(
    ("usual", "odd"),
    [(NUMBERED, NUMBERED + 255 * PATCH), (NUMBERED, 30 * JAW), (TEETH, 2 * JAW)],
    ids=["a void patch", "a toothless jaw", "a class an image"],
)
def test_one_mask_with_another_class_is_asked_about(tmp_path, usual, odd):
    write(tmp_path, usual.astype(np.uint8))
    assert np.array_equal(first_mask(tmp_path), TEETH)
    save(tmp_path / "masks/1.png", odd.astype(np.uint8))
    with pytest.raises(UserError, match=r"data\.teeth_labels"):
        open_set(tmp_path)


@pytest.mark.parametrize("palette", [[0, 255, 170], [[0, 0, 0], [255, 0, 0], [0, 128, 0]]])
def test_a_jpeg_of_two_classes_is_refused(tmp_path, palette):
    path = save(tmp_path / "a.jpg", np.uint8(palette)[VALUES.repeat(4, 0).repeat(4, 1)])
    with pytest.raises(UserError, match="several shades or colours"):
        read_foreground(path)


def test_a_legend_also_names_blurred_masks(tmp_path):
    write(tmp_path, cv2.GaussianBlur(JAW * np.uint8(255), (0, 0), 1))
    (tmp_path / "labelmap.txt").write_text("background:0,0,0::\nmandible:255,255,255::")
    with pytest.raises(UserError, match="mandible"):
        open_set(tmp_path)
