"""Time a training command from its start to its exit, and its epochs by the lines it prints."""

import os
import re
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from dentseg.parallel import available_cores

CHECKOUT = Path(__file__).resolve().parents[1]


@dataclass
class Timing:
    seconds: float = 0
    epoch_ends: list[float] = field(default_factory=list)  # seconds from the start
    busy: float | None = None  # the device's share, from the first epoch's end to the last's
    peak_mb: float = 0  # of the main process
    output: str = ""

    @property
    def epoch(self) -> float:
        """Warmed up: the first does not count."""
        return (self.epoch_ends[-1] - self.epoch_ends[0]) / (len(self.epoch_ends) - 1)

    @property
    def around(self) -> float:
        """All that is not epochs: imports, reading, warming up, scoring and writing."""
        return self.seconds - self.epoch * len(self.epoch_ends)

    def projected(self, epochs: int) -> float:
        return self.around + epochs * self.epoch


def train_command(*settings: object, code: Path = CHECKOUT) -> list[object]:
    return [sys.executable, code / "train.py", *settings]


def timed(command, device="cpu", limit=None, kill_at: str | None = None) -> Timing:
    """Raises if it fails or passes `limit` seconds. It is killed at a line that has `kill_at`."""
    timing, loads, started = Timing(), [], time.perf_counter()
    process = psutil.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        encoding="utf-8",
        errors="replace",
    )

    def watch():
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE:
                timing.peak_mb = max(timing.peak_mb, process.memory_info().rss / 1e6)
                loads.append((time.perf_counter() - started, _load(process, device)))
                if limit and time.perf_counter() - started > limit:
                    _kill(process)
                time.sleep(0.2)

    threading.Thread(target=watch, daemon=True).start()
    for line in process.stdout:
        timing.output += line
        if re.search(r"Epoch \d+/", line):
            timing.epoch_ends.append(time.perf_counter() - started)
        if kill_at and kill_at in line:
            _kill(process)
    status, timing.seconds = process.wait(), time.perf_counter() - started
    if limit and timing.seconds > limit:
        raise TimeoutError("out of time")
    if status and not (kill_at and kill_at in timing.output):
        raise RuntimeError(timing.output[-3000:])
    ends = timing.epoch_ends or [0]
    if during := [load for at, load in loads if ends[0] < at < ends[-1] and load is not None]:
        timing.busy = statistics.fmean(during)
    return timing


def _load(process: psutil.Process, device: str) -> float | None:
    if device == "cpu":
        return process.cpu_percent() / 100 / available_cores()
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    query = ["nvidia-smi", f"--id={gpu}", "--query-gpu=utilization.gpu", "--format=csv,noheader"]
    with suppress(OSError, ValueError):  # no such tool, or a GPU that does not report it
        return float(subprocess.run(query, capture_output=True).stdout.strip(b" %\r\n")) / 100
    return None


def _kill(process: psutil.Process) -> None:
    with suppress(psutil.Error):
        for one in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                one.kill()
