"""What the annotation formats share: their limits, and the checks that come before drawing."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dentseg.data.resize import Size
from dentseg.errors import UserError

MAX_BYTES = 100_000_000  # of one file
MAX_SHAPES = 1000  # of one image
MAX_OUTLINE = 1_000_000  # pixels along one shape
Shape = Any


@dataclass(frozen=True)
class Annotation:
    """One image's labelled shapes, with the function that draws them as their tool does."""

    size: Size | None  # None if the file leaves it to the image
    shapes: list[tuple[str, Shape]]
    draw: Callable[[Shape, Size], np.ndarray]  # raises ValueError for a shape that is not sound
    eraser: str | None = None  # the label whose shapes are cut out of those before them
    group_key: str | None = None  # shapes of one label and one value under it are one region

    @property
    def labels(self) -> set[str]:
        return {label for label, _ in self.shapes if label != self.eraser}


def annotation_bytes(path: Path) -> bytes:
    """The file's content, if it is within the limit."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB. Split it.")
    return path.read_bytes()


def stated_size(width: Any, height: Any) -> Size | None:
    """256.0 is a whole number; a missing or zero size is none."""
    if not (width and height):
        return None
    if not (
        float(width).is_integer()
        and float(height).is_integer()
        and min(map(float, (width, height))) > 0
    ):
        raise ValueError(f"the size {width}×{height} is not in whole pixels")
    return int(float(width)), int(float(height))


def checked_points(coordinates: Any, size: Size) -> np.ndarray:
    """Points × (x, y), in pixels. The libraries crash or take all memory on anything else."""
    points = np.array(coordinates, float).reshape(-1, 2)
    if not np.isfinite(points).all():
        raise ValueError("a coordinate is null or not a number")
    if (np.abs(points - np.divide(size, 2)) > np.multiply(size, 1.5)).any():
        raise ValueError("a coordinate lies far outside the image")
    if len(points) > 1 and np.abs(points).max() < 2 and (points % 1).any():
        raise ValueError("its coordinates are fractions of the image's size, and not pixels")
    if len(points) + np.abs(np.diff(points, axis=0)).sum() > MAX_OUTLINE:
        raise ValueError(f"an outline is over the limit of {MAX_OUTLINE:,} pixels")
    return points


def draw_polygons(parts: Any, size: Size) -> np.ndarray:
    """As COCO draws them, with coordinates at the pixels' corners. Stray lines have no area."""
    from pycocotools import mask as rle

    outlines = [checked_points(part, size) for part in parts]
    if not (polygons := [points.ravel().tolist() for points in outlines if len(points) >= 3]):
        return np.zeros(size[::-1], bool)
    return np.asarray(rle.decode(rle.merge(rle.frPyObjects(polygons, size[1], size[0]))))


def place_bitmap(png: bytes, origin: Any, size: Size) -> np.ndarray:
    """An embedded picture, pasted on an empty image with its top left corner at `origin`."""
    patch = Image.open(io.BytesIO(png), formats=["PNG"])
    if patch.width > size[0] + 1 or patch.height > size[1] + 1:  # LabelMe's box includes its end
        raise ValueError("an embedded bitmap is over the limit, which is the image's size")
    left, top = checked_points(origin, size)[0].astype(int).tolist()
    canvas = Image.new("L", size)
    ink = patch.getchannel("A") if patch.mode == "RGBA" else patch.convert("L")
    canvas.paste(ink, (left, top))
    return np.asarray(canvas)
