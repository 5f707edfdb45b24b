"""Which labels a set of mask files holds, and under which names the user may ask for them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import median

import numpy as np

from dentseg.data.cache import cached_array
from dentseg.data.cases import match_key
from dentseg.data.formats.annotations import read_annotation
from dentseg.data.formats.legends import LEGEND_READERS, Legend, read_legend
from dentseg.data.formats.picture_masks import FOREGROUND
from dentseg.data.formats.value_masks import ValueScan, scan_values
from dentseg.data.mask_files import MaskFile
from dentseg.errors import UserError, shortlist
from dentseg.files import FileVersion
from dentseg.parallel import thread_map
from dentseg.terminal import progress

VOID = re.compile(r"[\W_]*(ignored?|void|unlabell?ed)([\W_]+(label|region))?[\W_]*", re.I)
BACKGROUND = re.compile(r"[\W_]*background[\W_]*", re.IGNORECASE)
PLAIN_VALUES = {"1", "255", "65535"}  # each is a usual way to write the one foreground
GROUND = {"0", "#000000"}
FEWEST_TEETH = 5  # four values may be the quadrants
WIDEST_TOOTH = 0.6  # of all that is painted; a jaw, or a rim around the teeth, is as wide as all


@dataclass
class FoundLabels:
    """The labels of a set of mask files: shapes' labels, folders, values or colours."""

    names: dict[str, set[str]] = field(default_factory=dict)  # as shown → as stored
    synonyms: dict[str, set[str]] = field(default_factory=dict)  # values and colours, likewise
    unnamed: set[str] = field(default_factory=set)  # the names that are only a value or a colour
    places: dict[str, Path] = field(default_factory=dict)  # a file for each name that files hold
    ignored: set[str] = field(default_factory=set)  # the stored labels of `ignore_labels`

    def refuse_void(self) -> None:
        """Unless the user has named it, a label such as “ignore” must not become background."""
        for name, example in self.places.items():
            if VOID.fullmatch(name) and name not in self.names_within(self.ignored):
                raise UserError(
                    f"Masks such as {example} have the label “{name}”, and dentseg cannot leave "
                    "pixels out of the loss. Annotate those pixels, or exclude the cases. To train "
                    f"on them as background and not score them, set data.ignore_labels=[{name}]."
                )

    def matching(self, pattern: str) -> list[str]:
        """The stored labels whose name fits the pattern, or else whose value or colour it is."""
        named = self.stored(name for name in self.names if matches(name, pattern))
        return named or sorted(self.synonyms.get(match_key(pattern), ()))

    def stored(self, names: Iterable[str]) -> list[str]:
        return sorted({label for name in names for label in self.names[name]})

    def names_within(self, stored: Iterable[str]) -> list[str]:
        """The names whose labels are all among these."""
        labels = set(stored)
        return [name for name, parts in self.names.items() if parts <= labels]


def matches(name: str, pattern: str) -> bool:
    """In any letter case; * stands for any text."""
    name, pattern = match_key(name), match_key(pattern)
    return name == pattern or fnmatchcase(name, pattern)


def find_labels(files: Sequence[MaskFile], root: Path, by_value: bool) -> FoundLabels:
    """Unless `by_value`, pictures that plainly hold one class have the one label FOREGROUND."""
    labels = {file.label for file in files if file.label}
    pictures = [file.path for file in files if not (file.is_annotation or file.label)]
    results = progress(thread_map(_scan, pictures), "Finding labels", len(pictures))
    scans = dict(zip(pictures, results, strict=True))
    values: dict[str, Path] = {}  # each stored value, with a file that has it
    places: dict[str, Path] = {}
    for file in (file for file in files if file.is_annotation):
        try:
            drawn = read_annotation(file.path, file.entry).labels
        except UserError:  # named when it is drawn
            continue
        if file.path.suffix.lower() == ".txt":
            values |= dict.fromkeys(drawn, file.path)
            continue
        places |= dict.fromkeys(drawn - labels, file.path)
        labels |= drawn
    # Asked for by value, a few faint values may be thin regions. Otherwise they are soft edges.
    blurred = [
        path for path, scan in scans.items() if scan.blurred and not (by_value and scan.widths)
    ]
    exact = {path: scans[path] for path in scans.keys() - set(blurred)}
    values |= {label: path for path, scan in exact.items() for label in scan.widths}

    found = _named(values, legend := _legend([*values.values(), *blurred], root))
    places |= {name: values[min(stored)] for name, stored in found.names.items()}
    plain = not found.names if by_value else _is_one_class([*exact.values()])
    if pictures and plain and found.unnamed == found.names.keys():
        found = _one_region(legend, blurred) if blurred or not by_value else FoundLabels()
    elif blurred:
        raise _not_by_value(blurred[0])
    drawn_too = {label: {label, *found.names.get(label, ())} for label in labels}
    found.names = dict(sorted((found.names | drawn_too).items()))
    found.places = {name: path for name, path in places.items() if name in found.names}
    return found


def _scan(path: Path) -> ValueScan:
    version = FileVersion.of(path)

    def compute() -> np.ndarray:
        scan = scan_values(path)
        version.require_unchanged()
        return np.array(json.dumps(asdict(scan)))

    with suppress(UserError):  # named when it is read
        return ValueScan(**json.loads(str(cached_array("values", version.digest, compute))))
    return ValueScan({})


def _is_one_class(scans: Sequence[ValueScan]) -> bool:
    """One value for all, or one value a tooth: many, each in a narrow place of its own."""
    labels = {label for scan in scans for label in scan.widths}
    values = {label.partition("/")[0] for label in labels}
    if all(len(scan.widths) <= 1 for scan in scans):
        return len(labels) <= 1 or values <= PLAIN_VALUES
    widths = defaultdict(list)
    for scan in (scan for scan in scans if len(scan.widths) >= FEWEST_TEETH):
        for label, width in scan.widths.items():
            widths[label].append(width)
    if not widths or max(map(median, widths.values())) >= WIDEST_TOOTH:
        return False
    if "" in values:  # colours have no order, and may be drawn anew for each image
        return True
    # A value that never lies among teeth, or far from their numbers, is some other class.
    gaps = np.diff(sorted(map(int, values)))
    return labels == widths.keys() and bool((gaps <= max(20, 4 * np.median(gaps))).all())


def _one_region(legend: Legend, blurred: Sequence[Path]) -> FoundLabels:
    """Soft edges leave no value to look up, so the legend must name one class only."""
    names = [name for name, keys in legend.items() if keys - GROUND] if blurred else []
    if len(names) > 1:
        raise _not_by_value(blurred[0])
    return FoundLabels({names[0] if names else FOREGROUND: {FOREGROUND}})


def _not_by_value(path: Path) -> UserError:
    return UserError(
        f"{path} is a JPEG or has blurred edges, so its classes cannot be told by value. "
        "Export it as PNG, without smoothing."
    )


def _named(values: Mapping[str, Path], legend: Legend) -> FoundLabels:
    synonyms: dict[str, set[str]] = defaultdict(set)
    for label in values:
        for synonym in filter(None, label.split("/")):
            synonyms[synonym].add(label)
    listed = {
        name: set().union(*(synonyms.get(key, ()) for key in legend[name])) for name in legend
    }
    found = FoundLabels({name: labels for name, labels in listed.items() if labels}, dict(synonyms))
    # Where files order their palettes differently, an index means nothing and the colour does.
    by_colour = any(key.startswith("#") and len(same) > 1 for key, same in synonyms.items())
    for label in values.keys() - set().union(*listed.values()):
        value, _, colour = label.partition("/")
        found.unnamed.add(name := colour if colour and (by_colour or not value) else value)
        found.names.setdefault(name, set()).add(label)
    return found


def _legend(masks: Sequence[Path], root: Path) -> Legend:
    """From the files that name values, in the masks' folders and above."""
    above = {up for folder in {path.parent for path in masks} for up in (folder, *folder.parents)}
    folders = sorted(folder for folder in above if folder.is_relative_to(root))
    files = [p for f in folders for p in sorted(f.iterdir()) if p.name.casefold() in LEGEND_READERS]
    legends = [legend for legend in map(read_legend, files) if legend]
    if any(legend != legends[0] for legend in legends):
        raise UserError(f"{shortlist(files)} name the masks' values differently. Make them agree.")
    return legends[0] if legends else {}
