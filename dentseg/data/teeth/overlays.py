"""Numbered teeth drawn over a radiograph."""

from collections.abc import Collection, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from dentseg.data.overlays import FALSE_POSITIVE, Colour, class_colour, font_of, paint, with_legend
from dentseg.data.resize import size_of
from dentseg.data.targets import Instance
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import NUMBERS, Notation, in_notation, is_upper, place

# Pale, so that the findings stand out. Neighbours differ, and so do teeth that meet in the bite.
TOOTH_COLOURS: Sequence[Colour] = ((190, 225, 255), (255, 255, 255), (255, 240, 190))
SUBPIXEL_BITS = 4


def paint_mouth(
    image: np.ndarray,
    mouth: Mouth,
    classes: Sequence[str],
    notation: Notation = "fdi",
    wrong: Collection[int] = (),
) -> np.ndarray:
    """`image` may be a smaller copy. `wrong` are positions in `mouth.teeth`, which stand out."""
    scale, findings = np.divide(size_of(image), mouth.size), classes[len(NUMBERS) :]
    painted = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    for index, name in enumerate(findings):
        if outlines := [o for f in mouth.findings if f.label == name for o in _outlines(f, scale)]:
            mask = cv2.fillPoly(np.zeros_like(image), outlines, (1,), shift=SUBPIXEL_BITS)
            painted = paint(painted, mask, class_colour(index), 0.65)
    colours = [FALSE_POSITIVE if i in wrong else _colour(t) for i, t in enumerate(mouth.teeth)]
    for tooth, colour in zip(mouth.teeth, colours, strict=True):
        width = 1 + image.shape[1] // 1500 + (colour == FALSE_POSITIVE)
        cv2.polylines(
            painted, _outlines(tooth, scale), True, colour, width, cv2.LINE_AA, SUBPIXEL_BITS
        )
    canvas = Image.fromarray(painted)
    pen, size = ImageDraw.Draw(canvas), max(8, canvas.width // 75)
    for tooth, colour in zip(mouth.teeth, colours, strict=True):
        # Neighbours' numbers stand at two heights, since incisors are narrower than two digits.
        x, y = tooth.centre * scale + (0, 0.55 * size * (-1) ** _rank(tooth))
        text = in_notation(tooth.label, notation)
        box = np.add(pen.textbbox((x, y), text, font_of(size), "mm"), (-1, -1, 1, 1))
        pen.rectangle(box.tolist(), colour if colour == FALSE_POSITIVE else "black")
        pen.text((x, y), text, "white", font_of(size), anchor="mm")
    return with_legend(np.asarray(canvas), findings)


def _rank(tooth: Instance) -> int:
    """Along its jaw, without a gap at the midline."""
    return place(tooth.label) + 8 - (place(tooth.label) > 0)


def _colour(tooth: Instance) -> Colour:
    return TOOTH_COLOURS[(_rank(tooth) + is_upper(tooth.label)) % len(TOOTH_COLOURS)]


def _outlines(item: Instance, scale: np.ndarray) -> list[np.ndarray]:
    found, _ = cv2.findContours(item.mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    moved = ((outline + item.box[:2] + 0.5) * scale - 0.5 for outline in found)
    return [np.rint(outline * 2**SUBPIXEL_BITS).astype(np.int32) for outline in moved]
