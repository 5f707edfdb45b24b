"""Attach labels.csv, class folders and nnU-Net's splits to the cases."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from dentseg.data.cases import Case, Listing, match_key
from dentseg.data.discovery.columns import (
    TITLES,
    column_names,
    implied_patient_column,
    may_be_stored,
)
from dentseg.data.discovery.pairing import NameIndex
from dentseg.data.formats.decoding import decoding
from dentseg.data.formats.images import without_suffix
from dentseg.data.formats.tables import read_table
from dentseg.data.settings import FolderSettings
from dentseg.errors import UserError, shortlist
from dentseg.files import read_json

SPLIT_FOLDERS = ("train", "training", "val", "valid", "validation", "test", "testing")
LabelRow = dict[str, str]


def read_labels(path: Path, patient_column: str | None = None) -> list[tuple[int, LabelRow]]:
    """Each row of a labels.csv with its line number. Known columns get their usual names."""
    table = read_table(path, lambda cells, _: "image" in column_names(cells), "a column “image”")
    columns = column_names(table.header, patient_column)
    return [
        (line, {column: cell for column, cell in zip(columns, cells, strict=True) if column})
        for line, cells in table.rows
    ]


def attach_table(listing: Listing, path: Path, settings: FolderSettings) -> None:
    """A row names an image, a whole volume, or with `slice` one slice of a volume."""
    slices_of = defaultdict(list)
    for case in listing.cases:
        slices_of[volume_name(case)].append(case)
    index = NameIndex(slices_of)
    rows: dict[str, LabelRow] = {}
    for line, row in read_labels(path, settings.patient_column):
        text, place = row.pop("image"), f"{path}, line {line}"
        owners = index.find(text)
        if len(owners) != 1:
            problem = f"could be {' or '.join(owners)}" if owners else "is not among the images"
            listing.faults[without_suffix(text)] = f"{place}: “{text}” {problem}."
            continue
        cases = slices_of[owners[0]]
        if cases[0].slice_index is not None and (chosen := row.pop("slice", "")):
            cases = [
                case for case in cases if case.slice_index == whole_number(chosen, "slice", place)
            ]
            if not cases:
                listing.errors.append(f"{place}: {text} has no slice {chosen}; they count from 0.")
        if row.get("fold"):
            row["fold"] = str(whole_number(row["fold"], "fold", place))
        for case in cases:
            if rows.setdefault(case.name, row) != row:
                listing.faults[case.name] = f"{place}: {case.name} has another row that differs."

    graded = {volume_name(case) for case in listing.cases if case.name in rows}
    spare = [c.name for c in listing.cases if c.name not in rows and volume_name(c) in graded]
    if spare:
        listing.notes.append(f"Slices with no row in {path.name} are not used: {shortlist(spare)}.")
    listing.cases = [_described(c, rows.get(c.name)) for c in listing.cases if c.name not in spare]
    _describe_columns(listing, settings)
    if teeth := {
        row["tooth"] for row in rows.values() if row.get("tooth") and not row.get("patient")
    }:
        listing.notes.append(f"The column “tooth” names {len(teeth)} teeth, each kept in one fold.")
    unknown = [case.name for case in listing.cases if case.patient is None]
    if 0 < len(unknown) < len(listing.cases):
        listing.notes.append(f"No patient is named, so each is its own: {shortlist(unknown)}.")
    unify_spellings(listing)


def attach_class_folders(listing: Listing) -> None:
    """The folder that holds an image, or its volume, is its class."""
    folders = [volume_name(case).split("/")[:-1] for case in listing.cases]
    if all(not names or match_key(names[-1]) in SPLIT_FOLDERS for names in folders):
        raise UserError(
            "This task needs a class for each image: add labels.csv with the columns image and "
            "label, or keep one folder a class."
        )
    if any(len(names) > 1 for names in folders) and not all(map(_is_split_then_class, folders)):
        raise UserError(
            "The images lie in nested folders, so their classes are ambiguous. "
            "Add labels.csv with the columns image, label and patient."
        )
    listing.cases = [
        replace(case, label=names[-1] if names else None)
        for case, names in zip(listing.cases, folders, strict=True)
    ]
    listing.layout += ", one folder a class"
    classes = sorted({case.label for case in listing.cases if case.label})
    listing.notes.append(f"Classes, from the folders' names: {shortlist(classes)}.")
    unify_spellings(listing)


def attach_nnunet_split(listing: Listing, path: Path) -> None:
    """Each case's fold is the one of splits_final.json that validates on it."""
    index = NameIndex(case.name for case in listing.cases)
    folds: dict[str, int] = {}
    with decoding(path):
        for fold, split in enumerate(read_json(path)):
            for name in (name for text in split["val"] for name in index.find(text)):
                if folds.setdefault(name, fold) != fold:
                    listing.errors.append(f"{path} validates {name} in two folds.")
    listing.cases = [replace(case, fold=folds.get(case.name)) for case in listing.cases]


def volume_name(case: Case) -> str:
    """The name of a slice's volume, or of any other case itself."""
    return case.name if case.slice_index is None else case.name.rpartition("/")[0]


def _describe_columns(listing: Listing, settings: FolderSettings) -> None:
    """Settle which column names the patient, and say which of the others the records will hold."""
    titles = sorted({title for case in listing.cases for title in case.metadata})
    spare = [title for title in titles if title not in TITLES]
    if not (settings.patient_column or any(case.patient for case in listing.cases)):
        rows = {volume_name(case): case.metadata for case in listing.cases}.values()
        free = [
            title for title in spare if title != (getattr(settings, "fold_by", "") or "").casefold()
        ]
        cells = {title: [row.get(title, "") for row in rows] for title in free}
        if implied := implied_patient_column(cells):
            listing.cases = [
                replace(c, patient=c.metadata.get(implied) or None) for c in listing.cases
            ]
            listing.notes.append(f"The column “{implied}” is taken to name the patient.")
    if kept := [title for title in spare if may_be_stored(title, settings.kept_columns)]:
        grouping = "" if any(c.patient for c in listing.cases) else " No column names the patient."
        listing.notes.append(f"Columns kept for subgroups only: {shortlist(kept)}.{grouping}")
    if dropped := [title for title in spare if title not in kept]:
        listing.notes.append(
            f"Columns not kept, since they may be personal: {shortlist(dropped)}. To keep one for "
            "subgroups, name it in data.keep_columns=[...]."
        )


def _is_split_then_class(folders: list[str]) -> bool:
    return len(folders) == 2 and match_key(folders[0]) in SPLIT_FOLDERS


def whole_number(text: str, column: str, place: str) -> int:
    """A cell that a spreadsheet may have saved as 2.0."""
    if not (number := re.fullmatch(r"(\d+)([.,]0*)?", text)):
        raise UserError(f"{place}: {column} “{text}” is not a whole number.")
    return int(number[1])


def _described(case: Case, row: LabelRow | None) -> Case:
    if row is None:
        return case
    return replace(
        case,
        label=row.get("label") or case.label,
        patient=row.get("patient") or row.get("tooth") or case.patient,
        fold=int(row["fold"]) if row.get("fold") else None,
        metadata={name: cell for name, cell in row.items() if name not in ("patient", "fold")},
    )


def unify_spellings(*listings: Listing) -> None:
    """“Bridge” and “bridge” are one class, under its commonest spelling."""
    spelling: dict[str, str] = {}
    labels = Counter(case.label for listing in listings for case in listing.cases if case.label)
    for label, _ in labels.most_common():
        spelling.setdefault(match_key(label), label)
    for listing in listings:
        listing.cases = [
            replace(case, label=spelling[match_key(case.label)]) if case.label else case
            for case in listing.cases
        ]
