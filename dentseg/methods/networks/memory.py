"""How much memory a training needs, and what to say when there is too little."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from dentseg.errors import UserError
from dentseg.methods.base import Run
from dentseg.methods.networks.settings import Recipe

BYTES_A_PARAMETER = 16  # the weight, its gradient, and AdamW's two moments
RUNTIME_BYTES = 10**9  # CUDA's context and cuDNN's workspace, or PyTorch itself on a CPU


def estimated_bytes(network: nn.Module, recipe: Recipe, precision: str) -> int:
    """On one device, from the tensors that a step keeps for its backward pass.

    It computes shapes only, and leaves the network without its weights.
    """
    kept = {}

    def keep(tensor: Tensor) -> None:
        if not isinstance(tensor._base if tensor._is_view() else tensor, nn.Parameter):
            storage = tensor.untyped_storage()
            kept[id(storage)] = storage

    batch = torch.empty(2, 3, recipe.height, recipe.width, device="meta")
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda _: batch):
        network.to("meta").train()(batch)
    share = recipe.batch_size / recipe.devices / len(batch) / (1 if precision == "fp32" else 2)
    activations = share * sum(storage.nbytes() for storage in kept.values())
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return int(activations + BYTES_A_PARAMETER * parameters + RUNTIME_BYTES)


def less_memory(recipe: Recipe, run: Run) -> str:
    """The remedy. Fewer jobs at once come first, since they train the same model."""
    name, at_once = ("per_gpu", run.per_gpu) if run.per_gpu else ("jobs", run.jobs)
    if at_once > 1:
        return f"Run the same command with {name}={at_once - 1}; finished folds are skipped."
    if (half := recipe.batch_size // recipe.devices // 2 * recipe.devices) == 0:
        return "Lower width and height."
    return (
        f"Halve the batch and keep the update's size with batch_size={half} "
        f"accumulate={2 * recipe.accumulate}, or lower width and height."
    )


@contextmanager
def explaining_exhaustion(recipe: Recipe, run: Run) -> Iterator[None]:
    """By the text, since a rank's error arrives as that, and a CPU's is a plain RuntimeError."""
    try:
        yield
    except (RuntimeError, MemoryError, torch.multiprocessing.ProcessRaisedException) as error:
        signs = r"out of memory|can't allocate memory|STATUS_ALLOC_FAILED"
        if isinstance(error, MemoryError) or re.search(signs, str(error)):
            raise UserError(f"Out of memory. {less_memory(recipe, run)}") from error
        raise
