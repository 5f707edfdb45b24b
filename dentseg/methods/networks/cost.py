"""What a network costs: counted by fvcore, and measured on the device."""

import math
import statistics
import time
import warnings
import weakref
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dentseg.data.resize import Size
from dentseg.methods.networks.hardware import device_name, exact_float32
from dentseg.methods.networks.turns import turns_on

# fvcore.nn calls torch.jit.script, which torch 2.16 removed, on losses that dentseg does not use.
with patch.object(torch.jit, "script", lambda function: function, create=True):
    from fvcore.nn import FlopCountAnalysis

WARM_UPS, TIMINGS = 2, 5


def counted_cost(body: nn.Module, size: Size) -> dict[str, Any]:
    """One three-channel image in eval mode. A multiply-add counts once, as in the U-Net paper."""
    example = torch.zeros(1, 3, size[1], size[0], device=next(body.parameters()).device)
    analysis = FlopCountAnalysis(body.eval(), example)
    analysis.set_op_handle("aten::scaled_dot_product_attention", _attention)
    analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        by_module = analysis.by_module()
    cost = {
        "parameters": sum(parameter.numel() for parameter in body.parameters()),
        "gmacs": by_module[""] / 1e9,
        "input": list(size),
        "skipped_operators": dict(sorted(analysis.unsupported_ops().items())),
    }
    if "encoder" in by_module:
        cost["encoder_gmacs"] = by_module["encoder"] / 1e9
        cost["decoder_gmacs"] = (by_module[""] - by_module["encoder"]) / 1e9
    return cost


def _attention(inputs: list[Any], _outputs: list[Any]) -> int:
    """fvcore skips the fused operator: queries times keys, then weights times values."""
    query, key, value = (tensor.type().sizes() for tensor in inputs[:3])
    return int(math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1]))


@torch.no_grad()
def measured_cost(network: nn.Module, *sizes: Size) -> dict[str, Any]:
    """One image's passes in float32: the median time, and the most bytes in tensors."""
    device = next(network.parameters()).device
    examples = [torch.zeros(1, 1, h, w, dtype=torch.uint8, device=device) for w, h in sizes]
    turns = turns_on(device)
    with exact_float32():
        with turns.alone() if turns else nullcontext(True) as alone:
            seconds = [
                sum(_seconds(network, one) for one in examples) for _ in range(WARM_UPS + TIMINGS)
            ]
        with _LiveTensors(network) as live:
            network(examples[-1])
    return {
        "latency_ms": 1000 * statistics.median(seconds[WARM_UPS:]) if alone else None,
        "peak_memory_mb": live.peak / 1e6,
        "measured_on": device_name(device),
    }


def _seconds(network: nn.Module, example: Tensor) -> float:
    start = time.perf_counter()
    network(example).flatten()[0].item()  # which waits for a GPU
    return time.perf_counter() - start


class _LiveTensors(TorchDispatchMode):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.sizes: dict[int, int] = {}
        for tensor in (*network.parameters(), *network.buffers()):
            self.sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        self.peak = sum(self.sizes.values())

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for storage in (t.untyped_storage() for t in tree_leaves(result) if isinstance(t, Tensor)):
            if storage.data_ptr() not in self.sizes:
                self.sizes[storage.data_ptr()] = storage.nbytes()
                weakref.finalize(storage, self.sizes.pop, storage.data_ptr(), None)
        self.peak = max(self.peak, sum(self.sizes.values()))
        return result
