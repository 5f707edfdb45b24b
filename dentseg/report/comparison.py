"""One benchmark's records, gathered by model. Seeds are averaged within a fold, here and once."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dentseg.data.sources import SOURCE_COLUMN
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import Notation
from dentseg.errors import UserError, require_choice
from dentseg.metrics.measures import Auc, Confusion, Measure
from dentseg.report.balance import BalancedAccuracy, with_headline
from dentseg.report.statistics.ranks import Ranking, rank
from dentseg.runs.reading import Benchmark, Record
from dentseg.runs.writing import FoldFolder

MOST_PLOTTED = 24


@dataclass(frozen=True)
class ReportOptions:
    """The settings of `evaluate` that shape a benchmark's report."""

    metric: str | None = None
    margin: float = 0.005
    subgroups: Sequence[str] | None = None
    radiographs: bool = True
    notation: Notation = "fdi"


@dataclass(eq=False)
class Model:
    """One method with its settings, and its records over folds and seeds."""

    id: str
    label: str
    records: list[Record]

    @property
    def family(self) -> str:
        return str(self.records[0].result.get("family", "other"))

    @property
    def seeds(self) -> list[int]:
        return sorted({record.result["seed"] for record in self.records})

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.records[0].result["settings"])

    @property
    def fraction(self) -> float:
        """Of the training patients, that it learnt from."""
        return float(self.records[0].result.get("fraction", 1))

    @property
    def ancestors(self) -> list[dict[str, Any]]:
        """If it was fine-tuned or is an untouched parent: the parent's training, and so on up."""
        return list(self.records[0].result.get("ancestors", ()))

    @property
    def is_untouched_parent(self) -> bool:
        return self.settings.get("kind") == "parent"

    @property
    def kind(self) -> str:
        """Models of one kind vary about alike from training to training."""
        return "network" if self.cost("gmacs") else self.family

    @property
    def seconds(self) -> float:
        """The mean time to predict one image, over the cases that were timed."""
        return float(self.scores("seconds_per_image").mean())

    @property
    def shares_luck(self) -> bool:
        """Release 0.1.0 gave all folds of a seed one random stream."""
        shared = sum("fold_seed" not in record.result for record in self.records)
        return self.kind == "network" and shared > 1

    @cached_property
    def by_fold(self) -> pd.DataFrame:
        """Folds × metrics."""
        rows = [
            record.result["metrics"]
            | {"seconds_per_image": record.cases["seconds"].mean()}
            | {"fit_seconds": record.result.get("fit_seconds")}
            for record in self.records
        ]
        by_run = pd.DataFrame(rows, [record.fold for record in self.records], dtype=float)
        if self.settings.get("kind") == "esfcm-otsu":  # early records' IFV followed a constant
            by_run = by_run.drop(columns="ifv", errors="ignore")
        return by_run.groupby(level=0).mean()

    def scores(self, metric: str) -> pd.Series:
        return self.by_fold.get(metric, pd.Series(dtype=float)).dropna()

    def cost(self, key: str) -> float | None:
        """The median over the records; a timing only from the hardware of the first."""
        costs = [record.result["cost"] for record in self.records]
        alike = [cost for cost in costs if cost.get("measured_on") == costs[0].get("measured_on")]
        values = [cost[key] for cost in alike if cost.get(key) is not None]
        return float(np.median(values)) if values else None

    def terms(self, how: Measure) -> pd.DataFrame:
        """Cases × terms."""
        frames = [pd.DataFrame(how.terms(r.cases), r.cases.index) for r in self.records]
        return pd.concat(frames).groupby(level=0).mean()

    def terms_by_seed(self, how: Measure, cases: pd.Index) -> list[np.ndarray]:
        """Of these cases, for each seed that has them all. If none has, the seeds' mean."""
        by_seed = defaultdict(list)
        for record in self.records:  # fold by fold, since an AUC ranks one model's probabilities
            if len(own := record.cases[record.cases.index.isin(cases)]):
                by_seed[record.result["seed"]].append(pd.DataFrame(how.terms(own), own.index))
        frames = [pd.concat(parts) for parts in by_seed.values()]
        whole = [frame for frame in frames if len(frame) == len(cases)]
        frames = whole or [pd.concat(frames).groupby(level=0).mean()]
        return [frame.loc[cases].to_numpy() for frame in frames]

    def case_values(self, column: str) -> pd.Series:
        return pd.concat([record.cases[column] for record in self.records]).groupby(level=0).mean()

    def record_of(self, case: str) -> Record:
        return next(record for record in self.records if case in record.cases.index)


class Comparison:
    """A benchmark's models, ranked by one measure on the folds that they share."""

    def __init__(self, benchmark: Benchmark, options: ReportOptions) -> None:
        scored = pd.concat([record.cases for record in benchmark.records])
        benchmark, headline = with_headline(benchmark, scored)
        self.measures = {measure.name: measure.fitted_to(scored) for measure in benchmark.measures}
        self.options, self.metric = options, options.metric or headline
        require_choice("metric", self.metric, self.measures)
        self.measure = self.measures[self.metric]
        self.title = self.measure.title
        self.sign = 1 if self.measure.higher_is_better else -1  # times a score, more is better
        self.benchmark = benchmark = _without_empty_folds(benchmark, self.measure)
        self.description = benchmark.description
        self.cases = pd.DataFrame.from_dict(self.description["cases"], orient="index")

        models = _models(benchmark.records)
        by_model = pd.DataFrame({model.id: model.scores(self.metric) for model in models})
        self.fold_scores = by_model.T.sort_index(axis=1)
        self.ranking: Ranking = rank(self.fold_scores, self.measure.higher_is_better)
        shared = self.sign * self.ranking.scores.mean(axis=1)
        self.folds: list[int] = list(self.ranking.scores.columns)
        # So that a model has one score, whichever table shows it.
        self.ranked = [
            replace(model, records=[r for r in model.records if r.fold in self.folds])
            for model in sorted((m for m in models if m.id in shared), key=lambda m: -shared[m.id])
        ]
        rest = [model for model in models if model.id not in shared]
        rest.sort(key=lambda model: -self.sign * model.scores(self.metric).mean())
        self.models = self.ranked + rest

    @property
    def pooled_measure(self) -> Measure:
        """The ranked measure for a set of cases that is scored as one, and not by folds."""
        is_weighted = isinstance(self.measure, BalancedAccuracy)
        return self.measures["macro_recall"] if is_weighted else self.measure

    @property
    def is_test(self) -> bool:
        """Whether this is an external test set, on which a model's folds count as its seeds."""
        return bool(self.description.get("is_test"))

    @property
    def spread(self) -> str:
        """What a table's mean is taken over."""
        return "Mean over a model's trainings" if self.is_test else "Mean ± SD over folds"

    @property
    def fold_by(self) -> str | None:
        """The column whose values were left out in turn."""
        return self.description.get("fold_by")

    @cached_property
    def clinics(self) -> dict[str, pd.Index]:
        """The paired cases of each value of `fold_by`, or else of each folder; often none."""
        column = self.fold_by or (SOURCE_COLUMN if self.description.get("sources") else None)
        groups = self.metadata.groupby(column) if column else ()
        return {str(name): cases.index for name, cases in groups}

    @property
    def best(self) -> Model:
        return self.ranked[0]

    @property
    def plotted(self) -> list[Model]:
        return self.ranked[:MOST_PLOTTED]

    @property
    def paired_cases(self) -> pd.DataFrame:
        return self.cases[self.cases["fold"].isin(self.folds)]

    @cached_property
    def best_cases(self) -> pd.DataFrame:
        """The leader's rows for the paired cases, of one seed: where their truth can be read."""
        rows = pd.concat([record.cases for record in self.best.records])
        return rows[~rows.index.duplicated()].loc[self.paired_cases.index]

    @cached_property
    def informative_cases(self) -> pd.Index:
        """Those of the paired cases whose truth leaves a model something to find."""
        return self.best_cases.index[self.measure.informative(self.best_cases)]

    @property
    def classes(self) -> pd.Series | None:
        """Each paired case's true class, in a task that has one."""
        first = self.benchmark.measures[0]
        return self.best_cases[first.truth] if isinstance(first, Confusion) else None

    @cached_property
    def metadata(self) -> pd.DataFrame:
        """The paired cases' kept columns of labels.csv."""
        cases = self.paired_cases
        return pd.DataFrame(list(cases["metadata"]), cases.index).fillna("").replace("", "(blank)")

    @property
    def numbers_teeth(self) -> bool:
        return bool(self.description["target"] == Mouth.kind)

    @property
    def pooled_over(self) -> str:
        """What an `Overlap` measure counts."""
        return "teeth" if self.numbers_teeth else "pixels at full resolution"

    @property
    def spare_copies(self) -> int:
        """How many cases are a copy of another, the first of each set aside."""
        return sum(len(names) - 1 for names in self.description.get("copies", ()))

    @property
    def unit(self) -> str:
        """The word for what is independent: cases, unless the data name patients."""
        cases = self.description["cases"].values()
        if all("patient_digests" in case for case in cases):
            return "patients" if any(case["patient_digests"] for case in cases) else "cases"
        # Format 1 shows its patients only by groups that copies do not explain.
        distinct = len(cases) - self.spare_copies
        return "patients" if self.cases["group"].nunique() < distinct else "cases"


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each setting's dotted name, with its value as text."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, str) else json.dumps(value)


def _without_empty_folds(benchmark: Benchmark, measure: Measure) -> Benchmark:
    """With nothing to find, a fold's Dice turns on a single pixel, and would decide the ranking."""
    records, gaps, subject = [], dict(benchmark.unfinished), benchmark.description["subject"]
    if measure.name != benchmark.measures[0].name:
        subject = f"anything to find for {measure.name}"
    if isinstance(measure, Auc):
        subject = f"a class of {measure.name} that another case lacks"
    for record in benchmark.records:
        if measure.informative(record.cases).any():
            records.append(record)
        else:
            gaps[FoldFolder(record.folder).title] = f"left out: no case of this fold has {subject}"
    if not records:
        raise UserError(f"No finished fold of {benchmark.folder} has {subject}. Run another fold.")
    return replace(benchmark, records=records, unfinished=gaps)


def _models(records: Sequence[Record]) -> list[Model]:
    by_name: dict[str, dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        name, fraction = record.result["name"], record.result.get("fraction", 1)
        by_name[name + f" on {100 * fraction:g}%" * (fraction < 1)][record.model].append(record)
    return [
        Model(model, label, namesakes[model])
        for name, namesakes in by_name.items()
        for model, label in _labels(name, namesakes).items()
    ]


def _labels(name: str, namesakes: Mapping[str, list[Record]]) -> dict[str, str]:
    """Models of one name are told apart by the settings that differ, if that stays short."""
    if len(namesakes) == 1:
        return dict.fromkeys(namesakes, name)
    settings = pd.DataFrame(
        {m: dict(flatten(r[0].result["settings"])) for m, r in namesakes.items()}
    )
    differing = settings[settings.nunique(axis=1, dropna=False) > 1]
    # Failing all of them, only the settings that part models which the ones before left alike.
    distinct = [len(differing[: row + 1].T.drop_duplicates()) for row in range(len(differing))]
    for shown, rest in ((differing, []), (differing[np.diff([1, *distinct]) > 0], ["..."])):
        labels = {}
        for model in namesakes:
            given = [_in_short(key, value) for key, value in shown[model].dropna().items()]
            labels[model] = f"{name} ({', '.join(given + rest)})" if given else name
        fits = max(map(len, labels.values())) <= max(56, len(name) + 30)
        if fits and len(set(labels.values())) == len(labels):
            return labels
    return {model: model for model in namesakes}


def _in_short(key: str, value: str) -> str:
    """A callback is known by its class."""
    name = key.rpartition(".")[2]
    return value.rpartition(".")[2] if name == "_target_" else f"{name}={value}"
