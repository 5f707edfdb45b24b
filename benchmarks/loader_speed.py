"""Processor time per training sample, in this checkout and in an earlier one, in turn.

python benchmarks/loader_speed.py e1f47cb
python benchmarks/loader_speed.py e1f47cb data.root=DIR --workloads paper fast

Each side runs in its own single-threaded process with a warm cache. "setup" is the time to build
the dataset and read it once, as before the first epoch. The last columns compare the samples.
"""

# Each side's process imports this file, so dentseg is only imported inside functions.
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

WORKLOADS = {
    "paper": ("recipe=paper",),
    "fast": ("recipe=fast",),
    "numbering": ("task=numbering",),
    "transfer": ("task=findings", "method=transfer"),
}
SAMPLES_PER_ROUND = 100
Overrides = tuple[str, ...]


@cache
def build_dataset(overrides: Overrides) -> tuple[Any, float]:
    """Return the training set of one fold, and the processor seconds to set it up."""
    from dentseg.cli.config.compose import compose_one
    from dentseg.cli.sweep.jobs import Planner
    from dentseg.methods.storage import build_method

    cv2.setNumThreads(0)  # as in a DataLoader worker
    job = Planner(quiet=True).job(compose_one("train", [*overrides, "encoder.pretrained=false"]))
    training = job.task.training_set(job.data, job.training)
    method: Any = build_method(job.settings, training.label_set, list(job.data.split))
    targets, _ = method.targets_and_loss(training)
    for _ in range(2):  # the first pass fills the cache
        start = time.process_time()
        dataset = method.dataset(training.images, targets, method.views, job.run.seed)
        for _ in dataset.all_resized():
            pass
    return dataset, time.process_time() - start


def get_setup_seconds(overrides: Overrides) -> float:
    return build_dataset(overrides)[1]


def list_keys(dataset: Any, epoch: int) -> list[tuple[int, int]]:
    indices = np.random.default_rng(epoch).integers(len(dataset), size=SAMPLES_PER_ROUND)
    return [(epoch, index) for index in indices.tolist()]


def measure_sample_ms(overrides: Overrides, epoch: int) -> float:
    """Include making each array contiguous, which collation would otherwise pay for."""
    dataset, _ = build_dataset(overrides)
    keys = list_keys(dataset, epoch)
    start = time.process_time()
    for key in keys:
        for array in dataset[key]:
            np.ascontiguousarray(array)
    return 1000 * (time.process_time() - start) / len(keys)


def load_samples(overrides: Overrides) -> list[np.ndarray]:
    """Return the stacked images and the stacked targets of one round."""
    dataset, _ = build_dataset(overrides)
    samples = [dataset[key] for key in list_keys(dataset, 0)]
    return [np.stack(arrays) for arrays in zip(*samples, strict=True)]


def get_checkout() -> Path:
    import dentseg

    return Path(dentseg.__file__).parents[1]


def start_process(checkout: Path) -> ProcessPoolExecutor:
    """Return a process that imports dentseg from `checkout`."""
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    sys.path.insert(0, str(checkout))  # a spawned process inherits sys.path
    imported = process.submit(get_checkout).result()
    sys.path.pop(0)
    if imported != checkout:
        sys.exit(f"Expected dentseg from {checkout}, but it was imported from {imported}.")
    return process


def run_in_turn(processes: Sequence[ProcessPoolExecutor], function: Callable, *arguments) -> list:
    return [process.submit(function, *arguments).result() for process in processes]


def compare_workload(
    processes: Sequence[ProcessPoolExecutor], overrides: Overrides, round_count: int
) -> str:
    """Return one table row. Times per sample are medians over the rounds."""
    setup_before, setup_now = run_in_turn(processes, get_setup_seconds, overrides)
    rounds = [run_in_turn(processes, measure_sample_ms, overrides, n) for n in range(round_count)]
    before, now = np.median(rounds, axis=0)
    ratio = statistics.median(new / old for old, new in rounds)
    row = f"{before:10.2f}{now:8.2f}{ratio:7.2f}{setup_before:16.2f}{setup_now:7.2f}"
    for old, new in zip(*run_in_turn(processes, load_samples, overrides), strict=True):
        row += f"{np.mean(old != new):16.4%}"
    return row


if __name__ == "__main__":
    from against_commit import CHECKOUT, extract_commit
    from common import parser

    options = parser(__doc__)
    options.add_argument("baseline", help="a commit, or the directory of a checkout")
    options.add_argument("settings", nargs="*", help="as for train.py; phantoms without data.root")
    options.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    options.add_argument("--rounds", type=int, default=9)
    arguments = options.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as directory:
        baseline = Path(arguments.baseline)
        if not baseline.is_dir():
            baseline = extract_commit(arguments.baseline, Path(directory))
        with start_process(baseline.resolve()) as earlier, start_process(CHECKOUT) as current:
            print(
                f"{'':10} before ms  now ms  ratio  setup before s  now s"
                "  pixels changed  targets changed"
            )
            for name in arguments.workloads:
                overrides = (*WORKLOADS[name], *arguments.settings)
                row = compare_workload([earlier, current], overrides, arguments.rounds)
                print(f"{name:10}{row}", flush=True)
