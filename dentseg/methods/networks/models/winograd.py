"""A wide 3×3 convolution and its gradients at a quarter of the multiplications, for a CPU.

Winograd's F(4×4, 3×3) transforms the filters and each 6×6 tile of the input. A convolution is then
36 matrix products between channels, from which a last transform gives 4×4 pixels of the output.
oneDNN has no such kernel for x86.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

TILE, SPAN = 4, 6  # the sides of an output's tile, and of the input that it needs
# With fewer, the transforms cost more than they save. That cost grows with the sum of the input
# and output channels, and the saving with their product, so their harmonic mean counts.
LEAST_CHANNELS, LEAST_TILES = 64, 64


def _both_axes(*rows: list[float]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float64)
    return torch.kron(matrix, matrix)


# These interpolate at 0, 1, -1, 2, -2 and infinity.
INPUT = _both_axes(
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
)
FILTER = _both_axes(
    [1 / 4, 0, 0],
    [-1 / 6, -1 / 6, -1 / 6],
    [-1 / 6, 1 / 6, -1 / 6],
    [1 / 24, 1 / 12, 1 / 6],
    [1 / 24, -1 / 12, 1 / 6],
    [0, 0, 1],
)
OUTPUT = _both_axes(
    [1, 1, 1, 1, 1, 0],
    [0, 1, -1, 2, -2, 0],
    [0, 1, 1, 4, 4, 0],
    [0, 1, -1, 8, -8, 1],
)


def conv3x3(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`conv2d` with a padding of 1, by the quicker route."""
    outputs, inputs = weight.shape[:2]
    if (
        2 * inputs * outputs / (inputs + outputs) < LEAST_CHANNELS
        or x.numel() / inputs / TILE**2 < LEAST_TILES
        or torch.is_autocast_enabled("cpu")  # the transforms would lose bf16's few digits
    ):
        return functional.conv2d(x, weight, bias, padding=1)
    result = _Winograd.apply(x, weight)
    return result if bias is None else result.add_(bias[:, None, None])


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)  # its tiles would take over twice the memory
        return _convolved(x, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        for_input = _convolved(gradient, weight.flip(2, 3).transpose(0, 1))
        tiles = _transformed(INPUT, _tiles(x, SPAN))
        products = _transformed(OUTPUT.T, _tiles(gradient, TILE)).mT @ tiles
        return for_input, _transformed(FILTER.T, products).permute(1, 2, 0).view(weight.shape)


def _tiles(x: Tensor, side: int) -> Tensor:
    """Pixels of a tile × tiles × channels. Those wider than `TILE` overlap."""
    (channels, height, width), rim = x.shape[1:], (side - TILE) // 2
    padding = (0, 0, rim, rim + -width % TILE, rim, rim + -height % TILE)
    pixels = x.permute(0, 2, 3, 1)
    pixels = functional.pad(pixels, padding) if any(padding) else pixels
    tiles = pixels.unfold(1, side, TILE).unfold(2, side, TILE)
    return tiles.permute(4, 5, 0, 1, 2, 3).reshape(side**2, -1, channels)


def _transformed(transform: Tensor, tiles: Tensor) -> Tensor:
    return (transform.to(tiles.dtype) @ tiles.flatten(1)).unflatten(1, tiles.shape[1:])


def _convolved(x: Tensor, weight: Tensor) -> Tensor:
    """The result is channels-last."""
    (batch, _, height, width), outputs = x.shape, len(weight)
    tiles = _transformed(INPUT, _tiles(x, SPAN))
    rows, columns = -(-height // TILE), -(-width // TILE)
    filters = _transformed(FILTER, weight.flatten(2).permute(2, 0, 1))
    pixels = _transformed(OUTPUT, tiles @ filters.mT).view(TILE, TILE, batch, rows, columns, -1)
    pixels = pixels.permute(2, 5, 3, 0, 4, 1)
    result = torch.empty(
        (batch, outputs, rows * TILE, columns * TILE),
        dtype=tiles.dtype,
        memory_format=torch.channels_last,
    )
    result.view(pixels.shape).copy_(pixels)
    if result.shape[2:] == (height, width):
        return result
    return result[..., :height, :width].clone(memory_format=torch.channels_last)
