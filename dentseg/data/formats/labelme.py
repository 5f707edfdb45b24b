"""LabelMe's JSON: a file an image."""

import base64
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from dentseg.data.formats.shapes import Annotation, Shape, checked_points, place_bitmap, stated_size
from dentseg.data.resize import Size


def parse_labelme(file: dict[str, Any]) -> Annotation:
    """From the file's decoded JSON."""
    shapes = [(str(shape["label"]), shape) for shape in file["shapes"]]
    size = stated_size(file.get("imageWidth"), file.get("imageHeight"))
    return Annotation(size, shapes, _draw, eraser="_background_", group_key="group_id")


def _draw(shape: Shape, size: Size) -> np.ndarray:
    kind, points = shape.get("shape_type") or "polygon", checked_points(shape["points"], size)
    canvas = Image.new("1", size)
    pen = ImageDraw.Draw(canvas)
    if kind in ("polygon", "oriented_rectangle"):
        if len(points) > 2:  # a stray click has no area
            pen.polygon(points.ravel().tolist(), fill=1, outline=1)
    elif kind == "rectangle":
        pen.rectangle([*points.min(0), *points.max(0)], fill=1)
    elif kind == "circle":
        radius = np.linalg.norm(points[1] - points[0])
        pen.ellipse([*(points[0] - radius), *(points[0] + radius)], fill=1)
    elif kind == "mask":
        return place_bitmap(base64.b64decode(shape["mask"]), points[0], size)
    else:
        raise ValueError(f"a region is drawn as a {kind}, which has no area")
    # The array of a 1-bit image stores True as the byte 255, which breaks `view(np.uint8)`.
    return np.asarray(canvas.convert("L")) != 0
