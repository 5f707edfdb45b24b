"""Pillow's array of a 1-bit image stores True as the byte 255, and not 1."""

import numpy as np
from PIL import Image

from dentseg.data.formats.labelme import parse_labelme
from dentseg.data.resize import coverage


def test_coverage_of_a_one_bit_image_is_255_inside_the_mask():
    expected = np.zeros((8, 8), np.uint8)
    expected[:4] = 255
    mask = np.asarray(Image.fromarray(expected).convert("1"))
    assert np.array_equal(coverage(mask, (4, 4)), expected[::2, ::2])


def test_labelme_shapes_store_true_as_one():
    shape = {"label": "tooth", "shape_type": "rectangle", "points": [[2, 2], [5, 5]]}
    mask = parse_labelme({"shapes": [shape]}).draw(shape, (8, 8))
    assert mask.view(np.uint8).sum() == 16
