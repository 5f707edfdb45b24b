"""Recognise how a data folder is laid out, and list its cases."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dentseg.data.cases import Case, Listing, match_key
from dentseg.data.discovery.folders import (
    IMAGE_FOLDERS,
    all_files,
    child,
    files_in,
    image_files,
    stem_within,
    subfolders,
)
from dentseg.data.discovery.ledger import Ledger
from dentseg.data.discovery.mask_sets import MASK_FOLDERS, MaskSet, choose_masks
from dentseg.data.discovery.pairing import masks_beside_images, pair
from dentseg.data.discovery.predictions import prefer_edited
from dentseg.data.formats.annotations import EXPORT_ADVICE, read_annotation, read_collection
from dentseg.data.formats.images import is_image
from dentseg.data.formats.legends import LEGEND_READERS
from dentseg.data.formats.review import is_review
from dentseg.errors import UserError, shortlist

TABLE_FILE = "predictions.csv"
LABELS_FILE, NNUNET_SPLIT_FILE = "labels.csv", "splits_final.json"
FOREIGN_SUFFIXES = (".xml", ".json", ".csv", ".nrrd", ".mha", ".mhd", ".npy", ".npz", ".roi")
FURTHER_CHANNEL = re.compile(r"_000[1-9]$")
DEEPEST = 4  # how far below the root an images folder is looked for

EXPECTED = (
    "dentseg reads images/ beside masks/ or annotations/, Tufts' Radiographs/ beside "
    "Segmentation/teeth_mask/, nnU-Net's imagesTr/ beside labelsTr/, and for classifiers images/ "
    "with labels.csv or one folder a class. docs/data.md says where to get Tufts and the open sets."
)


class NoMasksError(UserError):
    """A folder has images and no masks, which only a review can make up for."""


def list_cases(root: Path, with_masks: bool, patterns: Sequence[str] = ()) -> Listing:
    """The cases of any built-in layout. `patterns` are the labels that the masks should have."""
    parts = _parts(root, DEEPEST) or _bare_parts(root, with_masks)
    shared = Path(os.path.commonpath([home for home, _ in parts]))
    listing, layouts, used = Listing(""), set(), set[Path]()
    for home, folder in parts:
        prefix = "".join(f"{name}/" for name in home.relative_to(shared).parts)
        images = image_files(folder)
        cases = [Case(stem_within(path, folder), path) for path in images]
        layout = f"{folder.name}/"
        if with_masks:
            sets = choose_masks(root, ledger := Ledger(home), folder, patterns)
            cases, faults = _paired(cases, sets, home, folder)
            if sets[0].has_predictions:
                cases, unreviewed, torn = prefer_edited(cases, sets[1:], ledger)
                listing.unreviewed += [prefix + name for name in unreviewed]
                faults |= torn
            listing.faults |= {prefix + name: fault for name, fault in faults.items()}
            layout += f" with {' and '.join(masks.place for masks in sets)}"
            used.update(home / name for name in ledger.stamps if name.startswith("review"))
            used.update(*(masks.paths for masks in sets))
        used.update(images)
        layouts.add(layout)
        listing.cases += [replace(case, name=prefix + case.name) for case in cases]
    if not listing.cases:
        raise UserError(f"{root} holds no images. {EXPECTED}")
    listing.layout = " and ".join(sorted(layouts))
    listing.notes += _unread(root, used)
    return listing


def _paired(
    cases: list[Case], sets: list[MaskSet], home: Path, folder: Path
) -> tuple[list[Case], dict[str, str]]:
    """`pair` with the first set. If nothing pairs, names the files that other tools left."""
    if channels := [
        c.image
        for c in cases
        if match_key(folder.name) == "imagestr" and FURTHER_CHANNEL.search(c.name)
    ]:
        raise UserError(
            f"{channels[0]} is a further channel of its case, and dentseg reads one. Move all but "
            "the radiographs' channel, _0000, out of the folder."
        )
    mask_paths = sets[0].paths if sets else set()
    paired, faults = pair(
        [c for c in cases if c.image not in mask_paths], sets[0].masks if sets else []
    )
    if not any(case.mask for case in paired):
        foreign = [
            p
            for p in all_files(home)
            if p.name.lower().endswith(FOREIGN_SUFFIXES) and not _is_known(p)
        ]
        if foreign:
            raise UserError(
                f"{folder} has no masks that dentseg reads; {shortlist(foreign, 3)} may be another "
                f"tool's own format. {EXPORT_ADVICE}"
            )
        if not sets:
            raise NoMasksError(f"{folder} has no masks beside it, so no pairs. {EXPECTED}")
    return paired, faults


def _is_known(path: Path) -> bool:
    if match_key(path.name) in (*LEGEND_READERS, LABELS_FILE, NNUNET_SPLIT_FILE, TABLE_FILE):
        return True
    with suppress(UserError):
        return path.suffix.lower() == ".json" and bool(
            read_collection(path) or read_annotation(path)
        )
    return False


def _unread(root: Path, used: set[Path]) -> list[str]:
    """Nothing is dropped silently: not a stray table, nor a folder under an unknown name."""
    by_folder, known = defaultdict(list), {LABELS_FILE, NNUNET_SPLIT_FILE, *LEGEND_READERS}
    known.add(TABLE_FILE)
    for path in all_files(root):
        if path not in used and match_key(path.name) not in known and not is_review(path):
            by_folder[path.parent].append(path.relative_to(root))
    places = [
        shortlist(paths) if len(paths) < 4 else f"{len(paths)} files in {paths[0].parent}/"
        for paths in by_folder.values()
    ]
    return [f"Not read: {shortlist(places, 12)}."] if places else []


def name_clashes(cases: list[Case]) -> list[str]:
    """An error for each set of files that would give one case's name."""
    files = defaultdict(list)
    for case in cases:
        files[match_key(case.name)].append(case.image)
    return [
        f"{' and '.join(map(str, paths))} would be the same case. Rename or remove one."
        for paths in files.values()
        if len(paths) > 1
    ]


def _parts(folder: Path, depth: int) -> list[tuple[Path, Path]]:
    """Each (home, its images folder); Train/ and Test/ are two homes."""
    images = child(folder, IMAGE_FOLDERS)
    here = [(folder, images)] if images and images.is_dir() else []
    taken = {*IMAGE_FOLDERS, *MASK_FOLDERS, "segmentation"}
    below = [sub for sub in subfolders(folder) if match_key(sub.name) not in taken] if depth else []
    return here + [part for sub in below for part in _parts(sub, depth - 1)]


def _bare_parts(root: Path, with_masks: bool) -> list[tuple[Path, Path]]:
    """No images folder: class folders, or pictures with their annotations beside them."""
    while len(inside := subfolders(root)) == 1 and not any(map(is_image, files_in(root))):
        root = inside[0]
    files = all_files(root)
    described = any(
        p.name.lower().endswith(FOREIGN_SUFFIXES) and match_key(p.name) != LABELS_FILE
        for p in files
    )
    if with_masks and not (described or masks_beside_images(files, root)):
        found = "images, but no masks to pair them with" if image_files(root) else "no images"
        raise NoMasksError(f"{root} holds {found}. {EXPECTED}")
    return [(root, root)]
