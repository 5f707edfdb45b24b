"""Schematic teeth, for the dental chart and the phantoms."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate

import numpy as np

from dentseg.data.teeth.notation import PRIMARY, is_upper, place

# From the midline outwards: the usual width and length, in one unit, and the number of roots.
ARCH = [(18, 74, 1), (16, 70, 1), (19, 82, 1), (19, 70, 1)]
ARCH += [(20, 68, 1), (31, 64, 2), (30, 61, 2), (27, 54, 2)]
OUTER_EDGES = list(accumulate(width for width, _, _ in ARCH))

# Outlines run from -0.5 to 0.5 across a tooth, and from 0 at the biting edge to 1 at the apex.
Outline = Sequence[tuple[float, float]]
CROWN = [(0.4, 0.38), (0.56, 0.14), (0.42, -0.03), (0, 0.03), (-0.42, -0.03), (-0.56, 0.14)]
CROWN += [(-0.4, 0.38)]
ROOTS = {
    1: [(-0.33, 0.66), (-0.1, 1.02), (0.1, 1.02), (0.33, 0.66)],
    2: [(-0.46, 0.7), (-0.32, 1.03), (-0.16, 0.98), (-0.08, 0.56), (0.08, 0.56), (0.16, 0.98)],
}
ROOTS[2] += [(0.32, 1.03), (0.46, 0.7)]


def rounded(points: Sequence[Sequence[float]] | np.ndarray) -> np.ndarray:
    """A closed outline with its corners cut, twice (Chaikin)."""
    outline = np.asarray(points, float)
    for _ in range(2):
        following = np.roll(outline, -1, axis=0)
        cuts = [0.75 * outline + 0.25 * following, 0.25 * outline + 0.75 * following]
        outline = np.stack(cuts, axis=1).reshape(-1, 2)
    return outline


def usual_shape(number: str) -> tuple[float, float, int]:
    """Width, length and roots. Primary teeth are shorter, and their last two are molars."""
    width, length, roots = ARCH[abs(place(number)) - 1]
    if number in PRIMARY:
        return width, 0.6 * length, 1 + (abs(place(number)) > 3)
    return width, length, roots


@cache
def usual_x(number: str) -> float:
    """Of the tooth's centre, from the midline."""
    across = OUTER_EDGES[abs(place(number)) - 1] - usual_shape(number)[0] / 2
    return float(np.copysign(across, place(number)))


def rootwards(number: str) -> int:
    """The direction of y from the crown to the root."""
    return -1 if is_upper(number) else 1


@cache
def chart_outline(number: str, with_primary: bool) -> np.ndarray:
    """On a chart whose origin is the middle of the bite. Primary teeth take the inner rows."""
    width, length, roots = usual_shape(number)
    bite = 78 if with_primary and number not in PRIMARY else 5
    outline = rounded(CROWN + ROOTS[roots]) * (0.92 * width, length) + (usual_x(number), bite)
    return np.asarray(outline * (1, rootwards(number)))
