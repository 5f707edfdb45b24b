"""What `dentseg check` shows of a data folder, in the terminal and as a page."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from dentseg.data.checks.masks import empty_masks, odd_masks
from dentseg.data.dataset import Dataset
from dentseg.data.overlays import as_jpeg, paint, paint_classes, with_legend
from dentseg.data.resize import fit_within, resize, resize_mask, size_of
from dentseg.data.teeth.notation import NUMBERS, PRIMARY
from dentseg.data.teeth.overlays import paint_mouth
from dentseg.errors import shortlist
from dentseg.report.parts import Section, Table, Thumbnail

MOST_FLAGGED, SAMPLE, THUMBNAIL_SIDE = 100, 24, 400


def overview(data: Dataset, empty: str) -> Table:
    """What the folder holds. `empty` is the task's word for a case with an empty mask."""
    infos = data.info.values()
    patients = {data.groups[name] for name, keys in data.patients.items() if keys}
    found = {
        "Layout": data.layout,
        "Cases": f"{len(data.cases)}, in {len(set(data.groups.values()))} independent groups",
        "Patients": str(len(patients)) if patients else "not named",
        "Sizes": _tally("{}×{}".format(*info.size) for info in infos),
        "Bit depths": _tally(info.bits for info in infos),
        "Pixel spacing": f"known for {sum(bool(info.spacing) for info in infos)}",
        "Mask values": _tally(mask.encoding for mask in data.masks.values() if mask.encoding),
        "Classes": _tally((name for names in data.classes.values() for name in names), 64),
        "Copies": "; ".join(" = ".join(names) for names in data.copies) or "none",
    }
    if mouths := data.mouths:
        numbers = [tooth.label for mouth in mouths.values() for tooth in mouth.teeth]
        found["Teeth"] = f"{len(numbers)}, of which {sum(n in PRIMARY for n in numbers)} primary"
        found["Toothless cases"] = _counted([name for name in mouths if not mouths[name].teeth])
    elif data.masks and not data.label_set.is_binary:
        found["With no region"] = f"{len(empty_masks(data.masks))} cases"
    elif data.masks:
        found[f"{empty.capitalize()} cases"] = _counted(empty_masks(data.masks))
        found["Unusual masks"] = _counted(odd_masks(data.masks))
    rows: list[dict[str, Any]] = [
        {"Fact": key, "Value": text} for key, text in found.items() if text
    ]
    return Table("overview", f"What {data.name} holds.", rows)


def balance(data: Dataset) -> Table:
    """Each fold's cases, groups and classes."""
    names_shown = data.label_set.names[len(NUMBERS) if data.mouths else 0 :]
    rows: list[dict[str, Any]] = []
    for fold in sorted(set(data.split.values())):
        names = [name for name, place in data.split.items() if place == fold]
        row = {"Fold": fold, "Cases": len(names), "Groups": len({data.groups[n] for n in names})}
        counts = Counter(label for name in names for label in data.classes.get(name, ()))
        rows.append(row | {f"“{label}”": counts[label] for label in names_shown if data.classes})
    return Table("folds", "The folds.", rows)


def check_sections(data: Dataset, empty: str) -> list[Section]:
    """The page: the verdict, the errors, the folds, and cases to look at."""
    reasons = {
        name: f"one of the copies {' = '.join(names)}" for names in data.copies for name in names
    }
    if data.label_set.is_binary:  # lesions and restorations have no usual size or place
        reasons |= dict.fromkeys(empty_masks(data.masks), empty) | odd_masks(data.masks)
    usual = [name for name in data.info if name not in reasons]
    sample = usual[:: max(1, len(usual) // SAMPLE)][:SAMPLE]
    flagged: list[dict[str, Any]] = [
        {"Case": name, "Why": why, "Picture": _thumbnail(data, name)}
        for name, why in list(reasons.items())[:MOST_FLAGGED]
    ]
    samples: list[dict[str, Any]] = [
        {
            "Case": name,
            "Class": ", ".join(data.classes.get(name, ())),
            "Picture": _thumbnail(data, name),
        }
        for name in sample
    ]
    tables = {
        "Folds": balance(data),
        "To look at": Table("flagged", f"{len(flagged)} of {len(reasons)} unusual cases.", flagged),
        "Sample": Table("sample", "Ordinary cases, with their masks if they have any.", samples),
    }
    return [
        Section("Result", [verdict(data), overview(data, empty), *data.notes]),
        Section("Errors", list(data.errors)),
        *(Section(title, [table]) for title, table in tables.items() if table.rows),
    ]


def verdict(data: Dataset) -> str:
    """Whether training can start."""
    if not data.errors:
        return "No errors: the data are ready for training."
    return f"{len(data.errors)} error(s) must be mended before training, or their cases excluded."


def _counted(names: Collection[str]) -> str:
    """A case's name may be a number, so the count stands beside it."""
    return f"{len(names)}, named {shortlist(names, 50)}" if names else "none"


def _tally(values: Iterable[object], most: int = 6) -> str:
    return shortlist((f"{value} ({count})" for value, count in Counter(values).most_common()), most)


def _thumbnail(data: Dataset, name: str) -> Thumbnail:
    info, labels = data.info[name], data.label_set
    picture = resize(info.preview(), fit_within(info.size, THUMBNAIL_SIDE))
    if mouth := data.mouths.get(name):
        picture = paint_mouth(info.preview(), mouth, labels.names)
    elif name in data.masks:
        masks = resize_mask(data.masks[name].preview(), size_of(picture))
        if labels.is_binary:
            picture = paint(picture, masks[0])
        else:
            picture = with_legend(paint_classes(picture, masks), labels.names)
    return Thumbnail(as_jpeg(picture))
