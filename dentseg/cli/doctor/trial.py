"""Train a few steps and score a few cases as a fold would, and scale up their time."""

import math
import tempfile
import time
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any, cast

import pytorch_lightning as pl

from dentseg.benchmark.fold import Job
from dentseg.benchmark.scoring import score_cases
from dentseg.methods.doubt.limits import Limits
from dentseg.methods.networks.base import NetworkMethod
from dentseg.methods.networks.hardware import pick_device
from dentseg.methods.storage import build_method

CPU_STEPS, GPU_STEPS = (2, 3), (10, 30)  # to warm up, and to time
MOST_CASES, SCORED_CASES = 16, 4
START_SECONDS = 8  # imports, and opening data that is in the cache


@dataclass(frozen=True)
class Pace:
    """What a trial measured."""

    steps: int
    seconds_a_step: float
    seconds_a_case: float  # to score it

    def fold_seconds(self, network: NetworkMethod, training: int, scored: int) -> float:
        """Without validation, early stopping or compiling."""
        recipe, limits = network.recipe, network.trainer
        shown = training * recipe.repeats(training) * len(network.views)
        batches = math.ceil(shown / recipe.batch_size)
        if limit := limits.limit_train_batches:
            batches = min(batches, limit) if isinstance(limit, int) else int(batches * limit)
        steps = min(batches * recipe.epochs, (limits.max_steps or math.inf) * recipe.accumulate)
        return START_SECONDS + steps * self.seconds_a_step + scored * self.seconds_a_case


class StepTimer(pl.Callback):
    """Writes the mean time of the steps after the first `skipped`; a rank can return nothing."""

    def __init__(self, path: str, skipped: int) -> None:
        self.path, self.skipped, self.started = Path(path), skipped, 0.0

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if (done := batch_idx + 1) in (self.skipped, trainer.num_training_batches):
            outputs["loss"].item()  # which waits for a GPU
            if done == self.skipped:
                self.started = time.perf_counter()
            elif trainer.is_global_zero:
                taken = time.perf_counter() - self.started
                self.path.write_text(str(taken / (done - self.skipped)))


def without_weights(method: dict[str, Any]) -> dict[str, Any]:
    """A method's settings, changed so that it downloads nothing."""
    off = {"encoder": {"pretrained": False}, "refine": {"freeze": False}}  # which needs weights
    return method | {k: method[k] | v for k, v in off.items() if isinstance(method.get(k), dict)}


def run_trial(job: Job) -> Pace:
    """In a folder that is then deleted."""
    warm, timed = CPU_STEPS if pick_device(job.run.device).type == "cpu" else GPU_STEPS
    with tempfile.TemporaryDirectory() as scratch:
        folder, settings = Path(scratch), dict(job.settings)
        timer = {"_target_": f"{__name__}.StepTimer", "path": f"{folder}/pace", "skipped": warm}
        settings |= {"validation": 0, "callbacks": {"timer": timer}}
        settings |= {"trainer": {"limit_train_batches": warm + timed}}
        settings["recipe"] = settings["recipe"] | {"epochs": 1, "epoch_size": 0}
        if "patience" in settings:
            settings["patience"] = 0

        shown = (warm + timed) * settings["recipe"]["batch_size"]
        cases = list(islice(cycle(job.data.cases[:MOST_CASES]), shown))
        training = job.task.training_set(job.data, cases)
        network = cast(NetworkMethod, build_method(settings, training.label_set))
        with network.running(run := replace(job.run, folder=folder, loggers=())):
            network.fit(training, run)
            scored = job.data.cases[:SCORED_CASES]
            score_cases(
                job.task, network, job.data, scored[:2], folder, Limits(), measure_latency=False
            )
            started = time.perf_counter()
            score_cases(
                job.task, network, job.data, scored, folder, Limits(), measure_latency=False
            )
            seconds_a_case = (time.perf_counter() - started) / len(scored)
        return Pace(warm + timed, float((folder / "pace").read_text()), seconds_a_case)
