"""One fold, from top to bottom: cases → split → fit → predict → score → record."""

import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from dentseg.benchmark.scoring import score_cases
from dentseg.data.cases import Case
from dentseg.data.dataset import Dataset
from dentseg.data.splits.folds import spread_order
from dentseg.errors import UserError
from dentseg.files import digest
from dentseg.methods import Method, Run, TrainingSet
from dentseg.methods.doubt.fitting import FEWEST_CASES, image_limits, with_quality
from dentseg.methods.doubt.limits import Limits
from dentseg.methods.storage import ModelDescription, build_method, save_method
from dentseg.registry import Settings, readable_name
from dentseg.runs.environment import processor, versions
from dentseg.runs.lineage import Training, in_words, read_lineage, write_lineage
from dentseg.runs.writing import FoldFolder
from dentseg.tasks import Task
from dentseg.terminal import duration, say

CALIBRATED_ON = 24  # training cases


@dataclass(frozen=True)
class Job:
    """One method on one fold, with one seed: the unit of a sweep."""

    task: Task
    data: Dataset
    settings: Settings  # the method's
    fold: int | str  # a number, or "all"
    seed: int
    run: Run
    config: str  # all settings, as YAML
    code: str | None = None  # a digest of the method's, if it is the user's own
    fraction: float = 1  # of the training patients
    untouched: "Job | None" = None  # scores the parent as it is, beside this fine-tuned model

    @property
    def folder(self) -> FoldFolder:
        return FoldFolder(self.run.folder)

    @property
    def scored(self) -> list[Case]:
        return [case for case in self.data.cases if self.data.split[case.name] == self.fold]

    @property
    def training(self) -> list[Case]:
        """For one seed and fold, a smaller fraction's patients are among a larger one's."""
        data = self.data
        groups = {name: g for name, g in data.groups.items() if data.split[name] != self.fold}
        order = spread_order(groups, data.strata, self.run.seed)
        if not (kept := set(order[: round(self.fraction * len(order))])):
            raise UserError(
                f"data.fraction={self.fraction:g} leaves no case to train on: fold {self.fold} has "
                f"{len(order)} patients or independent cases. Set {1 / len(order):.2g} or more."
            )
        return [case for case in data.cases if groups.get(case.name) in kept]


def fold_seed(seed: int, fold: int | str) -> int:
    """Each fold's own. Under one stream the folds share their luck, and their spread hides it."""
    return int(digest([seed, fold])[:7], 16)


def run_fold(job: Job) -> None:
    """Do the job unless it is finished. Only one process at a time gets in."""
    if job.untouched:
        run_fold(job.untouched)
    with job.folder.exclusively():
        if not job.folder.finished:
            with job.folder.attempt():
                _fit_score_record(job)


def _fit_score_record(job: Job) -> None:
    task, data, folder = job.task, job.data, job.folder
    folder.write_config(job.config)
    name, learns = readable_name(job.settings), job.settings.get("kind") != "parent"
    training, scored = job.training, job.scored
    ancestors = read_lineage(job.run.parent) if job.run.parent else []
    own = [Training.on(data, [case.name for case in training], name, job.fold)] * learns
    fitting = f"fitting on {len(training)} cases" if learns else "the parent as it is"
    say(f"{folder.title}: {fitting}, scoring {len(scored)}.")
    if ancestors and learns:
        say(f"Starting from {in_words(ancestors[0].summary())}.")

    training_set = task.training_set(data, training)
    method = build_method(job.settings, training_set.label_set, list(data.split))
    started = time.perf_counter()
    description = ModelDescription(job.settings, task.settings, training_set.label_set, data.depths)
    with method.running(job.run):
        method.fit(training_set, job.run)
        fit_seconds = time.perf_counter() - started
        save_method(folder.path / "model", method, description)
        write_lineage(folder.path / "model", own + ancestors)
        inherited = None if learns else job.run.parent
        limits = Limits.read(inherited) if inherited else _limits(job, method, training_set)
        limits.write(folder.path / "model")
        rows = score_cases(task, method, data, scored, folder.path, limits)
        cost = method.cost()
    metrics = task.summarise(data, rows) if rows else {}
    chance = task.at_chance(rows, metrics) if rows and method.family != "floor" else None
    result = {
        "model": folder.model,
        "name": name,
        "family": method.family,
        "task": task.name,
        "synthetic": data.synthetic,
        "fold": job.fold,
        "seed": job.seed,
        "fold_seed": job.run.seed,
        "fraction": job.fraction,
        "training_cases": len(training) * learns,
        "ancestors": [ancestor.summary() for ancestor in ancestors],
        "metrics": metrics,
        "at_chance": chance,
        "cost": cost,
        "seconds": time.perf_counter() - started,
        "fit_seconds": fit_seconds,
        "settings": job.settings,
        "code": job.code,
        "choices": method.choices(),
        **data.fingerprints,
        "excluded": data.excluded,
        "versions": versions(),
        "hardware": method.choices().get("device", processor()),
        "jobs_at_once": job.run.jobs,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    folder.finish(result, rows)
    if chance:
        say(f"This model is at chance on this fold: {chance}.")
    score = headline(task, data, metrics) if rows else "fitted"
    synthetic = " (synthetic)" if data.synthetic else ""
    say(f"{score}{synthetic} in {duration(time.perf_counter() - started)}: {folder.path}")


def _limits(job: Job, method: Method, training: TrainingSet) -> Limits:
    """From the training cases alone."""
    if not method.reads_image:
        return Limits()
    limits = image_limits(training.images, training.groups)
    if not method.calibrated:
        return limits
    cases = sorted(job.training, key=lambda case: job.data.info[case.name].digest)
    with tempfile.TemporaryDirectory() as scratch:
        sample = cases[:CALIBRATED_ON] if len(cases) >= FEWEST_CASES else []
        rows = score_cases(
            job.task, method, job.data, sample, Path(scratch), Limits(), measure_latency=False
        )
    known = [row for row in rows if None not in (row["quality"], row["true_quality"])]
    return with_quality(limits, [r["quality"] for r in known], [r["true_quality"] for r in known])


def headline(task: Task, data: Dataset, metrics: Mapping[str, float]) -> str:
    """The task's first measure, as a finished fold prints it."""
    name = task.measures(data)[0].name
    return f"{name} {metrics[name]:.4f}" if name in metrics else f"{name} undefined"
