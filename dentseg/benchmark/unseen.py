"""Refuse to score a model on an image or a patient that it, or an ancestor, was trained on."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from dentseg.data.cache import cached_array
from dentseg.data.dataset import Dataset
from dentseg.data.formats.images import read_image
from dentseg.data.splits.copies import find_copies
from dentseg.data.splits.folds import connect
from dentseg.data.splits.groups import original_name
from dentseg.data.splits.signatures import Signature, hash_table, is_among
from dentseg.errors import UserError, shortlist
from dentseg.parallel import thread_map
from dentseg.runs.lineage import Training
from dentseg.runs.migrations import read_versioned
from dentseg.terminal import say


def require_unseen(
    data: Dataset,
    scored: Collection[str],
    trainings: Sequence[Training],
    runs: Iterable[Path],
    group: str,
) -> None:
    """`runs` are folders that may hold the trainings' benchmarks. `group` is data or test."""
    benchmarks = _by_fingerprint(runs)
    for training in trainings:
        who = f"{training.model} was" if training.model else "the models were"
        whose = f"{training.data}, on which {who} trained"
        seen = _seen_images(data, training, benchmarks.get(training.data_fingerprint))
        if set(seen := _with_their_groups(data, seen)) & set(scored):
            raise UserError(
                f"{len(seen)} case(s) of {group}.root, or others of their patients, are also in "
                f"{whose}, so they cannot be scored. {_remedy(data, seen, group)}"
            )
        _require_other_patients(data, scored, training, whose, group)


def _with_their_groups(data: Dataset, names: Iterable[str]) -> list[str]:
    groups = {data.groups[name] for name in names}
    return [name for name, group in data.groups.items() if group in groups]


def _remedy(data: Dataset, seen: Sequence[str], group: str) -> str:
    own = "On the parent's own data, set init=ITS_MODEL_FOLDER and data.split=ITS_BENCHMARK."
    other = f"Leave them out with {group}.exclude=[{','.join(seen)}]."
    other = "Choose other data." if len(seen) == len(data.cases) else other
    return f"{other} {own}" if group == "data" else other


def _by_fingerprint(runs: Iterable[Path]) -> dict[str, Path]:
    found = {}
    for path in (path for folder in runs for path in folder.glob("*/benchmark.json")):
        with suppress(UserError, KeyError):
            found[read_versioned(path)["data_fingerprint"]] = path.parent
    return found


def _seen_images(data: Dataset, training: Training, benchmark: Path | None) -> list[str]:
    """Hashes tell re-encoded copies. The benchmark's previews also tell cropped and turned ones."""
    known, names = hash_table(training.images), list(data.info)
    trained = []
    if benchmark:
        trained = list(read_versioned(benchmark / "benchmark.json")["cases"])

    def search() -> np.ndarray:
        hashed = thread_map(lambda name: is_among(data.info[name].preview(), known), names)
        seen = {name for name, found in zip(names, hashed, strict=True) if found}
        if benchmark:
            seen |= _copies(data, benchmark, trained, known)
        return np.array([name in seen for name in names])

    key = [training.images, trained, {name: info.digest for name, info in data.info.items()}]
    found = dict(zip(names, cached_array("seen", key, search), strict=True))
    return sorted(name for name in names if found[name])


def _copies(data: Dataset, benchmark: Path, cases: Sequence[str], known: np.ndarray) -> set[str]:
    def preview(name: str) -> np.ndarray:
        return read_image(benchmark / "previews" / f"{name}.jpg")

    learnt = thread_map(lambda name: is_among(preview(name), known), cases)
    trained = [name for name, found in zip(cases, learnt, strict=True) if found]
    names = trained + list(data.info)

    @cache
    def signature(index: int) -> Signature:
        # Previews on both sides, since compression changes the texture of a small, faint image.
        name = names[index]
        return Signature.of(preview(name) if index < len(trained) else data.info[name].preview())

    ties = [list(map(str, pair)) for pair in find_copies(len(names), signature)]
    group = list(connect(map(str, range(len(names))), ties).values())
    seen = {*group[: len(trained)], *map(original_name, trained)} - {None}
    tested = zip(data.info, group[len(trained) :], strict=True)
    return {name for name, copies in tested if {copies, original_name(name)} & seen}


def _require_other_patients(
    data: Dataset, scored: Collection[str], training: Training, whose: str, group: str
) -> None:
    same, switch = data.settings.same_patients, f"{group}.same_patients=false"
    if training.patients is None:
        if any(data.patients.values()) and same is not False:
            raise UserError(
                f"{group}.root names its patients, but those of {training.data} are not known: a "
                "bundle does not tell them, nor does format 1. If it has none of them, set "
                f"{switch}. Else use the model's run; if that is of format 1, repeat its `train` "
                "command first."
            )
        return
    any_folder = group == "test" and data.settings.patient_folders is not False
    digests = data.patient_digests(training.data_fingerprint, any_folder)
    trained = set(training.patients)
    shared = _with_their_groups(data, [n for n, keys in digests.items() if trained & set(keys)])
    if same is False and (waived := [name for name in shared if name in scored]):
        say(f"{shortlist(waived)}: same ids as in {whose}; taken for other people by {switch}.")
    elif set(shared) & set(scored):
        if same:
            fault = f"are of patients of {whose};"
        else:
            fault = (
                f"have patient ids of {whose}. If only the ids are equal, set {switch}. If they "
                "are the same people,"
            )
        raise UserError(
            f"{len(shared)} cases of {group}.root {fault} leave them out with "
            f"{group}.exclude=[{','.join(shared)}]."
        )
