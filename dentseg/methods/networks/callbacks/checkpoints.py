"""The checkpoint that an interrupted fold resumes from."""

import math
import time
import zipfile
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from dentseg.files import replacing
from dentseg.methods.networks.datamodule import epochs_done
from dentseg.runs.migrations import can_resume
from dentseg.terminal import say

# A GPU's epochs can be short, while a checkpoint takes as long to write as on a CPU.
GPU_CHECKPOINT_INTERVAL_SECONDS = 30


class AtomicCheckpoints(TorchCheckpointIO):
    """Writes a checkpoint whole or not at all, also when the process is killed."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with replacing(Path(path)) as scratch, scratch.open("wb") as file:
            torch.save(checkpoint, file)


class ResumeCheckpoint(pl.callbacks.Checkpoint):
    """Saves after an epoch. Unlike ModelCheckpoint, it never saves one that stopped training."""

    def __init__(self, path: Path, save_last: bool) -> None:
        """Resumed after its last epoch, Lightning skips the hooks that end training."""
        self.path, self.save_last = path, save_last
        self.last_save_time = -math.inf

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        # After an early stop, a rerun repeats this epoch and stops here again.
        last = (
            epochs_done(trainer) == trainer.max_epochs or trainer.global_step == trainer.max_steps
        )
        is_throttled = module.device.type == "cuda" and not last
        interval = GPU_CHECKPOINT_INTERVAL_SECONDS if is_throttled else 0
        is_due = trainer.strategy.broadcast(time.monotonic() - self.last_save_time >= interval)
        if is_due and not trainer.should_stop and (self.save_last or not last):
            trainer.save_checkpoint(self.path, weights_only=False)
            self.last_save_time = time.monotonic()

    def to_resume(self) -> Path | None:
        """The checkpoint of an earlier attempt, if there is one to go on from."""
        if not self.path.exists():
            return None
        if not _is_sound(self.path):
            say("The checkpoint is damaged, so this fold starts again.")
            return None
        if can_resume(torch.load(self.path, "cpu", weights_only=True)):
            return self.path
        say("The checkpoint is from an earlier release, so this fold starts again.")
        return None


def _is_sound(checkpoint: Path) -> bool:
    """torch.load reads the zip file without checking its sums."""
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            return archive.testzip() is None
    except Exception:  # zipfile has many, for as many kinds of damage
        return False
