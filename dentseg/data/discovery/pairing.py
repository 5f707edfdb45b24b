"""Pair images with masks by name, never by order."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from dentseg.data.cases import Case, match_key
from dentseg.data.discovery.folders import IMAGE_FOLDERS, stem_within
from dentseg.data.formats.annotations import read_collection
from dentseg.data.formats.images import is_image, without_suffix
from dentseg.data.formats.legends import LEGEND_READERS
from dentseg.data.formats.review import is_review
from dentseg.data.mask_files import MaskFile, MaskLayers, MaskSource

MASK_WORD = r"(mask|masks|seg|segmentation|label|gt)"
MASK_AFFIX = re.compile(rf"[_\-. ]{MASK_WORD}$|(?<![^/]){MASK_WORD}[_\-. ]", re.IGNORECASE)
NNUNET_CHANNEL = re.compile(r"_0000$")

NamedMask = tuple[str, MaskFile]


class NameIndex:
    """Finds the case that a mask, a table row or a setting refers to.

    Either side may leave out leading folders, but the folders that both give must agree.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._whole: dict[str, set[str]] = defaultdict(set)
        self._ending: dict[str, set[str]] = defaultdict(set)
        for name in names:
            self._whole[match_key(name)].add(name)
            for ending in _endings(match_key(name)):
                self._ending[ending].add(name)
                self._ending[NNUNET_CHANNEL.sub("", ending)].add(name)

    def find(self, text: str) -> list[str]:
        """No name, one, or several if the text is ambiguous. The text is never used as a path."""
        key = match_key(without_suffix(text.replace("\\", "/")))
        *folders, stem = key.split("/")
        plain = "/".join([*(part for part in folders if part not in (".", *IMAGE_FOLDERS)), stem])
        tries = [(self._whole, key), (self._whole, plain), (self._ending, plain)]
        tries += [(self._whole, ending) for ending in _endings(plain)]
        return next((sorted(names[form]) for names, form in tries if form in names), [])

    def find_whole(self, text: str) -> list[str]:
        """Only a name with all of its folders, in any letter case and with a suffix or without."""
        forms = (match_key(form) for form in (text, without_suffix(text)))
        return next((sorted(self._whole[form]) for form in forms if form in self._whole), [])

    def find_for_mask(self, name: str) -> list[str]:
        return self.find(name) or self.find(MASK_AFFIX.sub("", name))


def mask_files(files: Sequence[Path], folder: Path) -> list[NamedMask]:
    """Pictures if there are any, or else annotations."""
    if pictures := list(filter(is_image, files)):
        return [(stem_within(path, folder), MaskFile(path)) for path in pictures]
    return annotation_files(files, folder)


def masks_beside_images(files: Sequence[Path], folder: Path) -> list[NamedMask]:
    """NAME_mask.png beside NAME.jpg, as Roboflow exports them."""
    pictures = {stem_within(path, folder): path for path in filter(is_image, files)}
    return [
        (name, MaskFile(path))
        for name, path in pictures.items()
        if MASK_AFFIX.search(name) and MASK_AFFIX.sub("", name) in pictures
    ]


def annotation_files(
    files: Sequence[Path], folder: Path, subsets: Collection[str] = ()
) -> list[NamedMask]:
    """One for each JSON file, and for each image of a COCO or Tufts file.

    `subsets` are the subfolders of the images, in lower case.
    """
    masks: list[NamedMask] = []
    for path in (path for path in files if path.suffix.lower() == ".json" and not is_review(path)):
        if entries := read_collection(path):
            # Subsets reuse file names, so each file speaks of the subfolder that it is named after.
            places = (path.parent.relative_to(folder).as_posix(), path.stem.partition("_")[2])
            prefix = next((f"{place}/" for place in places if match_key(place) in subsets), "")
            for entry in entries:
                name = entry if "/" in entry.replace("\\", "/") else prefix + entry
                masks.append((name, MaskFile(path, entry)))
        elif path.name.casefold() not in LEGEND_READERS:
            masks.append((stem_within(path.with_suffix(""), folder), MaskFile(path)))
    return masks


def pair(cases: Sequence[Case], masks: Sequence[NamedMask]) -> tuple[list[Case], dict[str, str]]:
    """The cases with their masks, and what is wrong with each name that is not a pair."""
    index, faults = NameIndex(case.name for case in cases), {}
    found: dict[str, list[MaskFile]] = defaultdict(list)
    for name, mask in masks:
        if len(owners := index.find_for_mask(name)) == 1:
            found[owners[0]].append(mask)
        else:
            problem = f"could belong to {' or '.join(owners)}" if owners else "has no image"
            faults[without_suffix(name)] = f"The mask {mask.entry or mask.path} {problem}."
    classes = {mask.label for _, mask in masks if mask.label}
    for case in cases:
        files = found[case.name]
        if len({mask.label for mask in files}) < len(files):
            paths = ", ".join(str(mask.path) for mask in files)
            faults[case.name] = f"{case.image} has several masks: {paths}. Keep one."
        elif files and (missing := classes - {mask.label for mask in files}):
            faults[case.name] = (
                f"{case.image} has no mask in {'/ or '.join(sorted(missing))}/. "
                "An image without that class needs an empty one."
            )
    return [replace(case, mask=_source(found[case.name])) for case in cases], faults


def _source(files: Sequence[MaskFile]) -> MaskSource | None:
    return MaskLayers(files) if files and files[0].label else next(iter(files), None)


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
