"""Find the sets of masks beside a folder of images, and choose the one to read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dentseg.data.cases import match_key
from dentseg.data.discovery.folders import (
    all_files,
    child,
    files_in,
    image_files,
    stem_within,
    subfolders,
)
from dentseg.data.discovery.label_names import find_labels, matches
from dentseg.data.discovery.ledger import Ledger
from dentseg.data.discovery.pairing import (
    NamedMask,
    annotation_files,
    mask_files,
    masks_beside_images,
)
from dentseg.data.formats.annotations import read_collection
from dentseg.data.formats.legends import LEGEND_READERS
from dentseg.data.formats.review import is_review
from dentseg.data.mask_files import MaskFile
from dentseg.errors import UserError, shortlist

MASK_FOLDERS = (
    "masks",
    "mask",
    "teeth_mask",
    "labelstr",
    "masks_machine",
    "segmentationclass",
    "annotations",
    "ann",
)


@dataclass(frozen=True)
class MaskSet:
    """The masks in one place, each with the name that pairs it with an image."""

    place: str  # in words
    masks: list[NamedMask]
    has_predictions: bool = False  # known for the set that is chosen

    @property
    def paths(self) -> set[Path]:
        return {mask.path for _, mask in self.masks}

    @property
    def is_labelled(self) -> bool:
        """Whether its labels are known without decoding a picture."""
        return any(mask.is_annotation or mask.label for _, mask in self.masks)


def choose_masks(
    root: Path, ledger: Ledger, images: Path, patterns: Sequence[str]
) -> list[MaskSet]:
    """The first set or the one that has the labels asked for, and any that `predict` wrote with it.

    The ledger is that of the folder which holds `images`.
    """
    home = ledger.folder
    sets = _mask_sets(home, images, patterns, first=["annotations"] if ledger.stamps else [])
    if patterns:
        sets = iter(_best_match_first(list(sets), root, patterns))
    if not (chosen := next(sets, None)):
        return []
    if not ledger.predicted(chosen.paths):
        return [chosen]
    others = [other for other in sets if other.paths - chosen.paths]
    for other in others:
        if other.paths - ledger.predicted(other.paths):
            raise UserError(
                f"In {home}, `dentseg predict` wrote into {chosen.place}, which would hide your "
                f"own {other.place}. Move one of the two out of the data folder."
            )
    # A folder of classes is also found as a plain set, with the same files.
    return [
        replace(chosen, has_predictions=True),
        *(o for i, o in enumerate(others) if not any(o.paths & e.paths for e in others[:i])),
    ]


def _best_match_first(sets: list[MaskSet], root: Path, patterns: Sequence[str]) -> list[MaskSet]:
    """If none has any of the labels, the richest comes first, and its labels are offered."""
    merits = []
    sets = sorted(sets, key=lambda masks: not masks.is_labelled)
    for masks in sets if len(sets) > 1 else ():
        found = find_labels([mask for _, mask in masks.masks], root, by_value=True)
        merits.append((sum(bool(found.matching(p)) for p in patterns), len(found.names)))
        if merits[-1][0] == len(patterns):
            break
    if merits:
        sets.insert(0, sets.pop(merits.index(max(merits))))
    return sets


def _mask_sets(
    home: Path, images: Path, patterns: Sequence[str], first: list[str]
) -> Iterator[MaskSet]:
    """Every place that holds masks, the preferred one first."""
    tufts = child(home, ["segmentation"])
    subsets = {match_key(path.parent.relative_to(images).as_posix()) for path in all_files(images)}
    subsets -= {"."}
    folders = [child(home, [name]) for name in dict.fromkeys([*first, *MASK_FOLDERS, "labels"])]
    if tufts and tufts.is_dir():
        if layers := _class_folders(home, tufts, images, patterns):
            yield layers
        folders.insert(0, child(tufts, ["teeth_mask"]))
    for folder in folders:
        if not (folder and folder.is_dir()):
            continue
        files, place = all_files(folder), f"{folder.relative_to(home).as_posix()}/"
        # Annotation tools leave copies of the radiographs beside their files.
        drawn = match_key(folder.name).startswith("ann") and annotation_files(
            files, folder, subsets
        )
        if not drawn and (layers := _class_folders(home, folder, images, patterns)):
            yield layers
        if masks := drawn or mask_files(files, folder):
            yield MaskSet(place, masks)
        elif match_key(folder.name) == "labels" and (masks := _yolo_files(files, folder)):
            yield MaskSet(f"YOLO's {place}", masks)
    if tufts and tufts.is_dir() and (polygons := child(tufts, ["teeth_polygon.json"])):
        yield MaskSet(f"{tufts.name}/{polygons.name}", annotation_files([polygons], tufts))
    if masks := masks_beside_images(all_files(images), images):
        yield MaskSet("masks beside the images", masks)
    if masks := annotation_files(all_files(images), images, subsets):
        yield MaskSet("annotations beside the images", masks)
    beside = (p for p in files_in(home) if p.suffix.lower() == ".json" and not is_review(p))
    if coco := list(filter(read_collection, beside)):
        yield MaskSet(shortlist(path.name for path in coco), annotation_files(coco, home, subsets))


def _yolo_files(files: Sequence[Path], folder: Path) -> list[NamedMask]:
    texts = [
        p for p in files if p.suffix.lower() == ".txt" and p.name.casefold() not in LEGEND_READERS
    ]
    return [(stem_within(path.with_suffix(""), folder), MaskFile(path)) for path in texts]


def _class_folders(
    home: Path, folder: Path, images: Path, patterns: Sequence[str]
) -> MaskSet | None:
    """`masks/caries/` beside `masks/mandible/`. A subfolder that the images share is none."""
    parts = {match_key(sub.name) for sub in subfolders(images)}
    classes = [sub for sub in subfolders(folder) if match_key(sub.name) not in parts]
    asked = [sub for sub in classes if any(matches(sub.name, pattern) for pattern in patterns)]
    # If a pattern fits none, all are listed, so that the message can offer them.
    all_fit = all(any(matches(sub.name, pattern) for sub in asked) for pattern in patterns)
    masks = [
        (name, replace(mask, label=sub.name))
        for sub in (asked if all_fit else classes)
        for name, mask in mask_files(image_files(sub), sub)
    ]
    place = f"one folder a class in {folder.relative_to(home).as_posix()}/"
    return MaskSet(place, masks) if masks else None
