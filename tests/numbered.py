"""Small sets of numbered teeth."""

import json
from functools import cache

import numpy as np
from helpers import save

from dentseg.data.phantoms.panoramic import HEIGHT, WIDTH, draw_shapes
from dentseg.data.resize import resize

SIZE = (WIDTH // 2, HEIGHT // 2)


@cache
def draw_numbered_phantom(seed, restoration, child):
    return draw_shapes(np.random.default_rng(seed), restoration, child)


def mouth_picture(seed, restoration="filling", child=False):
    """The image, and a list of (label, polygon)."""
    image, shapes = draw_numbered_phantom(seed, restoration, child)
    return resize(image, SIZE), [(label, part / 2) for label, parts in shapes for part in parts]


def write_labelme(path, shapes):
    drawn = [{"label": label, "points": np.asarray(points).tolist()} for label, points in shapes]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"shapes": drawn, "imageWidth": SIZE[0], "imageHeight": SIZE[1]}))


def write_numbered(root, count=4, rename=lambda number: number, first_seed=0):
    for index in range(count):
        image, shapes = mouth_picture(first_seed + index, child=index % 4 == 3)
        save(root / f"images/{index}.png", image)
        renamed = [(rename(label) if label.isdigit() else label, p) for label, p in shapes]
        write_labelme(root / f"annotations/{index}.json", renamed)
    return root


def flipped_across(shapes):
    return [(label, points * (-1, 1) + (SIZE[0] - 1, 0)) for label, points in shapes]
