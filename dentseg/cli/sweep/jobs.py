"""From plain settings to checked data and jobs. Every mistake is found here, before long work."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from dentseg.benchmark.fold import Job, fold_seed
from dentseg.benchmark.parents import open_parent
from dentseg.benchmark.unseen import require_unseen
from dentseg.cli.config.compose import Config, as_yaml
from dentseg.cli.config.plain import user_path, user_paths
from dentseg.cli.config.schema import JobSettings, job_settings
from dentseg.data.dataset import Dataset
from dentseg.data.loading import load_dataset
from dentseg.data.sources import require_data_folders
from dentseg.errors import UserError
from dentseg.files import digest
from dentseg.imports import source_digest
from dentseg.methods import Classifier, Method, Run, Segmenter
from dentseg.methods.storage import METHODS, build_method, model_name
from dentseg.registry import readable_name
from dentseg.runs.benchmark_file import benchmark_folder, write_benchmark
from dentseg.runs.lineage import benchmark_of, read_lineage
from dentseg.runs.writing import FoldFolder, codes_in
from dentseg.tasks import Task
from dentseg.tasks.registry import build_task
from dentseg.terminal import say

ROOT = "data.root or DENTSEG_DATA"


def open_data(settings: JobSettings, task: Task) -> Dataset:
    """The data folder, or without one the task's phantoms."""
    if settings.data.root is None:
        roots = [task.phantoms(settings.data.phantoms)]
        say("No data.root is set, so this runs on built-in phantoms. Its scores are synthetic.")
    else:
        roots = user_paths(ROOT, settings.data.root)
    data = load_dataset(roots, task, settings.data, settings.folds)
    if settings.data.same_patients is not None and not (data.repeats_patient_ids or settings.init):
        raise UserError("data.same_patients has no effect: no patient id is in two folders.")
    return data


@dataclass
class Planner:
    """Makes jobs. It reads each data set once, and checks each model once."""

    quiet: bool = False
    runs_here: bool = True  # False where a launcher takes the jobs to other processes or hosts
    datasets: dict[str, Dataset] = field(default_factory=dict)
    checked: set[Path] = field(default_factory=set)

    def data(self, config: Config) -> Dataset:
        settings = job_settings(config)
        key = digest([settings.task, asdict(replace(settings.data, fraction=1)), settings.folds])
        if key not in self.datasets:
            data = self.datasets[key] = open_data(
                settings, build_task(settings.task)
            ).require_valid()
            summary = f"{data.name}: {len(data.cases)} cases in {data.folds} folds ({data.layout})."
            for line in [] if self.quiet else [summary, *data.notes]:
                say(line)
        return self.datasets[key]

    def job(self, config: Config) -> Job:
        settings = job_settings(config)
        # Building a network imports PyTorch, so first the mistakes that show without that.
        if settings.data.root is not None:
            require_data_folders(user_paths(ROOT, settings.data.root))
        if settings.fold != "all" and settings.fold >= settings.folds:
            _require_fold(settings.fold, self.data(config))
        task, method = build_task(settings.task), build_method(settings.method)
        require_fit(task, method, readable_name(settings.method))
        if self.runs_here:
            require_device(settings.device)
        data = self.data(config)
        job = _job(settings, task, method, data, as_yaml(config))
        if job.fraction < 1:
            if not method.reads_image:
                raise UserError("data.fraction has no effect on another tool's masks.")
            task.training_set(data, job.training)  # which refuses too few
        if settings.init and "init" in settings.method:
            job = _fine_tuning(job, settings)
        if not job.folder.finished and job.folder.model_folder not in self.checked:
            method = build_method(job.settings, data.label_set, list(data.split))
            if self.runs_here:
                method.check_host(job.run)
            method.check([data.image(case) for case in data.cases])
            self.checked.add(job.folder.model_folder)
        return job


def announce(jobs: Sequence[Job]) -> None:
    """Write the jobs' benchmarks and folders, so that `status` and reports know of them."""
    for folder, job in {job.folder.model_folder.parent: job for job in jobs}.items():
        write_benchmark(folder, job.data, job.task.description(job.data))
    for job in jobs:
        job.folder.announce(job.config)


def require_fit(task: Task, method: Method, name: str) -> None:
    """Refuse a method that cannot learn the task's kind of truth."""
    if (kind := task.target_type.kind) not in method.target_kinds:
        bases = (
            base.__name__.lower() for base in (Segmenter, Classifier) if kind in base.target_kinds
        )
        needed = next(bases, f"method that predicts {kind}")
        raise UserError(
            f"task={task.name} needs a {needed}, and {name} is not one. Change task or method."
        )


def require_device(device: str) -> None:
    """Refuse one that this computer lacks."""
    if device not in ("auto", "cpu"):
        from dentseg.methods.networks.hardware import pick_device  # imports torch

        pick_device(device)


def _require_fold(fold: int | str, data: Dataset) -> None:
    if isinstance(fold, int) and fold >= data.folds:
        raise UserError(
            f"fold={fold} does not exist: there are {data.folds} folds. "
            f"Choose 0 to {data.folds - 1}, or all."
        )


def _job(settings: JobSettings, task: Task, method: Method, data: Dataset, config: str) -> Job:
    _require_fold(settings.fold, data)
    benchmark = benchmark_folder(user_path("runs", settings.runs), data, task.name)
    code, fraction = source_digest(type(method), Method), settings.data.fraction
    model = model_name(settings.method, method, fraction=fraction)
    if code and codes_in(benchmark / model) - {code}:
        model = model_name(settings.method, method, code, fraction)
    run = Run(
        seed=fold_seed(settings.seed, settings.fold),
        folder=FoldFolder.at(benchmark, model, settings.seed, settings.fold).path,
        device=settings.device,
        workers=settings.workers,
        compile=settings.compile,
        cuda_graphs=settings.cuda_graphs,
        loggers=list(settings.loggers.values()),
        per_gpu=settings.jobs_per_gpu,
    )
    return Job(
        task,
        data,
        METHODS.stable(settings.method),
        settings.fold,
        settings.seed,
        run,
        config,
        code,
        fraction,
    )


def _fine_tuning(job: Job, settings: JobSettings) -> Job:
    """With its parent, which must not have seen the scored cases."""
    parent = open_parent(user_path("init", settings.init))
    folder, benchmark = parent.folder_for(job.fold), job.folder.model_folder.parent
    if not (lineage := read_lineage(folder)):
        raise UserError(
            f"init={settings.init} does not tell what it was trained on, so its child could not be "
            "scored honestly. Give the fold where it lies in its runs folder."
        )
    if job.scored:
        runs = [home.parent for home in (benchmark, benchmark_of(folder)) if home]
        require_unseen(job.data, [case.name for case in job.scored], lineage, runs, "data")
    job = replace(job, run=replace(job.run, parent=folder))
    if not (as_it_is := parent.untouched(job.task.settings, job.data.label_set)):
        return job
    place = FoldFolder.at(benchmark, model_name(as_it_is, build_method(as_it_is)), 0, job.fold)
    run = replace(job.run, folder=place.path, seed=fold_seed(0, job.fold))
    return replace(job, untouched=Job(job.task, job.data, as_it_is, job.fold, 0, run, job.config))
