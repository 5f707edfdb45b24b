"""Callbacks that choose other weights to score than the last step's."""

import math
from functools import partial
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from dentseg.methods.networks.datamodule import epochs_done
from dentseg.terminal import say


class BestWeights(pl.Callback):
    """Ends the fit with the weights of the epoch that was best by a validation score.

    ModelCheckpoint leaves them in a file that a resumed fold may have deleted already. These
    travel in the fold's own checkpoint.
    """

    def __init__(self, monitor: str, mode: str) -> None:
        self.monitor, self.sign = monitor, 1 if mode == "min" else -1
        self.best: dict[str, Any] = {"value": math.inf}
        self.validated: dict[str, Tensor] | None = None

    def on_validation_batch_start(
        self, trainer: pl.Trainer, module: pl.LightningModule, batch: Any, batch_idx: int, *_: Any
    ) -> None:
        # Not at the epoch's end: weight averaging swaps its weights in just for the validation.
        if batch_idx == 0 and not trainer.sanity_checking:
            self.validated = {name: t.cpu().clone() for name, t in module.state_dict().items()}

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        weights, value = (
            self.validated,
            self.sign * float(trainer.callback_metrics.get(self.monitor, math.nan)),
        )
        if weights and value < self.best["value"]:
            self.best = {"value": value, "epoch": epochs_done(trainer), "weights": weights}
        self.validated = None

    def on_fit_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if "weights" in self.best:
            module.load_state_dict(self.best["weights"])
            if trainer.is_global_zero:
                say(f"Keeping epoch {self.best['epoch']}, which had the best {self.monitor}.")

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict


def moving_average(decay: float, device: torch.device) -> pl.Callback:
    """Lightning's weight averaging, with a decay that starts low.

    At a fixed decay, a short run would keep much of its first weights.
    """
    return pl.callbacks.WeightAveraging(device, multi_avg_fn=partial(_update_averages, decay))


def _update_averages(
    max_decay: float, averages: list[Tensor], weights: list[Tensor], update_count: Tensor
) -> None:
    """Update `averages`, which share one dtype, in place. Integer buffers are copied."""
    if not averages[0].is_floating_point():
        torch._foreach_copy_(averages, weights)
        return
    count = int(update_count)
    torch._foreach_lerp_(averages, weights, 1 - min(max_decay, (count + 1) / (count + 11)))
