"""Tooth numbers. Inside dentseg a tooth is always named by its FDI number, as text."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Literal, get_args

from dentseg.errors import UserError, require_choice

Notation = Literal["fdi", "universal"]


def _round_the_mouth(first_quadrant: int, teeth: int) -> tuple[str, ...]:
    """In Universal's order: from the upper right to the upper left, and back along the lower."""
    outwards = range(1, teeth + 1)
    return tuple(
        f"{first_quadrant + turn}{position}"
        for turn in range(4)
        for position in (outwards if turn % 2 else reversed(outwards))
    )


PERMANENT, PRIMARY = _round_the_mouth(1, 8), _round_the_mouth(5, 5)
NUMBERS = tuple(sorted(PERMANENT + PRIMARY))
TO_UNIVERSAL = dict(
    zip(PERMANENT + PRIMARY, [*map(str, range(1, 33)), *ascii_uppercase[:20]], strict=True)
)
FROM_UNIVERSAL = {name: number for number, name in TO_UNIVERSAL.items()}
# A picture holds no letters, so there Universal's primary teeth are their ASCII codes.
FROM_UNIVERSAL |= {str(ord(TO_UNIVERSAL[number])): number for number in PRIMARY}


def is_tooth(label: str) -> bool:
    """As opposed to a finding."""
    return label in TO_UNIVERSAL


def quadrant(number: str) -> int:
    """1 to 4, also for a primary tooth."""
    return (int(number[0]) - 1) % 4 + 1


def is_upper(number: str) -> bool:
    """Whether the tooth is maxillary."""
    return quadrant(number) <= 2


def place(number: str) -> int:
    """From −8 at the image's left, which is the patient's right, to 8."""
    return int(number[1]) * (-1 if quadrant(number) in (1, 4) else 1)


def swapped(number: str, pairs: Sequence[int]) -> str:
    """With the first two of these quadrants exchanged, and any further two."""
    if (own := quadrant(number)) not in pairs:
        return number
    other = pairs[pairs.index(own) ^ 1]
    return f"{int(number[0]) + other - own}{number[1]}"


MIRRORS = {number: swapped(number, (1, 2, 3, 4)) for number in NUMBERS}


def require_pairs(quadrants: Sequence[int]) -> None:
    """Of `data.swap_quadrants`."""
    if len(quadrants) % 2 or len(set(quadrants) & {1, 2, 3, 4}) < len(quadrants):
        raise UserError(
            f"swap_quadrants={list(quadrants)} must name one or two pairs of the quadrants 1 to 4, "
            "such as [3,4] or [1,2,3,4]. Their primary teeth follow."
        )


def from_notation(name: str, notation: Notation) -> str | None:
    """The FDI number, or None if that notation has no such tooth."""
    return FROM_UNIVERSAL.get(name) if notation == "universal" else name if is_tooth(name) else None


def pixel_value(number: str, notation: Notation) -> int:
    """A tooth's value in a picture."""
    name = in_notation(number, notation)
    return int(name) if name.isdigit() else ord(name)


def in_notation(label: str, notation: Notation) -> str:
    """A tooth's name as it is to be written. A finding's stays as it is."""
    require_choice("notation", notation, get_args(Notation))
    return TO_UNIVERSAL.get(label, label) if notation == "universal" else label
