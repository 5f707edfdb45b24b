"""Replay the forward pass, the loss and the backward pass of a training step as one CUDA graph."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from dentseg.methods.networks.graphs import (
    CaptureError,
    TensorFunction,
    capture_and_verify,
    fork_random_state,
    report_eager_fallback,
)
from dentseg.methods.networks.module import NetworkModule
from dentseg.terminal import say

# Atomic additions in the backward pass make even two eager steps differ.
MIXED_PRECISION_TOLERANCE = 0.05
FLOAT32_TOLERANCE = 0.005
# A graph would ignore a callback that replaces tensors, freezes layers or adds hooks. These
# callbacks, and dentseg's own, do none of that.
COMPATIBLE_CALLBACKS = (
    pl.callbacks.DeviceStatsMonitor,
    pl.callbacks.EarlyStopping,
    pl.callbacks.EMAWeightAveraging,
    pl.callbacks.LearningRateMonitor,
    pl.callbacks.ModelCheckpoint,
    pl.callbacks.ModelSummary,
    pl.callbacks.RichModelSummary,
    pl.callbacks.RichProgressBar,
    pl.callbacks.Timer,
    pl.callbacks.TQDMProgressBar,
    pl.callbacks.WeightAveraging,
)


def find_capture_incompatibility(
    callbacks: Sequence[pl.Callback], device_count: int, detect_anomaly: bool
) -> str | None:
    """Return why a training with these settings cannot use a CUDA graph, or None if it can."""
    if device_count > 1:
        return f"devices={device_count} synchronizes gradients during the backward pass"
    if detect_anomaly:
        return "trainer.detect_anomaly=true inspects every operator"
    for callback_type in map(type, callbacks):
        is_builtin = callback_type.__module__.startswith("dentseg.")
        if not (is_builtin or callback_type in COMPATIBLE_CALLBACKS):
            return f"the callback {callback_type.__name__} may change the network between steps"
    return None


class CudaGraphCallback(pl.Callback):
    """Captures the step on the first batch, and replays it for all batches of that shape.

    The optimizer, gradient clipping, accumulation and fp16's scaler remain Lightning's.
    `torch.cuda.make_graphed_callables` is not used, because it passes each gradient through
    autograd again, and accumulates into the buffers that the next replay overwrites.
    """

    def __init__(self, setting: bool | str, marker_path: Path) -> None:
        """`marker_path` is created once a graph is in use, which a resumed run records too."""
        self.setting = setting
        self.marker_path = marker_path
        self._release_graph()

    def on_train_start(self, trainer: pl.Trainer, module: Any) -> None:
        self.module: NetworkModule = module
        self.forward = module.training_forward
        module.compute_training_loss = self._compute_loss
        module.backward = self._backward

    def on_train_epoch_start(self, trainer: pl.Trainer, module: Any) -> None:
        if module.training_forward != self.forward:  # the network has just been compiled
            self.forward = module.training_forward
            self._release_graph()

    def on_fit_end(self, trainer: pl.Trainer, module: Any) -> None:
        vars(module).pop("compute_training_loss", None)
        vars(module).pop("backward", None)
        module.zero_grad()
        self._release_graph()

    def on_exception(self, trainer: pl.Trainer, module: Any, error: BaseException) -> None:
        self.on_fit_end(trainer, module)

    def _release_graph(self) -> None:
        self.graph: TensorFunction | None = None
        self.batch_shape: torch.Size | None = None  # None until a capture has been attempted
        self.pending_gradients: Sequence[Tensor] = ()

    def _compute_loss(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if self.batch_shape is None:
            self.batch_shape = images.shape
            self._capture(images, targets)
        if self.graph is None or images.shape != self.batch_shape:
            self.pending_gradients = ()
            return NetworkModule.compute_training_loss(self.module, images, targets)
        # Lightning applies these two factors to the loss only after the graph has run.
        trainer = self.module.trainer
        loss_scale = images.new_full((), 1 / trainer.accumulate_grad_batches, dtype=torch.float32)
        scaler = getattr(trainer.precision_plugin, "scaler", None)
        if scaler is not None:
            loss_scale = scaler.scale(loss_scale)
        loss, logits, *self.pending_gradients = self.graph(images, targets, loss_scale)
        return loss.clone(), logits

    def _backward(self, loss: Tensor, *arguments: Any, **options: Any) -> None:
        gradients = list(self.pending_gradients)
        if not gradients:
            loss.backward(*arguments, **options)
        elif self.parameters[0].grad is not None:
            accumulated: list[Any] = [parameter.grad for parameter in self.parameters]
            torch._foreach_add_(accumulated, gradients)
        else:
            if self.module.trainer.accumulate_grad_batches > 1:
                gradients = list(torch._foreach_mul(gradients, 1))  # copies in one launch
            for parameter, gradient in zip(self.parameters, gradients, strict=True):
                parameter.grad = gradient

    def _capture(self, images: Tensor, targets: Tensor) -> None:
        device = images.device
        is_mixed = torch.is_autocast_enabled(device.type)
        tolerance = MIXED_PRECISION_TOLERANCE if is_mixed else FLOAT32_TOLERANCE
        inputs = (images, targets, torch.ones((), device=device))
        # The trial steps must change neither BatchNorm's statistics nor the dropout masks.
        buffers = list(self.module.buffers())
        saved_buffers = [buffer.clone() for buffer in buffers]
        try:
            with fork_random_state(device):
                self.graph, speedup = capture_and_verify(self._run_step, inputs, tolerance)
        except CaptureError as error:
            report_eager_fallback(self.setting, "training", str(error))
        else:
            self.marker_path.touch()
            say(f"Using a CUDA graph: the passes of a step run {speedup:.1f}× as fast as eager.")
        for buffer, saved_buffer in zip(buffers, saved_buffers, strict=True):
            buffer.copy_(saved_buffer)
        self.module.zero_grad()

    def _run_step(self, images: Tensor, targets: Tensor, loss_scale: Tensor) -> list[Any]:
        """Return the loss, the logits, and the gradient of each of `self.parameters`."""
        module = self.module
        device_type = images.device.type
        module.zero_grad()
        # Autocast's cache would keep weights that were cast outside the graph.
        is_mixed = torch.is_autocast_enabled(device_type)
        with torch.autocast(device_type, enabled=is_mixed, cache_enabled=False):
            loss, logits = NetworkModule.compute_training_loss(module, images, targets)
        with torch.autocast(device_type, enabled=False):
            loss.backward(loss_scale)
        self.parameters = [weight for weight in module.parameters() if weight.grad is not None]
        return [loss.detach(), logits, *(parameter.grad for parameter in self.parameters)]
