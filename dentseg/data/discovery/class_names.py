"""Classes from `data.regions`: their names, and what each becomes in a mirror."""

import re
from collections.abc import Sequence

from dentseg.data.cases import match_key
from dentseg.data.targets import folder_for
from dentseg.errors import UserError, require_choice, shortlist

EVERY_LABEL = "*"
MOST_CLASSES = 64
# As a word, also in CamelCase, but not in “cleft” or “BRIGHT”.
SIDE = re.compile(r"((?<![A-Za-z])(left|right|(LEFT|RIGHT)(?![A-Z]))|Left|Right)(?![a-z])")
FDI_NUMBER = re.compile(r"(?<!\d)([1-4][1-8]|[5-8][1-5])(?!\d)")


def entries(regions: Sequence[str] | None) -> list[tuple[str, str]]:
    """(class, pattern). Unless it is named, a class is called by its pattern less the stars."""
    found = []
    for entry in regions or [EVERY_LABEL]:
        name, _, pattern = (part.strip() for part in entry.rpartition("="))
        found.append((name or pattern.strip("*? -_") or pattern, pattern))
    return found


def require_usable(names: Sequence[str]) -> None:
    """Refuse too many classes, and names that would clash in files."""
    remedy = "Choose and name them with data.regions=[PATTERN,NAME=PATTERN]."
    if not 0 < len(names) <= MOST_CLASSES:
        raise UserError(f"The masks have {len(names)} classes; 1 to {MOST_CLASSES} fit. {remedy}")
    # Each names a folder, and a column beside dice_macro.
    keys = ["macro", *(match_key(folder_for(name)) for name in names)]
    if clashes := [name for name, key in zip(names, keys[1:], strict=True) if keys.count(key) > 1]:
        raise UserError(f"These classes need other names: {shortlist(clashes)}. {remedy}")


def class_mirrors(names: Sequence[str], pairs: Sequence[str]) -> dict[str, str | None]:
    """Left and right pair themselves. A tooth's number may be in any notation, so the user does."""
    mirrors: dict[str, str | None] = {}
    by_key = {match_key(name): name for name in names}
    for name in names:
        if SIDE.search(name):
            other = SIDE.sub(lambda side: "left" if side[0].lower() == "right" else "right", name)
            mirrors[name] = by_key.get(match_key(other))
        elif FDI_NUMBER.search(name):
            mirrors[name] = None
    for pair in pairs:
        sides = [by_key.get(match_key(side.strip()), side) for side in pair.split(":")]
        if len(sides) != 2:
            raise UserError(f"data.mirror_pairs takes pairs as FIRST:SECOND, and not “{pair}”.")
        for side, other in (sides, sides[::-1]):
            require_choice("data.mirror_pairs", side, names)
            mirrors[side] = other
    if torn := [name for name, other in mirrors.items() if other and mirrors[other] != name]:
        raise UserError(f"data.mirror_pairs gives two counterparts to {mirrors[torn[0]]}.")
    return {name: other for name, other in mirrors.items() if other != name}
