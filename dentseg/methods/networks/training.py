"""Set up Lightning's Trainer on the fast path, and run or resume it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments import LightningEnvironment
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.profilers import AdvancedProfiler, PyTorchProfiler, SimpleProfiler
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from dentseg.errors import UserError
from dentseg.methods.base import Run
from dentseg.methods.networks import hardware
from dentseg.methods.networks.callbacks.checkpoints import AtomicCheckpoints, ResumeCheckpoint
from dentseg.methods.networks.callbacks.compiling import Compiling
from dentseg.methods.networks.callbacks.cuda_graphs import (
    CudaGraphCallback,
    find_capture_incompatibility,
)
from dentseg.methods.networks.callbacks.fast_cpu import FastCpu
from dentseg.methods.networks.callbacks.history import History
from dentseg.methods.networks.callbacks.progress import EpochProgress
from dentseg.methods.networks.datamodule import RadiographDataModule
from dentseg.methods.networks.gpus import unseen_gpu
from dentseg.methods.networks.graphs import report_eager_fallback, should_capture
from dentseg.methods.networks.loggers import fold_loggers
from dentseg.methods.networks.module import LIGHTNING, NetworkModule
from dentseg.methods.networks.settings import PRECISIONS, Recipe, TrainerSettings
from dentseg.methods.networks.turns import GiveWay
from dentseg.quiet import silenced
from dentseg.runs.writing import CHECKPOINT, COMPILED, CUDA_GRAPH_MARKER, HISTORY, PROGRESS
from dentseg.terminal import say

PROFILERS: dict[str, Any] = {
    "simple": SimpleProfiler,
    "advanced": AdvancedProfiler,
    "pytorch": PyTorchProfiler,
}


def train(
    module: NetworkModule,
    data: RadiographDataModule,
    settings: TrainerSettings,
    callbacks: Sequence[pl.Callback],
    run: Run,
) -> dict[str, Any]:
    """Fit the module in place, and return how it was run."""
    recipe, device = module.recipe, hardware.pick_device(run.device)
    precision = hardware.pick_precision(recipe.precision, device)
    if run.device == "auto" and device.type == "cpu" and (unseen := unseen_gpu()):
        say(f"Warning: this trains on the CPU, which can take hours. {unseen}")
    say(f"Training on {hardware.device_name(device)}, in {precision}.")

    stock_bar = settings.enable_progress_bar or any(isinstance(c, ProgressBar) for c in callbacks)
    history = History(run.folder / HISTORY)
    checkpoint = ResumeCheckpoint(run.folder / CHECKPOINT, save_last=not callbacks)
    with_bar = not stock_bar and settings.enable_progress_bar is None
    mark = run.folder / COMPILED
    speed: list[pl.Callback] = [
        FastCpu(kernels=run.compile is not True) if device.type == "cpu" else GiveWay()
    ]
    if run.compile:
        speed.append(Compiling(run.compile, mark))
    if should_capture(run.cuda_graphs, device, "training"):
        incompatibility = find_capture_incompatibility(
            callbacks, recipe.devices, bool(settings.detect_anomaly)
        )
        if incompatibility:
            report_eager_fallback(run.cuda_graphs, "training", incompatibility)
        else:
            speed.append(CudaGraphCallback(run.cuda_graphs, run.folder / CUDA_GRAPH_MARKER))
    record = [history, EpochProgress(run.folder / PROGRESS, history, with_bar), checkpoint]
    arguments: dict[str, Any] = {
        **_on_devices(recipe, device, precision),
        "max_epochs": recipe.epochs,
        "accumulate_grad_batches": recipe.accumulate,
        "callbacks": [*speed, *callbacks, *record],
        "default_root_dir": run.folder,
        "use_distributed_sampler": False,
        "limit_val_batches": 1.0 if data.validation else 0,
        "num_sanity_val_steps": 0,
        "enable_progress_bar": stock_bar,
        "enable_model_summary": False,
    }
    arguments |= settings.given()
    if settings.profiler:  # by its name alone, it would only write to Lightning's log
        arguments["profiler"] = PROFILERS[settings.profiler](run.folder, "profile")
    module.to(memory_format=torch.channels_last)
    # Lightning's advice on workers and logging intervals is about choices that dentseg has made.
    with (
        silenced(*LIGHTNING),
        _plain_failures(),
        _torch_settings_restored(),
        fold_loggers(run) as loggers,
    ):
        trainer = pl.Trainer(**arguments, logger=loggers)
        trainer.fit(module, datamodule=data, ckpt_path=checkpoint.to_resume(), weights_only=True)
    return {
        "device": hardware.device_name(device),
        "precision": precision,
        "compiled": mark.exists(),
        "cuda_graphs": (run.folder / CUDA_GRAPH_MARKER).exists(),
    }


def _on_devices(recipe: Recipe, device: torch.device, precision: str) -> dict[str, Any]:
    on_gpu = device.type == "cuda"
    gpus = list(range(device.index, device.index + recipe.devices)) if on_gpu else []
    # Spawned ranks run only `fit`. Lightning's usual DDP would start the whole sweep on each.
    several = DDPStrategy(start_method="spawn", find_unused_parameters=True)
    return {
        "accelerator": device.type,
        "devices": gpus or recipe.devices,
        "strategy": several if recipe.devices > 1 else "auto",
        "precision": PRECISIONS[precision],
        # The plain environment keeps Lightning from acting on Slurm's variables and signals.
        "plugins": [AtomicCheckpoints(), LightningEnvironment()],
    }


@contextmanager
def _torch_settings_restored() -> Iterator[None]:
    """What one job of a sweep sets for the whole process must not reach the next."""
    deterministic = torch.are_deterministic_algorithms_enabled()
    benchmark, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = benchmark
        if deterministic != torch.are_deterministic_algorithms_enabled():
            torch.use_deterministic_algorithms(deterministic)


@contextmanager
def _plain_failures() -> Iterator[None]:
    try:
        yield
    except SystemExit as stop:  # how Lightning ends on Ctrl-C, and on SIGTERM with status 0
        raise KeyboardInterrupt from stop
    except MisconfigurationException as error:
        raise UserError(f"Lightning refuses the trainer or callbacks settings: {error}") from error
    except Exception as error:
        if from_rank := re.search(r"UserError: (.+)", str(error)):
            raise UserError(from_rank[1]) from error
        if isinstance(error.__context__, OSError):  # torch.save hides a full disk
            raise error.__context__ from error
        raise
