"""Losses, in float32 whatever the network's precision. Each also names a score to watch."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchmetrics import Metric
from torchmetrics.classification import BinaryAccuracy, MulticlassAccuracy

EDGE_WINDOW = 7
PIXELS = (0, 2, 3)  # every axis but the classes'


class Loss(Protocol):
    """What `NetworkModule` minimises, with the score that it logs beside it."""

    score_name: ClassVar[str]

    def __call__(self, logits: Tensor, targets: Tensor, /) -> Tensor: ...

    def metric(self) -> Metric: ...


class PooledDice(Metric):
    """Dice over all of an epoch's pixels, and the mean over the classes that occur in it."""

    counts: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.add_state("counts", torch.zeros(2, classes), dist_reduce_fx="sum")

    def update(self, logits: Tensor, coverage: Tensor) -> None:
        # As floats, which a CPU sums five times as fast as booleans.
        predicted, truth = (logits > 0).float(), (coverage > 127).float()
        both = (predicted * truth).sum(PIXELS)
        self.counts += torch.stack([2 * both, predicted.sum(PIXELS) + truth.sum(PIXELS)])

    def compute(self) -> Tensor:
        return (self.counts[0] / self.counts[1]).nanmean().nan_to_num(1.0)


@dataclass(frozen=True)
class BceDice:
    """Binary cross-entropy plus soft Dice over the whole batch, weighted equally."""

    soft_masks: bool = False
    edge_weight: float = 0
    classes: int | None = None  # None for one class against the background
    score_name: ClassVar[str] = "dice"

    def __call__(self, logits: Tensor, coverage: Tensor) -> Tensor:
        logits = logits.float()
        truth = coverage / 255 if self.soft_masks else (coverage > 127).float()
        weights = _edge_weights(truth, self.edge_weight) if self.edge_weight else None
        loss = functional.binary_cross_entropy_with_logits(logits, truth, weights)
        if self.classes is None:
            return loss + 1 - _soft_dice(logits.sigmoid(), truth, None)
        # In a batch without a class, Dice would only push it to nothing; a rare one never recovers.
        present = truth.sum(PIXELS) > 0
        missed = (1 - _soft_dice(logits.sigmoid(), truth, PIXELS)) * present
        return loss + missed.sum() / present.sum().clamp(min=1)

    def metric(self) -> Metric:
        return PooledDice(self.classes or 1)


class _ClassWeightedLoss(nn.Module):
    """Keeps `class_weights` in a buffer, which moves to the device with the network."""

    class_weights: Tensor
    score_name: ClassVar[str] = "accuracy"

    def __init__(self, class_weights: Tensor, smoothing: float = 0.0) -> None:
        super().__init__()
        self.register_buffer("class_weights", class_weights, persistent=False)
        self.smoothing = smoothing


class WeightedCrossEntropy(_ClassWeightedLoss):
    """Cross-entropy in which each sample counts by the weight of its class."""

    def forward(self, logits: Tensor, classes: Tensor) -> Tensor:
        weights = self.class_weights[classes]
        each = functional.cross_entropy(
            logits.float(), classes, reduction="none", label_smoothing=self.smoothing
        )
        return (weights * each).mean()

    def metric(self) -> Metric:
        return MulticlassAccuracy(len(self.class_weights), average="micro", validate_args=False)


class FindingsLoss(_ClassWeightedLoss):
    """Binary cross-entropy for each finding, in which a case that has it counts by its weight."""

    def forward(self, logits: Tensor, flags: Tensor) -> Tensor:
        truth = flags * (1 - self.smoothing) + self.smoothing / 2
        return functional.binary_cross_entropy_with_logits(
            logits.float(), truth, pos_weight=self.class_weights
        )

    def metric(self) -> Metric:
        return _FlagAccuracy(validate_args=False)


class _FlagAccuracy(BinaryAccuracy):
    def update(self, logits: Tensor, flags: Tensor) -> None:
        super().update((logits > 0).long(), flags.long())


def unweighted(loss: Loss) -> Loss:
    """For validation, where one case of a rare class would else decide when training stops."""
    if isinstance(loss, WeightedCrossEntropy | FindingsLoss):
        return type(loss)(torch.ones_like(loss.class_weights), loss.smoothing)
    return loss


def _edge_weights(truth: Tensor, extra: float) -> Tensor:
    """A pixel counts more, the more it differs from its surroundings. The mean weight is 1."""
    around = functional.avg_pool2d(truth, EDGE_WINDOW, 1, EDGE_WINDOW // 2, count_include_pad=False)
    weights = 1 + extra * (around - truth).abs()
    return weights / weights.mean()


def _soft_dice(predicted: Tensor, truth: Tensor, axes: tuple[int, ...] | None) -> Tensor:
    # The minimum is the usual product for a hard truth, and stays best at a soft one.
    overlap = torch.minimum(predicted, truth)
    # One pixel of smoothing keeps a batch without foreground defined.
    return (2 * overlap.sum(axes) + 1) / (predicted.sum(axes) + truth.sum(axes) + 1)
