"""Masks painted over radiographs, in colours that colour-blind readers can tell apart."""

import colorsys
import io
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
AGREED: Colour = (86, 180, 233)
FALSE_POSITIVE: Colour = (213, 94, 0)
FALSE_NEGATIVE: Colour = (240, 228, 66)
# Okabe and Ito's, in the order that shows best on grey.
CLASS_COLOURS: Sequence[Colour] = (
    AGREED, (230, 159, 0), (0, 158, 115), (204, 121, 167), FALSE_NEGATIVE, FALSE_POSITIVE,
    (0, 114, 178),
)  # fmt: skip
GOLDEN_ANGLE = 0.382  # of a turn: each further hue is far from those before


def paint(
    image: np.ndarray, mask: np.ndarray, colour: Colour = AGREED, opacity: float = 0.4
) -> np.ndarray:
    """`image` is grey or RGB, and is left as it is."""
    rgb = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image.copy()
    blend = np.column_stack([np.eye(3) * (1 - opacity), np.multiply(colour, opacity)])
    return cv2.copyTo(cv2.transform(rgb, blend), mask.astype(np.uint8), rgb)


def class_colour(index: int) -> Colour:
    """The same for a class's channel in every overlay and figure."""
    if index < len(CLASS_COLOURS):
        return CLASS_COLOURS[index]
    red, green, blue = colorsys.hsv_to_rgb(index * GOLDEN_ANGLE % 1, 0.75, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


def paint_classes(image: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Each class tinted and outlined in its colour; small ones lie on top of large ones."""
    painted = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    areas = [np.count_nonzero(mask) for mask in masks]
    for index in sorted(np.flatnonzero(areas).tolist(), key=lambda index: -areas[index]):
        painted = paint(painted, masks[index], class_colour(index), 0.5)
        outlines, _ = cv2.findContours(
            masks[index].astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        cv2.drawContours(painted, outlines, -1, class_colour(index), 1 + image.shape[1] // 1200)
    return painted


def with_legend(picture: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """The classes' names and colours along the bottom edge, which keeps the picture's size."""
    canvas = Image.fromarray(picture)
    pen, size = ImageDraw.Draw(canvas), max(9, canvas.width // 55)
    font, line = font_of(size), round(1.5 * size)
    places, x, row = [], 0.0, 0
    for name in names:
        width = pen.textlength(name, font) + 2.2 * size
        if x and x + width > canvas.width:
            x, row = 0, row + 1
        places.append((x, row, width))
        x += width
    for index, (name, (left, place, width)) in enumerate(zip(names, places, strict=True)):
        top = canvas.height - (row + 1 - place) * line
        pen.rectangle((left, top, left + width, top + line), "black")
        swatch = (left + 0.4 * size, top + 0.3 * size, left + 1.3 * size, top + 1.2 * size)
        pen.rectangle(swatch, class_colour(index))
        pen.text((left + 1.7 * size, top + line / 2), name, "white", font, anchor="lm")
    return np.asarray(canvas)


@cache
def font_of(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own has ASCII only. Matplotlib's, where it is installed, has most alphabets."""
    if (package := find_spec("matplotlib")) and package.origin:
        fonts = Path(package.origin).parent / "mpl-data" / "fonts" / "ttf"
        return ImageFont.truetype(fonts / "DejaVuSans.ttf", size)
    return ImageFont.load_default(size)


def paint_errors(image: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Agreement, false positives and false negatives of one class, each in its colour."""
    painted = paint(image, truth & predicted)
    painted = paint(painted, predicted & ~truth, FALSE_POSITIVE, 0.85)
    return paint(painted, truth & ~predicted, FALSE_NEGATIVE, 0.85)


def as_jpeg(picture: np.ndarray) -> bytes:
    """With colour at full resolution, so that thin outlines keep theirs."""
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "JPEG", quality=88, subsampling=0)
    return buffer.getvalue()
