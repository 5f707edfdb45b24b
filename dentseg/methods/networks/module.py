"""The LightningModule that every network trains in."""

import math
import pickle
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torchmetrics import Metric

from dentseg.errors import UserError
from dentseg.methods.networks.datamodule import epochs_done
from dentseg.methods.networks.datasets import mixed_seed
from dentseg.methods.networks.losses import Loss, unweighted
from dentseg.methods.networks.optimizers import WeightGroups
from dentseg.methods.networks.settings import Recipe
from dentseg.quiet import silence

LIGHTNING = ("pytorch_lightning", "lightning_fabric")


def logged_names(score_name: str, validates: bool) -> list[str]:
    """What a `NetworkModule` logs, and so what a callback can monitor."""
    return ["loss", score_name, *(["val_loss", f"val_{score_name}"] if validates else [])]


class NetworkModule(pl.LightningModule):
    """A network with its loss and its optimiser, which logs the loss and a score each epoch."""

    def __init__(
        self,
        network: nn.Module,
        loss: Loss,
        recipe: Recipe,
        seed: int,
        groups: WeightGroups | None = None,
    ) -> None:
        super().__init__()
        self.network, self.loss, self.recipe, self.seed = network, loss, recipe, seed
        self.groups = groups or WeightGroups()
        self.train_score, self.val_score = loss.metric(), loss.metric()

    @property
    def logged_names(self) -> list[str]:
        return logged_names(self.loss.score_name, validates=True)

    def forward(self, images: Tensor) -> Tensor:
        """8-bit grey of shape batch × 1 × height × width in, logits out."""
        return self.network(images)

    def training_forward(self, images: Tensor) -> Tensor:
        """What the `Compiling` callback replaces."""
        return self(images)

    def compute_training_loss(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss and the detached logits, with no host synchronization or host copy.

        `CudaGraphCallback` captures this method together with its backward pass.
        """
        logits = self.training_forward(images)
        with torch.autocast("cpu" if logits.is_meta else logits.device.type, enabled=False):
            return self.loss(logits, targets), logits.detach()

    def training_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        loss, logits = self.compute_training_loss(*batch)
        self._log_step(loss, logits, batch[1], self.train_score, "")
        return loss

    def validation_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        logits = self(batch[0])
        with torch.autocast(self.device.type, enabled=False):
            loss = unweighted(self.loss)(logits, batch[1])
        self._log_step(loss, logits, batch[1], self.val_score, "val_")
        return loss

    def configure_optimizers(self) -> Any:
        recipe = self.recipe
        # Lightning cannot clip the gradients of a fused optimiser in mixed precision.
        fused = not self.trainer.gradient_clip_val
        weights = {name.removeprefix("network."): one for name, one in self.named_parameters()}
        optimizer = self.groups.optimizer(
            weights, lr=recipe.lr, weight_decay=recipe.weight_decay, fused=fused
        )
        if recipe.schedule == "constant":
            return optimizer
        peaks = [group["lr"] for group in optimizer.param_groups]
        cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, peaks, max(self._updates(), 4))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}

    def setup(self, stage: str) -> None:
        if self.trainer.world_size > 1:  # a spawned rank starts with the libraries' own settings
            silence(*LIGHTNING)

    def on_train_epoch_start(self) -> None:
        # Dropout's stream then depends on the epoch alone, so a resumed run repeats it.
        torch.manual_seed(mixed_seed(self.seed, epochs_done(self.trainer), self.global_rank))

    def on_train_epoch_end(self) -> None:
        largest_weight = nn.utils.get_total_norm(self.parameters(), math.inf)
        if not (self.trainer.callback_metrics["loss"].isfinite() and largest_weight.isfinite()):
            raise UserError(
                f"The loss turned NaN in epoch {epochs_done(self.trainer)}. Lower lr (now "
                f"{self.recipe.lr:g}), or set precision=fp32."
            )

    def __getstate__(self) -> dict[str, Any]:
        """A rank gets the weights by value. Shared, each tensor would take an open file."""
        state = super().__getstate__()
        return state | {"_modules": pickle.dumps(state["_modules"])}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_modules": pickle.loads(state["_modules"])})

    def _log_step(
        self, loss: Tensor, logits: Tensor, targets: Tensor, score: Metric, prefix: str
    ) -> None:
        with torch.autocast(self.device.type, enabled=False):
            score.update(logits, targets)
        # Summed on the device and read once an epoch: the step never waits for the host.
        values: dict[str, Any] = {f"{prefix}loss": loss, prefix + self.loss.score_name: score}
        self.log_dict(values, on_step=False, on_epoch=True, sync_dist=True, batch_size=len(logits))

    def _updates(self) -> int:
        """`estimated_stepping_batches` would start a loader before a checkpoint gives its epoch."""
        trainer: Any = self.trainer
        batches, limit = trainer.datamodule.batches_an_epoch, trainer.limit_train_batches
        batches = min(batches, limit) if isinstance(limit, int) else int(batches * limit)
        updates = self.recipe.epochs * math.ceil(batches / self.recipe.accumulate)
        return updates if trainer.max_steps < 0 else min(updates, trainer.max_steps)
