"""Class-activation maps: which parts of the last feature map raise a class's logit."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def compute_logits_and_maps(
    features: Tensor,
    head: Callable[[Tensor], Tensor],
    to_grid: Callable[[Tensor], Tensor] = lambda features: features,
) -> tuple[Tensor, Tensor]:
    """Return a batch's logits, and each image's map from 0 to 1 for its likeliest class.

    `to_grid` arranges `features` as images × channels × rows × columns. Each position keeps its own
    gradient, as in HiResCAM. Grad-CAM's spatial mean would mark positions that a dense layer or
    max pooling ignores.
    """
    features = features.detach().requires_grad_()
    with torch.enable_grad():
        logits = head(features)
        # Images are independent in eval mode, so the sum's gradient is each image's own.
        (gradient,) = torch.autograd.grad(logits.amax(1).sum(), features)
    maps = to_grid(gradient * features.detach()).sum(1).relu()
    return logits.detach(), maps / maps.amax((1, 2), keepdim=True).clamp(min=1e-12)


def timm_grid(network: Any, features: Tensor) -> Tensor:
    """timm's networks give channels first, channels last as Swin does, or a ViT's tokens."""
    if features.ndim == 3:
        tokens = features[:, getattr(network, "num_prefix_tokens", 0) :]
        return tokens.mT.reshape(len(features), -1, *network.patch_embed.grid_size)
    is_channels_last = getattr(network, "output_fmt", "NCHW") == "NHWC"
    return features.permute(0, 3, 1, 2) if is_channels_last else features
