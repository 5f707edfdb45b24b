"""What a numbering network's output channels mean."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dentseg.data.teeth.notation import NUMBERS, PRIMARY, quadrant

POSITIONS = 8 + 5  # permanent and primary


class Heads(nn.Module):
    """From logits to `ToothMaps.values`.

    The logits are the findings' and the tooth's, those of the number, and any two offsets. For
    `instances`, a number's logits are its quadrant's and its position's, so that the four first
    molars are learnt together.
    """

    factors: Tensor

    def __init__(self, findings: int, instances: bool) -> None:
        super().__init__()
        self.masks, self.instances = findings + 1, instances
        self.choices = [4, POSITIONS] if instances else [len(NUMBERS)]
        quadrants = [quadrant(number) - 1 for number in NUMBERS]
        positions = [int(number[1]) - 1 + 8 * (number in PRIMARY) for number in NUMBERS]
        factors = [quadrants, positions] if instances else [list(range(len(NUMBERS)))]
        self.register_buffer("factors", torch.tensor(factors), persistent=False)

    @property
    def channels(self) -> int:
        return self.masks + sum(self.choices) + 2 * self.instances

    def split(self, logits: Tensor) -> tuple[Tensor, Sequence[Tensor], Tensor]:
        """Those of the masks, of each of the number's factors, and the offsets."""
        numbers = logits[:, self.masks : self.masks + sum(self.choices)].split(self.choices, 1)
        return logits[:, : self.masks], numbers, logits[:, self.masks + sum(self.choices) :]

    def forward(self, logits: Tensor) -> Tensor:
        masks, choices, offsets = self.split(logits)
        each = [c.softmax(1).index_select(1, f) for c, f in zip(choices, self.factors, strict=True)]
        if self.instances:
            return torch.cat([each[0] * each[1], masks, offsets], 1)
        return torch.cat([each[0], masks], 1)
