"""Keep an encoder's first stages as they were pretrained."""

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn
from torch.nn import functional

from dentseg.data.resize import STRIDE

FROZEN_STAGES = 2  # down to a quarter of each side; their large feature maps are slow to train


def freeze_first_stages(encoder: nn.Module) -> None:
    """Their weights, and their normalisation's statistics."""
    # Encoders name their layers in many ways, so a gradient shows which ones those stages use.
    encoder.eval()(torch.zeros(1, 3, 2 * STRIDE, 2 * STRIDE))[FROZEN_STAGES].sum().backward()
    for weight in encoder.parameters():
        weight.requires_grad_(weight.grad is None)
    encoder.train().zero_grad()
    for name, layer in list(encoder.named_modules()):
        if type(layer) in (nn.BatchNorm2d, BatchNormAct2d) and not layer.weight.requires_grad:
            encoder.set_submodule(name, _FrozenNorm(layer))


class _FrozenNorm(nn.Module):
    """Eval mode would not stop a callback from resetting it, and timm's own computes in float32."""

    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.eps, self.act = norm.eps, getattr(norm, "act", nn.Identity())
        for name, tensor in [*norm.named_parameters(recurse=False), *norm.named_buffers("", False)]:
            self.register_buffer(name, tensor.detach())

    def forward(self, x: Tensor) -> Tensor:
        mean, variance, weight, bias = map(
            self.get_buffer, ("running_mean", "running_var", "weight", "bias")
        )
        return self.act(functional.batch_norm(x, mean, variance, weight, bias, eps=self.eps))
