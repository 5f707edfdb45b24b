"""torch.compile, where it works and repays its time."""

import os
import shutil
import sysconfig
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from dentseg.errors import UserError
from dentseg.methods.networks.datamodule import epochs_done
from dentseg.terminal import duration, say

# If compiling takes 3 minutes and saves a fifth of each step, it repays itself from here on.
SECONDS_THAT_REPAY = 15 * 60
COMPILING_DEVICES = ("cuda",)  # by `auto`; a CPU has faster kernels of ours


def compiler_fault(device: torch.device) -> str | None:
    """What this computer lacks for compiling, with the remedy."""
    on_gpu = device.type == "cuda"
    variable, names = ("CC", ("gcc", "clang")) if on_gpu else ("CXX", ("g++", "clang++", "cl"))
    if on_gpu and not find_spec("triton"):
        return "Triton is not installed. PyTorch's CUDA wheels for Linux bring it."
    if on_gpu and torch.cuda.get_device_capability(device)[0] < 7:
        return "Triton does not support this GPU."
    if not any(map(shutil.which, [os.environ[variable]] if variable in os.environ else names)):
        return f"There is no compiler. Install g++, or name yours in ${variable}."
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Python's headers are missing. Install python3-dev or python3-devel."
    return None


def cannot_compile(fault: str) -> UserError:
    """For compile=true, which acts or is refused."""
    return UserError(f"compile=true cannot be followed: {fault} Or set compile=false.")


class Compiling(pl.Callback):
    """Compiles the training step for full batches. Any other shape would compile again.

    With `auto`, it first times an epoch, and falls back to eager if compiling fails.
    """

    def __init__(self, setting: bool | str, mark: Path) -> None:
        """`mark` exists once a compiled step has run, which also tells a rank's parent."""
        self.required, self.mark, self.batch_size = setting is True, mark, 0
        self.epochs_seen, self.started = 0, 0.0
        self.compiled: Any = None
        self.has_run = self.settled = False

    def on_train_epoch_start(self, trainer: pl.Trainer, module: Any) -> None:
        pace, self.started = time.monotonic() - self.started, time.monotonic()
        self.epochs_seen += 1
        # The second epoch gives the pace; the first also starts workers and tunes cuDNN.
        if self.settled or not (self.required or self.epochs_seen > 2):
            return
        self.settled, left = True, pace * (module.recipe.epochs - epochs_done(trainer))
        if not (self.required or self._repays(trainer, module.device, left)):
            return
        if fault := compiler_fault(module.device):
            self._give_up(fault)
            return
        say("Compiling the network." if self.required else f"{duration(left)} left, so compiling.")
        self.network, self.compiled = module.network, torch.compile(module.network, dynamic=False)
        module.training_forward = self._forward

    def on_fit_end(self, trainer: pl.Trainer, module: Any, *_: Any) -> None:
        vars(module).pop("training_forward", None)
        if self.settled:
            torch.compiler.reset()  # a sweep would otherwise reach the limit on recompiling

    def on_exception(self, trainer: pl.Trainer, module: Any, error: BaseException) -> None:
        self.on_fit_end(trainer, module)

    def _repays(self, trainer: pl.Trainer, device: torch.device, left: float) -> bool:
        # The clock decides, so a run that must repeat exactly stays eager.
        repeats = torch.are_deterministic_algorithms_enabled()
        worthwhile = device.type in COMPILING_DEVICES and not repeats and left >= SECONDS_THAT_REPAY
        return bool(trainer.strategy.broadcast(worthwhile))

    def _forward(self, images: Tensor) -> Tensor:
        self.batch_size = self.batch_size or len(images)  # an epoch starts with a full batch
        if self.compiled is None or len(images) != self.batch_size:
            return self.network(images)
        if self.has_run:
            return self.compiled(images)
        try:
            # The backward pass too, which could not fall back.
            with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
                logits = self.compiled(images)
        except torch._dynamo.exc.TorchDynamoException as error:
            self.compiled = None
            self._give_up(" ".join(str(error).strip().splitlines()[:2]) + ".")
            return self.network(images)
        self.has_run = True
        self.mark.touch()
        return logits

    def _give_up(self, fault: str) -> None:
        if self.required:
            raise cannot_compile(fault)
        say(f"Going on without compiling: {fault}")
