"""AdamW, with Muon for some weight matrices and a lower rate for an encoder."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
QUINTIC = 3.4445, -4.775, 2.0315
# Five Newton-Schulz iterations in two rounds. Each round computes the Gram matrices anew, since
# five iterations on one would diverge where the user has enabled TF32.
ITERATIONS_PER_ROUND = 2, 3
MIN_GRAM_SIZE = 64  # smaller Gram matrices are padded with zeros to share one batch
ADAMW_RMS = 0.2  # the usual size of AdamW's update; matching it lets both share one lr


@dataclass(frozen=True)
class WeightGroups:
    """The names of the weights that do not train by AdamW at the recipe's rate."""

    muon: Sequence[str] = ()
    encoder: Sequence[str] = ()
    encoder_lr: float = 0

    def optimizer(self, weights: Mapping[str, Tensor], **adamw: Any) -> torch.optim.AdamW:
        others = dict(weights)
        muon, encoder = ([others.pop(n) for n in names] for names in (self.muon, self.encoder))
        optimizer = (
            MuonAdamW(muon, others.values(), **adamw)
            if muon
            else torch.optim.AdamW(others.values(), **adamw)
        )
        if encoder:
            optimizer.add_param_group({"params": encoder, "lr": self.encoder_lr, "name": "encoder"})
        return optimizer


class MuonAdamW(torch.optim.AdamW):
    """Muon steps along the orthogonalised momentum, which trains new layers in fewer steps.

    PyTorch's and timm's Muon compute in bf16, which many CPUs and older GPUs only emulate, and
    neither fuses the other weights' AdamW.
    """

    def __init__(self, matrices: Iterable[Tensor], others: Iterable[Tensor], **adamw: Any) -> None:
        super().__init__([{"params": list(others)}, {"params": list(matrices)}], **adamw)
        # So that fp16's scaler unscales the gradients, and skips a step that has overflowed.
        self._step_supports_amp_scaling = False

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        group = self.param_groups[1]
        weights = [weight for weight in group["params"] if weight.grad is not None]
        if weights:
            self._update_matrices(weights, group["lr"], group["weight_decay"])
        for weight in weights:
            weight.grad = None  # so that AdamW skips it
        super().step()
        return loss

    @torch.no_grad()
    def _update_matrices(self, weights: list[Any], lr: float, weight_decay: float) -> None:
        for weight in weights:
            if not self.state[weight]:  # AdamW cannot restore a state that has no `step`
                self.state[weight].update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        directions = torch._foreach_lerp(gradients, momenta, MOMENTUM)
        # The order of the columns does not matter; this one is a view of a channels-last filter.
        filters = [direction.movedim(1, -1) for direction in directions]
        matrices = orthogonalize([tensor.flatten(1) for tensor in filters])
        torch._foreach_mul_(matrices, [lr * ADAMW_RMS * max(m.shape) ** 0.5 for m in matrices])
        updates = [
            matrix.reshape(tensor.shape).movedim(-1, 1)
            for matrix, tensor in zip(matrices, filters, strict=True)
        ]
        torch._foreach_mul_(weights, 1 - lr * weight_decay)
        torch._foreach_sub_(weights, updates)


def orthogonalize(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Return the matrices with their singular values near 1, by the Newton-Schulz iteration."""
    batches = defaultdict[int, list[int]](list)
    for index, matrix in enumerate(matrices):
        batches[max(min(matrix.shape), MIN_GRAM_SIZE)].append(index)
    results = list(matrices)
    for gram_size, indices in batches.items():
        batch = [matrices[index] for index in indices]
        wide_matrices = [matrix.T if len(matrix) > matrix.shape[1] else matrix for matrix in batch]
        norms = torch._foreach_norm(wide_matrices)
        scales = 1 / (torch.stack(norms)[:, None, None] + 1e-7)
        for iteration_count in ITERATIONS_PER_ROUND:
            wide_matrices = _iterate_newton_schulz(
                wide_matrices, scales, gram_size, iteration_count
            )
            scales = torch.ones_like(scales)
        for index, matrix in zip(indices, wide_matrices, strict=True):
            results[index] = matrix if matrix.shape == matrices[index].shape else matrix.T
    return results


def _iterate_newton_schulz(
    matrices: Sequence[Tensor], scales: Tensor, gram_size: int, iteration_count: int
) -> list[Tensor]:
    """Return each matrix X, multiplied by its scale, after `iteration_count` iterations.

    An iteration multiplies X by a polynomial in X Xᵀ. The iterations can therefore run on these
    small Gram matrices, padded to `gram_size` in one batch, and X is multiplied only once.
    """
    grams = matrices[0].new_zeros(len(matrices), gram_size, gram_size)
    for gram, matrix in zip(grams, matrices, strict=True):
        torch.mm(matrix, matrix.T, out=gram[: len(matrix), : len(matrix)])
    grams *= scales.square()
    factors = torch.eye(gram_size, dtype=grams.dtype, device=grams.device) * scales
    a, b, c = QUINTIC
    for iteration in range(iteration_count):
        polynomials = torch.baddbmm(grams, grams, grams, beta=b, alpha=c)
        polynomials.diagonal(0, 1, 2).add_(a)
        factors = polynomials @ factors
        if iteration < iteration_count - 1:
            grams = polynomials @ grams @ polynomials
    pairs = zip(factors, matrices, strict=True)
    return [factor[: len(matrix), : len(matrix)] @ matrix for factor, matrix in pairs]
