"""Run a sweep's jobs: one after another, or through one of Hydra's launchers."""

import gc
import multiprocessing
import os
import sys
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from dentseg.benchmark.fold import Job, run_fold
from dentseg.cli.config.compose import Config, composing
from dentseg.cli.config.expand import Sweep, job_config
from dentseg.cli.config.overrides import quoted
from dentseg.cli.config.plain import user_path
from dentseg.cli.main import explain
from dentseg.cli.sweep.concurrency import choose_jobs_per_gpu, estimate_job_memory
from dentseg.cli.sweep.jobs import Planner, announce
from dentseg.cli.sweep.slots import free_gpu, get_gpu_memory_sizes, visible_gpus
from dentseg.errors import UserError
from dentseg.methods import Run
from dentseg.methods.storage import build_method
from dentseg.parallel import START_METHOD, cores
from dentseg.quiet import DECODERS, silenced
from dentseg.registry import Settings
from dentseg.terminal import say, sharing_terminal

THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def jobs_at_once(config: Config) -> int:
    """From `jobs` or `per_gpu`. Until it is resolved, `per_gpu=auto` counts as 1."""
    if config["per_gpu"] is None:
        return int(config["jobs"])
    if config["devices"] != 1 or config["device"] != "auto" or config["jobs"] != 1:
        raise UserError("per_gpu gives each job one GPU, so leave out devices, device and jobs.")
    if not visible_gpus():
        from dentseg.methods.networks.gpus import unseen_gpu  # imports torch

        remedy = unseen_gpu() or "On a CPU, use jobs=N."
        raise UserError(f"per_gpu needs a GPU, and PyTorch sees none. {remedy}")
    jobs_per_gpu = 1 if config["per_gpu"] == "auto" else config["per_gpu"]
    return int(jobs_per_gpu * len(visible_gpus()))


def resolve_jobs_per_gpu(sweep: Sweep, jobs: Sequence[Job]) -> Sweep:
    """Return `sweep` with `per_gpu=auto` replaced by a number that suits `jobs` and this host."""
    if sweep.configs[0]["per_gpu"] != "auto":
        return sweep
    models = {job.folder.model: job for job in jobs}.values()
    job_bytes = [estimate_job_memory(job) for job in models]
    count = choose_jobs_per_gpu(job_bytes, get_gpu_memory_sizes(), cores())
    say(f"per_gpu=auto chose per_gpu={count}, from the memory estimates and {cores()} cores.")
    return replace(
        sweep,
        configs=[config | {"per_gpu": count} for config in sweep.configs],
        overrides=[[*overrides, f"per_gpu={count}"] for overrides in sweep.overrides],
    )


def is_launched(sweep: Sweep) -> bool:
    """Whether the jobs run in other processes. With per_gpu, even one job waits for a place."""
    first = sweep.configs[0]
    launched = jobs_at_once(first) > 1 or sweep.has_launcher or first["per_gpu"] is not None
    if launched and any(config["devices"] != 1 for config in sweep.configs):
        raise UserError(
            "devices=N starts its own processes, so it takes no launcher and no jobs=N."
        )
    return launched


def check_host_apart(jobs: Sequence[Job]) -> None:
    """In another process, so that this one holds no memory on the GPU that the jobs will share."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        for job in {job.folder.model: job for job in jobs}.values():
            process.submit(_check_host, job.settings, job.run).result()


def _check_host(settings: Settings, run: Run) -> None:
    build_method(settings).check_host(run)


def run_in_sweep(job: Job) -> None:
    """A failure is shown at once, and the other jobs go on."""
    try:
        run_fold(job)
    except Exception as error:
        _show_failure(job.folder.title, error)
    gc.collect()  # a Trainer and its module refer to each other


def launch(sweep: Sweep, chosen: Sequence[int]) -> None:
    """Hand the chosen jobs of the sweep to the user's launcher, or else to joblib's."""
    at_once = jobs_at_once(sweep.configs[0])
    runs = user_path("runs", sweep.configs[0]["runs"])
    logs = runs / ".launches" / time.strftime("%Y%m%d-%H%M%S")
    extra = [f"hydra.sweep.dir={quoted(str(logs))}", "hydra.output_subdir=null"]
    extra += ["hydra/job_logging=none", "hydra/hydra_logging=none"]
    together = min(at_once, len(chosen))
    if not sweep.has_launcher:
        extra += ["hydra/launcher=joblib", f"hydra.launcher.n_jobs={together}"]
        extra += ["hydra.launcher.batch_size=1"]
    if together > 1:  # workers inherit this, and size all their thread pools by it
        share = str(max(1, cores() // together))
        os.environ.update(dict.fromkeys(THREAD_LIMITS, share))
    with composing("train", sweep.line) as compose:
        config = compose(sweep.overrides[chosen[0]] + extra)
        context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(config))
        run = partial(_run_launched, together)
        launcher = Plugins.instance().instantiate_launcher(context, run, config)
        say(f"Launching {len(chosen)} jobs. `dentseg status` shows how far they are.")
        try:
            launcher.launch([sweep.overrides[index] for index in chosen], initial_job_idx=0)
        except Exception as error:  # a worker was killed, or the cluster refused the jobs
            print(f"The launcher failed: {error}", file=sys.stderr)


def _run_launched(together: int, composed: DictConfig) -> None:
    if multiprocessing.get_start_method() == "loky":  # which a spawned loader would not know
        multiprocessing.set_start_method(START_METHOD, force=True)
    with silenced(*DECODERS):  # a worker process does not pass through `main`
        _run_job(job_config(composed), together)


def _run_job(config: Config, together: int) -> None:
    try:
        job = Planner(quiet=True, runs_here=False).job(config)
        announce([job])
        slot: AbstractContextManager[tuple[str, int]] = nullcontext((job.run.device, 1))
        if per_gpu := job.run.per_gpu:
            slot = free_gpu(per_gpu, estimate_job_memory(job) if per_gpu > 1 else 0)
    except Exception as error:  # the data or the weights may be out of this host's reach
        _show_failure(f"{config['method'].get('name')}/fold-{config['fold']}", error)
        return
    with slot as (device, places), sharing_terminal(job.folder.title):
        jobs, on_gpu = max(1, together - places + 1), per_gpu and per_gpu - places + 1
        run_in_sweep(replace(job, run=replace(job.run, device=device, jobs=jobs, per_gpu=on_gpu)))


def _show_failure(title: str, error: Exception) -> None:
    reason = explain(error) if isinstance(error, UserError | OSError) else traceback.format_exc()
    print(f"{title} failed: {reason}", file=sys.stderr, flush=True)
