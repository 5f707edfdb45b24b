"""Which cases must share a fold: copies, one patient's images and one volume's slices."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dentseg.data.cache import cached_array
from dentseg.data.cases import Case
from dentseg.data.discovery.patient_folders import all_named
from dentseg.data.formats.decoding import patient_key
from dentseg.data.info import ImageInfo
from dentseg.data.splits.copies import find_copies
from dentseg.data.splits.folds import connect, members

ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{16,}")


@dataclass
class Patients:
    """Who the cases of one folder, or of several, belong to."""

    ties: list[list[str]] = field(default_factory=list)  # cases that must share a fold
    keys: dict[str, list[str]] = field(default_factory=dict)  # `patient_key`s, by case
    notes: list[str] = field(default_factory=list)


def find_patients(
    cases: Sequence[Case], infos: dict[str, ImageInfo], folders: dict[str, str]
) -> Patients:
    """Within one source, from its table, its DICOM files and its patients' `folders`."""
    notes: list[str] = []
    named = {case.name: patient_key(case.patient) for case in cases if case.patient}
    from_dicom = _dicom_patients(infos, [] if all_named(cases) else notes)
    ties = _sharing(named.items()) + _sharing(_volumes(cases).items()) + _sharing(folders.items())
    ties += [] if all_named(cases) else _sharing(from_dicom.items())
    by_folder = {name: patient_key(path.rpartition("/")[2]) for name, path in folders.items()}
    origins = (named, from_dicom, by_folder)
    keys = {c.name: sorted({k[c.name] for k in origins if c.name in k}) for c in cases}
    return Patients(ties, keys, notes)


def across_sources(cases: Sequence[Case], keys: dict[str, list[str]]) -> list[list[str]]:
    """The sets of cases that have one patient id in two sources or more."""
    source = {case.name: case.source for case in cases}
    shared = _sharing((name, key) for name, own in keys.items() for key in own)
    return [names for names in shared if len({source[name] for name in names}) > 1]


def original_name(case: str) -> str | None:
    """Roboflow names each of an image's augmented copies ORIGINAL.rf.HASH."""
    found = ROBOFLOW_COPY.fullmatch(case.rpartition("/")[2])
    return found and found[1]


def _sharing(keyed: Iterable[tuple[str, object]]) -> list[list[str]]:
    """The sets of names that have a key in common."""
    names = defaultdict(list)
    for name, key in keyed:
        if key is not None:
            names[key].append(name)
    return [found for found in names.values() if len(found) > 1]


def _volumes(cases: Sequence[Case]) -> dict[str, Path]:
    return {case.name: case.image for case in cases if case.slice_index is not None}


def copies_among(cases: Sequence[Case], infos: dict[str, ImageInfo]) -> list[list[str]]:
    """Sets of copies. Slices of one volume are never copies of each other, nor are blank ones."""
    volumes, source = _volumes(cases), {case.name: case.source for case in cases}
    names = [name for name, info in infos.items() if not info.blank]
    identical = _sharing((name, infos[name].digest) for name in names)
    repeats = {name for found in identical for name in found[1:]}
    distinct = [name for name in names if name not in repeats]

    def search() -> np.ndarray:
        return np.array(find_copies(len(distinct), lambda i: infos[distinct[i]].signature()), int)

    pairs = cached_array("copies", [infos[name].digest for name in distinct], search)
    ties = identical + [[distinct[first], distinct[second]] for first, second in pairs]
    ties += _sharing((n, (source[n], original_name(n))) for n in names if original_name(n))
    ties = [tie for tie in ties if len({volumes.get(name, name) for name in tie}) > 1]
    return [found for found in members(connect(names, ties)).values() if len(found) > 1]


def _dicom_patients(infos: dict[str, ImageInfo], notes: list[str]) -> dict[str, str]:
    keys = {name: info.patient_key for name, info in infos.items() if info.patient_key}
    shared = _sharing(keys.items())
    # Anonymisers give everybody one id.
    placeholder = {name for names in shared if len(names) > len(infos) / 2 for name in names}
    if placeholder:
        notes.append(
            "Most cases have one DICOM patient id, which is taken as a placeholder. "
            "If a patient has several images, name the patients in labels.csv."
        )
    if real := len(shared) - bool(placeholder):
        notes.append(f"{real} DICOM patients have several images, kept in one fold.")
    return {name: key for name, key in keys.items() if name not in placeholder}
