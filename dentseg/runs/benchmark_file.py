"""Write a benchmark's folder: all that a report needs to know of the data and of the task."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dentseg.data.dataset import Dataset
from dentseg.data.discovery.columns import may_be_stored
from dentseg.data.formats.instance_file import instance_file, instances_bytes
from dentseg.data.formats.picture_masks import write_mask
from dentseg.data.formats.tables import write_table
from dentseg.data.sources import SOURCE_COLUMN
from dentseg.data.splits.choosing import SPLIT_FILE
from dentseg.files import digest, read_json, replacing, write_json
from dentseg.parallel import thread_map
from dentseg.runs.identity import folder_name, task_identity
from dentseg.runs.migrations import FORMAT


def benchmark_folder(runs: Path, data: Dataset, task: str) -> Path:
    """The same data and split stay one benchmark when their folder is renamed, or mounted."""
    identity = [task_identity(data.reader.identity, data.label_set), data.fingerprints]
    name = folder_name(f"{data.name}-{task}", identity)
    return min(runs.glob(f"*-{name.rpartition('-')[2]}"), default=runs / name)


def write_benchmark(folder: Path, data: Dataset, task: Mapping[str, Any]) -> None:
    """benchmark.json, split.csv and the previews. `task` is the task's part of the first."""
    kept = data.settings.kept_columns + [SOURCE_COLUMN] * bool(data.sources)
    patients = data.patient_digests(data.fingerprints["data_fingerprint"])
    description = {
        "format": FORMAT,
        "name": data.name,
        **task,
        "labels": data.label_set.as_json(),
        "regions": data.settings.regions,
        "keep_columns": kept or None,
        "sources": data.sources,
        "subset": data.settings.subset,
        "ignore_labels": data.settings.ignore_labels or ["some labels"] * bool(data.ignored),
        "synthetic": data.synthetic,
        "folds": data.folds,
        "fold_by": data.fold_by,
        "fold_names": data.fold_names,
        "split_seed": data.split_seed,
        **data.fingerprints,
        "distance_unit": data.distance_unit,
        "excluded": data.excluded,
        "copies": data.copies,
        "notes": data.notes,
        "cases": {
            case.name: {
                "fold": data.split[case.name],
                "group": data.groups[case.name],
                "patient_digests": patients[case.name],
                "metadata": {k: v for k, v in case.metadata.items() if may_be_stored(k, kept)},
            }
            for case in data.cases
        },
    }
    with suppress(OSError, ValueError):
        if digest(read_json(folder / "benchmark.json")) == digest(description):
            return
    _write_previews(folder / "previews", data)
    rows = [{"image": n, "fold": fold, "group": data.groups[n]} for n, fold in data.split.items()]
    write_table(folder / SPLIT_FILE, rows)
    write_json(folder / "benchmark.json", description)


def _write_previews(folder: Path, data: Dataset) -> None:
    mouths = data.mouths

    def write(name: str) -> None:
        with replacing(folder / f"{name}.jpg", durable=False) as scratch:
            scratch.write_bytes(data.info[name].preview_jpeg())
        if name in mouths:
            with replacing(instance_file(folder, name), durable=False) as scratch:
                scratch.write_bytes(instances_bytes(mouths[name]))
        if name in data.ignored:
            with replacing(instance_file(folder, name), durable=False) as scratch:
                scratch.write_bytes(instances_bytes(data.ignored[name]))
        if name in data.masks:
            for file, mask in zip(
                data.label_set.mask_files(name), data.masks[name].preview(), strict=True
            ):
                with replacing(folder / file, durable=False) as scratch:
                    write_mask(scratch, mask)

    list(thread_map(write, data.info))
