"""COCO's JSON, and DENTEX's form of it: one file for many images, with polygons or run lengths."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from dentseg.data.formats.shapes import Annotation, Shape, draw_polygons, stated_size
from dentseg.data.resize import Size
from dentseg.data.targets import Instance
from dentseg.errors import UserError, shortlist

# DENTEX has a list of categories for the quadrant, the position and the diagnosis.
CATEGORY_LISTS = ("", "_1", "_2", "_3")


def parse_coco(path: Path, file: dict[str, Any]) -> dict[str, Annotation]:
    """Annotations by the images' file names, from the file's decoded JSON."""
    ids, files = ({image[key] for image in file["images"]} for key in ("id", "file_name"))
    if min(len(ids), len(files)) < len(file["images"]):
        raise UserError(f"{path} lists an image id or a file name twice. Export it again.")
    if strays := {shape["image_id"] for shape in file["annotations"]} - ids:
        raise UserError(f"{path} annotates image ids that it does not list: {shortlist(strays)}.")
    lists = {
        f"category_id{ending}": {c["id"]: str(c["name"]) for c in file[f"categories{ending}"]}
        for ending in ([""] if "categories" in file else CATEGORY_LISTS)
        if f"categories{ending}" in file
    }
    shapes = defaultdict(list)
    for shape in file["annotations"]:
        if not lists or any(shape.get(key) not in names for key, names in lists.items()):
            raise UserError(
                f"{path} has an annotation whose category is null or not listed. Give every "
                "shape a category; in VIA, that takes a dropdown attribute."
            )
        parts = [names[shape[key]] for key, names in lists.items()]
        shapes[shape["image_id"]].append((" ".join(["".join(parts[:2]), *parts[2:]]), shape))
    return {
        image["file_name"]: Annotation(
            stated_size(image.get("width"), image.get("height")), shapes[image["id"]], _draw
        )
        for image in file["images"]
    }


def _draw(shape: Shape, size: Size) -> np.ndarray:
    outline = shape.get("segmentation")
    if not outline:
        raise ValueError("a region has a box but no outline")
    if isinstance(outline, list):
        return draw_polygons(outline if isinstance(outline[0], list) else [outline], size)
    if list(outline["size"]) != [size[1], size[0]]:
        raise ValueError("a run-length mask has another size than its image")
    counts = outline["counts"]
    runs = np.array(_unpacked(counts) if isinstance(counts, str) else counts, float)
    if not (runs >= 0).all() or (runs % 1).any() or runs.sum() != size[0] * size[1]:
        raise ValueError("a mask's run lengths do not fill the image")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs.astype(int)).reshape(size).T


def run_lengths(region: Instance, size: Size) -> list[int]:
    """COCO's uncompressed `counts` for a region of an image of that size."""
    left, top, _, height = region.box
    edges = np.flatnonzero(np.diff(region.mask.T, prepend=False, append=False))
    columns, rows = np.divmod(edges, height + 1)  # quicker than `nonzero` in two dimensions
    changes = (left + columns) * size[1] + top + rows
    return list(np.diff(changes, prepend=0, append=size[0] * size[1]).tolist())


def _unpacked(text: str) -> list[int]:
    """COCO's compressed run lengths. pycocotools does not show them, and trusts their sum.

    Each is in groups of five bits, lowest first; from the fourth on, as a change from two before.
    """
    runs, value, shift = list[int](), 0, 0
    for code in (ord(character) - 48 for character in text):
        value, shift = value | (code & 0x1F) << shift, shift + 5
        if shift > 40:
            raise ValueError("a mask's run lengths do not fill the image")
        if not code & 0x20:
            value -= (1 << shift) if code & 0x10 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
