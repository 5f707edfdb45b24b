"""Early stopping that first lets a network get going."""

from typing import Any

import pytorch_lightning as pl

from dentseg.methods.networks.datamodule import epochs_done


class LateEarlyStopping(pl.callbacks.EarlyStopping):
    """From random weights, the loss stays flat for more epochs than any usual patience.

    The Trainer's `min_epochs` would not help: it stops there if the patience ever ran out before.
    """

    def __init__(self, warm_up: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.warm_up = warm_up

    def _run_early_stopping_check(self, trainer: pl.Trainer) -> None:
        if epochs_done(trainer) >= self.warm_up:
            super()._run_early_stopping_check(trainer)
