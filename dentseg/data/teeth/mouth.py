"""The truth and the result of tooth numbering."""

from dataclasses import replace
from typing import Self

import numpy as np

from dentseg.data.mask_files import MaskSource
from dentseg.data.targets import Instance, Instances
from dentseg.data.teeth.notation import Notation, is_tooth, pixel_value

MOST_TEETH = 63  # in one image's truth; a mouth has 52 at most


class Mouth(Instances):
    """An image's teeth, each labelled by its FDI number, and the findings that lie on them."""

    kind = "numbering"

    @classmethod
    def read(cls, source: MaskSource) -> Self:
        """A picture has one region for all findings of a kind, so its parts are taken apart."""
        regions, is_drawn = source.read(), source.files[0].is_annotation
        items = [
            part
            for item in regions.items
            if item.mask.any()
            for part in ([item] if is_drawn or is_tooth(item.label) else item.parts())
        ]
        return cls(regions.size, items, regions.encoding)

    @property
    def teeth(self) -> list[Instance]:
        return [item for item in self.items if is_tooth(item.label)]

    @property
    def findings(self) -> list[Instance]:
        return [item for item in self.items if not is_tooth(item.label)]

    def only(self, labels: tuple[str, ...]) -> Self:
        return replace(self, items=[item for item in self.items if item.label in labels])

    def numbers(self, notation: Notation = "fdi") -> np.ndarray:
        """Each pixel's tooth number, or 0."""
        values = [pixel_value(tooth.label, notation) for tooth in self.teeth]
        return np.array([0, *values], np.uint8)[self.tooth_map()]

    def tooth_map(self) -> np.ndarray:
        """Each pixel's position in `teeth`, from 1. Where teeth overlap, the smaller one wins."""
        owners = np.zeros(self.size[::-1], np.uint16)
        for index, tooth in sorted(enumerate(self.teeth, 1), key=lambda pair: -pair[1].area):
            owners[tooth.window][tooth.mask] = index
        return owners
