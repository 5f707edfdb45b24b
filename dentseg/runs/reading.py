"""Read records back. A damaged one is named, and the rest are still read."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dentseg.data.formats.tables import as_typed
from dentseg.data.targets import LabelSet
from dentseg.errors import UserError
from dentseg.metrics.measures import Mean, Measure, measure_from_json
from dentseg.runs.migrations import read_versioned
from dentseg.runs.writing import REDO, FoldFolder

RESULT_KEYS = {"model", "name", "settings", "fold", "seed", "metrics", "cost", "seconds"}
BENCHMARK_KEYS = {"name", "task", "synthetic", "folds", "cases", "distance_unit", "sections"}


@dataclass(frozen=True)
class Record:
    """One finished fold of one model and seed."""

    folder: Path
    result: dict[str, Any]
    cases: pd.DataFrame  # indexed by case

    @property
    def model(self) -> str:
        return str(self.result["model"])

    @property
    def fold(self) -> int:
        return int(self.result["fold"])


@dataclass
class Benchmark:
    """One task on one data set and split, with every record made on it."""

    folder: Path
    description: dict[str, Any]  # benchmark.json
    labels: LabelSet
    measures: list[Measure]  # the first is the headline
    records: list[Record] = field(default_factory=list)
    unfinished: dict[str, str] = field(default_factory=dict)  # fold → why it has no record
    fitted_on_all: list[Path] = field(default_factory=list)  # the finished `fold-all` folders

    @property
    def previews(self) -> Path:
        return self.folder / "previews"


def benchmark_folders(runs: Path) -> list[Path]:
    """`runs` may hold benchmarks, or be one."""
    if not runs.is_dir():
        raise UserError(f"There is no folder {runs}. Train something first, or set runs=DIR.")
    if (runs / "benchmark.json").exists():
        return [runs]
    found = {path.parent for path in runs.glob("*/benchmark.json")}
    return sorted(found | {path.parents[1] for path in runs.glob("*/*/seed-*")})


def fold_folders(benchmark: Path) -> list[FoldFolder]:
    """Finished or not."""
    return [FoldFolder(path) for path in sorted(benchmark.glob("*/seed-*/fold-*"))]


def read_cases(path: Path, measures: Sequence[Measure]) -> pd.DataFrame:
    """A cases.csv, indexed by case. Names and classes stay text, as they were typed."""
    as_text = dict.fromkeys(
        ["case", "label", "predicted", *(c for m in measures for c in m.text_columns)], as_typed
    )
    frame = pd.read_csv(path, converters=as_text, keep_default_na=False, na_values=[""])
    return frame.set_index("case")


def describe_benchmark(folder: Path) -> Benchmark:
    """Without its records."""
    description = read_versioned(folder / "benchmark.json")
    with suppress(KeyError, TypeError, AttributeError):
        labels = LabelSet.from_json(description["labels"])
        measures = [measure_from_json(stored) for stored in description["measures"]]
        unsafe = any({"", ".."} & set(name.split("/")) for name in description["cases"])
        if measures and description.keys() >= BENCHMARK_KEYS and not unsafe:
            return Benchmark(folder, description, labels, measures)
    raise UserError(f"{folder / 'benchmark.json'} is damaged. Run any job on its data again.")


def read_benchmark(folder: Path) -> Benchmark:
    """With its records, and the reason for each that is missing."""
    benchmark = describe_benchmark(folder)
    for fold in fold_folders(folder):
        if fold.path.name == "fold-all":
            benchmark.fitted_on_all += [fold.path] * fold.finished
            continue
        if not fold.finished:
            waiting = "running" if fold.running else "not finished"
            benchmark.unfinished[fold.title] = f"failed: {fold.error}" if fold.error else waiting
            continue
        try:
            benchmark.records.append(_read_record(fold, benchmark))
        except (UserError, OSError, ValueError, KeyError, TypeError) as error:
            benchmark.unfinished[fold.title] = f"damaged: {str(error).rstrip('.')}. {REDO}"
    return benchmark


def _read_record(fold: FoldFolder, benchmark: Benchmark) -> Record:
    description, result = benchmark.description, read_versioned(fold.path / "result.json")
    if missing := RESULT_KEYS - result.keys():
        raise ValueError(f"result.json lacks {', '.join(sorted(missing))}")
    if any(result[key] != description[key] for key in ("data_fingerprint", "split_fingerprint")):
        raise ValueError("it was made on other data or another split")
    if fold.path.parts[-2:] != (f"seed-{result['seed']}", f"fold-{result['fold']}"):
        raise ValueError("it belongs to another seed or fold")
    if fold.model != result["model"]:
        raise ValueError(f"it is a copy of a record of {result['model']}")
    return scored_record(fold.path, result, benchmark)


def scored_record(folder: Path, result: dict[str, Any], benchmark: Benchmark) -> Record:
    """With the folder's cases.csv. Raises ValueError unless that is whole."""
    cases, listed = read_cases(folder / "cases.csv", benchmark.measures), benchmark.description
    expected = [name for name, case in listed["cases"].items() if case["fold"] == result["fold"]]
    if sorted(cases.index) != sorted(expected):
        raise ValueError("cases.csv does not hold the fold's cases")
    # A measure that came after the record follows from its cases, as far as they have its columns.
    for measure in (m for m in benchmark.measures[1:] if m.name not in result["metrics"]):
        with suppress(KeyError):
            if np.isfinite(score := measure.fitted_to(cases).of(cases)):
                result["metrics"][measure.name] = score
    main = [measure for measure in benchmark.measures if measure.main]
    if not all(_is_whole(measure, cases, result["metrics"]) for measure in main):
        raise ValueError("scores are missing or out of range")
    return Record(folder, result, cases.loc[expected])


def _is_whole(measure: Measure, cases: pd.DataFrame, metrics: dict[str, float]) -> bool:
    measure = measure.fitted_to(cases)
    terms = measure.terms(cases)
    if not np.isfinite(terms).all() or any("" in set(cases[c]) for c in measure.text_columns):
        return False
    if np.isnan(measure.score(terms.sum(0))):  # no case of this fold counts
        return True
    score = float(metrics[measure.name])
    least = -1 if measure.name.endswith("kappa") else 0
    return bool(np.isfinite(score)) if isinstance(measure, Mean) else least <= score <= 1
