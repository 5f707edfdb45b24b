"""Write a network as one ONNX file."""

import copy
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from segmentation_models_pytorch.base import SegmentationHead
from torch import Tensor, nn
from torch.nn import functional

from dentseg.data.resize import Size
from dentseg.methods.networks.models.cpu_kernels import use_fast_decoder
from dentseg.quiet import silenced


def write_onnx(model: nn.Module, size: Size, path: Path, rewrite: bool = True) -> None:
    """The graph takes one 8-bit grey `image` of that size, and gives its `probability`.

    `rewrite` puts a decoder and its head into forms that run faster in float32.
    """
    example = torch.zeros(1, 1, size[1], size[0], dtype=torch.uint8)
    if rewrite:
        model = copy.deepcopy(model)
        use_fast_decoder(model)
        for head in [one for one in model.modules() if isinstance(one, SegmentationHead)]:
            if (head[0].out_channels, head[0].kernel_size) == (1, (3, 3)):
                vars(head[0])["forward"] = partial(_one_channel, head[0])
    with silenced("torch.onnx"), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model, (example,), input_names=["image"], output_names=["probability"],
            dynamo=True, verbose=False,
        )  # fmt: skip
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # its stack traces hold this host's paths
    program.save(path, external_data=False)


def _one_channel(conv: Any, x: Tensor) -> Tensor:
    """Filter each channel, and add them: ONNX Runtime pads a single output channel to eight."""
    filters = conv.weight.transpose(0, 1)
    each = functional.conv2d(x, filters, padding=conv.padding, groups=conv.in_channels)
    return each.sum(1, keepdim=True) + conv.bias
