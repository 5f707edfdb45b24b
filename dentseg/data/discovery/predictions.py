"""In a folder that `predict` wrote into, take as truth only what a person has edited."""

from collections.abc import Sequence
from dataclasses import replace

from dentseg.data.cases import Case
from dentseg.data.discovery.ledger import Ledger
from dentseg.data.discovery.mask_sets import MaskSet
from dentseg.data.discovery.pairing import pair
from dentseg.data.mask_files import MaskSource


def prefer_edited(
    cases: Sequence[Case], others: Sequence[MaskSet], ledger: Ledger
) -> tuple[list[Case], list[str], dict[str, str]]:
    """Give each case the mask that was edited, whether in its own set or in one of the `others`.

    Returns the cases, the names of those with nothing edited, and faults by name.
    """
    alternatives = [{c.name: c.mask for c in pair(cases, masks.masks)[0]} for masks in others]

    def is_edited(mask: MaskSource, case: Case) -> bool:
        return not all(ledger.is_untouched(f.path, f.entry, case.image) for f in mask.files)

    masks = {c.name: [m for m in (c.mask, *(a[c.name] for a in alternatives)) if m] for c in cases}
    edited = {c.name: [mask for mask in masks[c.name] if is_edited(mask, c)] for c in cases}
    if (
        edited == masks
        and ledger.stamps
        and all(len(stamps) == 1 for stamps in ledger.stamps.values())
    ):
        # The stamps of 0.1.0 hold the input's path, so after a move nothing can be told.
        edited = {name: [] for name in masks}
    faults = {
        name: f"Both {found[0].files[0].path} and {found[1].files[0].path} were edited after "
        "`dentseg predict` wrote them. Delete the one that is not the truth."
        for name, found in edited.items()
        if len(found) > 1
    }
    faults |= _edited_pictures(cases, ledger)
    chosen = [replace(c, mask=next(iter(edited[c.name] + masks[c.name]), None)) for c in cases]
    return chosen, [name for name in masks if masks[name] and not edited[name]], faults


def _edited_pictures(cases: Sequence[Case], ledger: Ledger) -> dict[str, str]:
    """Numbering's pictures are not read back, so a correction in one would be lost."""
    images, faults = {f"{case.name}.png": case for case in cases}, {}
    for name in ledger.stamps:
        folder, _, rest = name.partition("/")
        within = {"numbers": rest, "findings": rest.partition("/")[2]}.get(folder, "")
        case, path = images.get(within), ledger.folder / name
        if case and path.exists() and not ledger.is_untouched(path, None, case.image):
            faults[case.name] = (
                f"{path} was edited, but here the truth is read from the polygons. Make the "
                "correction there, and delete that picture. Or train on the teeth alone, from a "
                "folder that has numbers/ as its masks/."
            )
    return faults
