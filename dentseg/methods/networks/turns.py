"""Let the jobs that share a GPU pause, so that one of them can be timed with the GPU to itself."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from filelock import FileLock, Timeout

from dentseg.data.cache import cache_root

LONGEST_WAIT = 300  # seconds; the other job may have been suspended


class Turns:
    """One process's file locks on one GPU.

    It holds `busy` while it works. To take that, it must pass the `gate`, which a process shuts
    while it collects everybody's `busy`.
    """

    def __init__(self, folder: Path, name: object) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.gate, self.busy = FileLock(folder / "gate"), FileLock(folder / f"busy-{name}")

    @contextmanager
    def working(self) -> Iterator[None]:
        self._enter()
        try:
            yield
        finally:
            self.busy.release(force=True)
            Path(self.busy.lock_file).unlink(missing_ok=True)

    def give_way(self) -> None:
        """Pause here if another process waits for the GPU."""
        if self.busy.is_locked:
            self.busy.release()
            self._enter()

    @contextmanager
    def alone(self) -> Iterator[bool]:
        """Yields whether all others have paused."""
        was_working = self.busy.is_locked
        self.busy.release(force=True)
        with ExitStack() as held:
            try:
                held.enter_context(self.gate.acquire(LONGEST_WAIT))
                for path in self.folder.glob("busy-*"):
                    held.enter_context(FileLock(path, LONGEST_WAIT))
            except Timeout:
                held.close()
            yield self.gate.is_locked
        if was_working:
            self._enter()

    def _enter(self) -> None:
        with suppress(Timeout), self.gate.acquire(2 * LONGEST_WAIT):
            self.busy.acquire()


@cache
def turns_on(device: torch.device) -> Turns | None:
    """None for a CPU, where each job has its own cores."""
    if device.type != "cuda":
        return None
    gpu = str(torch.cuda.get_device_properties(device).uuid)
    return Turns(cache_root() / "turns" / gpu, uuid.uuid4().hex)


class GiveWay(pl.Callback):
    """Pauses between epochs while another job is timed."""

    def on_train_epoch_start(self, trainer: pl.Trainer, module: Any) -> None:
        if turns := turns_on(module.device):
            turns.give_way()
