"""The loss of a numbering network, on the layers of `targets.py`."""

from dataclasses import replace
from functools import cache
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchmetrics import Metric

from dentseg.data.resize import Size
from dentseg.data.teeth.mouth import MOST_TEETH
from dentseg.methods.networks.losses import BceDice, PooledDice
from dentseg.methods.networks.numbering.heads import Heads
from dentseg.methods.networks.numbering.targets import ID_LAYERS
from dentseg.methods.numbering.maps import pixel_centres

# Beside the loss on tooth against background.
FINDINGS_WEIGHT, NUMBER_WEIGHT, OFFSET_WEIGHT, OWNER_WEIGHT = 0.5, 0.15, 0.15, 0.35
SHARPNESS = 2.0  # a centre's logit falls by this times the square of its distance from the vote


class ToothDice(PooledDice):
    """Of tooth against background, which is the last layer before the ids."""

    def update(self, logits: Tensor, layers: Tensor) -> None:
        tooth = layers.shape[1] - ID_LAYERS - 1
        super().update(_resized(logits[:, tooth, None], layers), layers[:, tooth, None])


class NumberingLoss(nn.Module):
    """Masks everywhere; and on the teeth, the number and the vote for the tooth's centre."""

    score_name: ClassVar[str] = "dice"

    def __init__(self, heads: Heads, masks: BceDice) -> None:
        super().__init__()
        self.heads = heads
        self.masks = masks

    def forward(self, logits: Tensor, layers: Tensor) -> Tensor:
        masks, choices, offsets = self.heads.split(logits.float())
        masks, coverage = _resized(masks, layers), layers[:, :-ID_LAYERS]
        loss = self.masks(masks[:, -1:], coverage[:, -1:])
        if findings := masks.shape[1] - 1:
            each = replace(self.masks, classes=findings)
            loss = loss + FINDINGS_WEIGHT * each(masks[:, :-1], coverage[:, :-1])

        # Every other row and column says as much, for a quarter of the work.
        owners, numbers = layers[:, -ID_LAYERS:, ::2, ::2].long().unbind(1)
        weights = (owners > 0) / (owners > 0).sum().clamp(min=1)
        for choice, factor in zip(choices, self.heads.factors, strict=True):
            truth = factor[(numbers - 1).clamp(min=0)]
            wrong = functional.cross_entropy(_resized(choice, owners), truth, reduction="none")
            loss = loss + NUMBER_WEIGHT * (weights * wrong).sum()
        if self.heads.instances:
            loss = loss + (weights.flatten(1) * _vote_losses(offsets, layers, owners)).sum()
        return loss

    def metric(self) -> Metric:
        return ToothDice(1)


def _vote_losses(offsets: Tensor, layers: Tensor, owners: Tensor) -> Tensor:
    """A vote should hit its tooth's centre, and above all be nearer to that than to any other."""
    grid = _get_pixel_centres((layers.shape[-1], layers.shape[-2]), offsets.device)
    grid = grid.expand(len(offsets), -1, -1, -1)
    places, votes = (
        field[..., ::2, ::2].flatten(2).mT for field in (grid, grid + _resized(offsets, layers))
    )
    owners = owners.flatten(1)
    sums = places.new_zeros(len(owners), MOST_TEETH + 1, 3)
    sums.scatter_add_(
        1, owners[..., None].expand(-1, -1, 3), functional.pad(places, (0, 1), value=1)
    )
    centres = sums[..., :2] / sums[..., 2:].clamp(min=1)
    missed = (votes - centres.gather(1, owners[..., None].expand(-1, -1, 2))).abs().sum(-1)

    absent = (sums[..., 2] == 0) | (torch.arange(MOST_TEETH + 1, device=sums.device) == 0)
    reach = (-SHARPNESS * centres.square().sum(-1)).masked_fill(absent, -1e5)
    nearness = torch.baddbmm(reach[:, None], votes, centres.mT, alpha=2 * SHARPNESS)
    astray = functional.cross_entropy(nearness.flatten(0, 1), owners.flatten(), reduction="none")
    # Far votes are left to the first term, which does not grow with the square.
    return OFFSET_WEIGHT * missed + OWNER_WEIGHT * astray.view_as(owners).log1p()


@cache
def _get_pixel_centres(size: Size, device: torch.device) -> Tensor:
    """Copy the grid to `device` once. A validation step may be first, under inference mode."""
    with torch.inference_mode(False):
        return torch.from_numpy(pixel_centres(size)).to(device)


def _resized(maps: Tensor, like: Tensor) -> Tensor:
    if maps.shape[-2:] == like.shape[-2:]:
        return maps
    return functional.interpolate(maps.contiguous(), like.shape[-2:], mode="bilinear")
