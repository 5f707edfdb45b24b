"""Read scores on an external test set as a benchmark of one fold, so that all statistics apply.

The set is described in `<benchmark>/tests/<set>/`, and a model's scores lie in `tests/<set>/` of
its fold or its ensemble. Every fold of a model meets the same cases, as its seeds would.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from dentseg.errors import UserError
from dentseg.runs.migrations import read_versioned
from dentseg.runs.reading import Benchmark, describe_benchmark, read_cases, scored_record

TESTS = "tests"
MODEL_KEYS = ("model", "name", "family", "settings", "cost", "fraction", "ancestors")
AGAIN = "Run `evaluate test.root=DIR` again"


def tests_of(benchmark: Benchmark, model: str | None = None) -> list[Benchmark]:
    """Of its whole folds and its ensembles, or of just one model's."""
    holders = [record.folder for record in benchmark.records] + benchmark.fitted_on_all
    holders += sorted(benchmark.folder.glob("*/ensemble-*"))
    places = (holder.relative_to(benchmark.folder) for holder in holders)
    by_set = defaultdict(list)
    for place in (place for place in places if model in (None, place.parts[0])):
        for path in sorted((benchmark.folder / place).glob(f"{TESTS}/*/result.json")):
            by_set[path.parent.name].append(path.parent)
    return [
        read_test(benchmark.folder / TESTS / name, folders, benchmark)
        for name, folders in sorted(by_set.items())
    ]


def read_test(described: Path, folders: Iterable[Path], home: Benchmark | None = None) -> Benchmark:
    """The set that is `described` there, with a record from each folder of scores.

    With their benchmark as `home`, a model's folds are its trainings. Without, each stands alone.
    """
    folders = list(folders)
    try:
        test = describe_benchmark(described)
    except UserError:
        if home is None:
            raise
        test = _undescribed(described, folders, home)
    trainings = Counter[str]()
    for folder in folders:
        try:
            result = _as_record(read_versioned(folder / "result.json"), folder.parents[1], not home)
            result["seed"] = trainings[result["model"]]
            test.records.append(scored_record(folder, result, test))
            trainings[result["model"]] += 1
        except (UserError, OSError, ValueError, KeyError, TypeError) as error:
            title = "/".join(folder.parts[-5:])
            test.unfinished[title] = f"damaged: {str(error).rstrip('.')}. Delete it. {AGAIN}."
    return test


def _as_record(scores: dict[str, Any], holder: Path, apart: bool) -> dict[str, Any]:
    """`trained_as` is the model whose cross-validation it can be set beside."""
    model = scores.get("scored") or read_versioned(holder / "result.json")
    result = {key: model[key] for key in MODEL_KEYS if key in model}
    result["trained_as"] = model.get("trained_as", model["model"])
    if model.get("fold") == "all":
        is_parent = model["settings"].get("kind") == "parent"  # whichever of its folds that was
        name = f"{model['name']} ({'start of ' * is_parent}fold=all)"
        result |= {"model": f"{model['model']}-all", "name": name}
        result |= {"trained_as": None} if is_parent else {}
    elif apart and "fold" in model:
        place = f"seed={model['seed']} fold={model['fold']}"
        result |= {"model": f"{model['model']} {place}", "name": f"{model['name']} ({place})"}
    checked = scores.get("checked_unseen", True)
    return result | {"fold": 0, "fold_seed": None, "metrics": scores["metrics"], "checked": checked}


def _undescribed(folder: Path, scored: list[Path], home: Benchmark) -> Benchmark:
    """Scores that were stored without a description tell only their cases' names."""
    name, names, synthetic = folder.name, [], False
    for one in scored:
        try:
            result = read_versioned(one / "result.json")
            names = list(read_cases(one / "cases.csv", home.measures).index)
            name, synthetic = result["name"], result["synthetic"]
            break
        except (UserError, OSError, ValueError, KeyError):  # named when its record is read
            continue
    own = {
        "name": name,
        "synthetic": synthetic,
        "folds": 1,
        "is_test": True,
        "sections": [],
        "cases": {case: {"fold": 0, "group": case, "metadata": {}} for case in names},
        "caveat": f"Its patients were not stored, so each case counts as one. {AGAIN} for them, "
        "and for the boundaries and the worst cases.",
    }
    kept = ("task", "target", "subject", "empty", "distance_unit")
    description = {key: home.description[key] for key in kept} | own
    return replace(home, folder=folder, description=description, records=[], unfinished={})
