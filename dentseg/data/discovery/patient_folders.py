"""Take a folder for a patient, where the images lie in one folder a patient."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from dentseg.data.cases import Case, Listing, match_key
from dentseg.data.discovery.columns import WHO
from dentseg.data.discovery.labels import SPLIT_FOLDERS, volume_name
from dentseg.data.settings import FolderSettings
from dentseg.errors import UserError, shortlist

PATIENT_NAME = re.compile(rf"({WHO}|case|p|id)[\W_]*[a-z]?\d+\w*")
PART_NAME = re.compile(r"(fold|split|batch|part|set)[\W_]*\d+")
FEWEST_FOLDERS = 5  # fewer, under other names, are batches or devices
SMALL_FOLDER = 4  # unless each holds no more cases than this


def folders_of(case: Case) -> list[str]:
    """From the outermost in, within its source."""
    return [match_key(folder) for folder in volume_name(case).split("/")[bool(case.source) : -1]]


def all_named(cases: Sequence[Case]) -> bool:
    """Where the user names every case's patient, her word is final."""
    return all(case.patient and "tooth" not in case.metadata for case in cases)


def patient_folders(listing: Listing, settings: FolderSettings) -> dict[str, str]:
    """Each case's patient, as a folder's name; with those above it, if namesakes are others."""
    classes = {match_key(case.label) for case in listing.cases if case.label}
    paths = {c.name: [f for f in folders_of(c) if f not in classes] for c in listing.cases}
    forced, found = bool(settings.patient_folders), {}
    if forced or (settings.patient_folders is None and not all_named(listing.cases)):
        found = _by_folder(paths, forced)
        others = sorted(
            {f for path in paths.values() for f in [*filter(_may_be_patient, path)][:1]}
        )
        if forced and not found:
            raise UserError("patient_folders=true, but no image lies in a subfolder.")
        if others and not found:
            listing.notes.append(
                f"Not taken for patients: {shortlist(others)}. If they are, set "
                "data.patient_folders=true."
            )
    places = defaultdict(set)
    for *above, folder in found.values():
        places[folder].add("/".join(above) + "/")
    twice = sorted(folder for folder, parents in places.items() if len(parents) > 1)
    if twice and settings.same_patients is None:
        raise UserError(
            f"These patients' folders are in {' and '.join(sorted(places[twice[0]]))} alike: "
            f"{shortlist(twice)}. Set data.same_patients=true if they are the same people, and "
            "data.same_patients=false if only their ids are."
        )
    listing.repeats_patient_ids = bool(twice)
    patients = {
        n: path[-1] if settings.same_patients else "/".join(path) for n, path in found.items()
    }
    if patients:
        listing.notes.append(
            f"Each of {len(set(patients.values()))} folders is taken for a patient. If they are "
            "not, set data.patient_folders=false."
        )
    return patients


def _may_be_patient(folder: str) -> bool:
    return folder not in SPLIT_FOLDERS and not PART_NAME.fullmatch(folder)


def _by_folder(paths: dict[str, list[str]], forced: bool) -> dict[str, tuple[str, ...]]:
    """Each case's path down to the outermost level of folders that looks like patients."""
    levels = defaultdict[int, dict[str, tuple[str, ...]]](dict)
    for name, path in paths.items():
        ends = [end for end, folder in enumerate(path, 1) if _may_be_patient(folder)]
        for depth, end in enumerate(ends):
            levels[depth][name] = tuple(path[:end])
    for level in levels.values():
        if all(PATIENT_NAME.fullmatch(path[-1]) for path in level.values()):
            return level
    for level in levels.values():
        sizes = Counter(path[-1] for path in level.values()).values()
        small = len(sizes) > 2 and median(sizes) <= SMALL_FOLDER
        if len(sizes) >= FEWEST_FOLDERS or small or (forced and len(sizes) > 1):
            return level
    return levels[0] if forced else {}
