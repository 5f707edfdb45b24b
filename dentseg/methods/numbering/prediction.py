"""The result of numbering one image, and what the methods that give one share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from dentseg.data.cases import Pixels
from dentseg.data.resize import Size, resize_channels, size_of
from dentseg.data.targets import Instance, LabelSet
from dentseg.data.teeth.chart import chart_rows
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import NUMBERS, Notation, in_notation
from dentseg.errors import UserError
from dentseg.methods.base import Method, TrainingSet
from dentseg.methods.numbering.decoding import decode
from dentseg.methods.numbering.maps import ToothMaps, sigmoid
from dentseg.methods.predictions import Prediction
from dentseg.methods.zoom import Network, Window, Zoom, locate_windows, read_batch, resize_batch
from dentseg.parallel import map_batch

USUAL_TOOTH = 0.009  # of a crop, for a mouth that has none to go by


@dataclass(frozen=True)
class Numbering(Prediction):
    """Numbered teeth and their findings, on the image as it is stored."""

    mouth: Mouth
    maps: ToothMaps | None = None  # what it was decoded from; ensembles average these
    spacing: tuple[float, float] | None = None  # these two are the image's
    flipped: tuple[int, ...] = ()
    window: tuple[slice, slice] | None = None  # a zoom's crop, in the standard view
    weak: Sequence[Instance] = ()  # another tool's unlikely shapes, which count for AP only

    @classmethod
    def from_maps(cls, maps: ToothMaps) -> Self:
        return cls(decode(maps), maps)

    def as_stored(self, image: "Pixels | Numbering") -> Self:
        """From the standard view back to that image's own, and with its spacing."""
        mouth = self.mouth.turned(image.flipped)
        return replace(self, mouth=mouth, spacing=image.spacing, flipped=image.flipped)

    @property
    def teeth(self) -> list[Instance]:
        """Each has its FDI number as its `label`, a `box`, a `mask` of that box, and a `score`."""
        return self.mouth.teeth

    @property
    def findings(self) -> list[Instance]:
        return self.mouth.findings

    @property
    def numbers(self) -> np.ndarray:
        """Each pixel's FDI number, or 0."""
        return self.mouth.numbers()

    @property
    def mask(self) -> np.ndarray:
        """All teeth as one, like the result of task=teeth."""
        return self.mouth.tooth_map() > 0

    def chart(self, notation: Notation = "fdi") -> list[dict[str, Any]]:
        """The image's rows of chart.csv."""
        return [row | {"tooth": in_notation(row["tooth"], notation)} for row in self._chart]

    def mirrored(self, labels: LabelSet) -> Self:
        maps = self.maps and self.maps.mirrored()
        return replace(self, mouth=self.mouth.mirrored(labels), maps=maps, window=None)

    @classmethod
    def average(cls, predictions: Sequence[Self], size: Size, labels: LabelSet) -> Self:
        maps = [one.maps for one in predictions if one.maps]
        if len(maps) < len(predictions):
            raise UserError("This method gives no maps to average. Choose one fold, and no mirror.")
        return cls.from_maps(ToothMaps.average(maps)).as_stored(predictions[0])

    def as_array(self) -> np.ndarray:
        if self.maps is None:
            return self.numbers.astype(np.float32)
        return np.concatenate([self.maps.numbers, sigmoid(self.maps.values[len(NUMBERS) :])])

    def emptied(self) -> Self:
        return type(self)(Mouth(self.mouth.size, []))

    @property
    def is_empty(self) -> bool:
        return not self.teeth

    def confidence(self) -> float | None:
        """The expected F1: a tooth is right by its score, and a missing one there by its trace."""
        if self.maps is None or not self.teeth:
            return None
        found = {tooth.label: tooth.score for tooth in self.teeth}
        missed = sum(trace for number, trace in self._traces().items() if number not in found)
        return 2 * sum(found.values()) / (2 * len(found) + missed)

    def probability_maps(self, labels: LabelSet, size: Size) -> dict[str, np.ndarray]:
        if self.maps is None:
            return super().probability_maps(labels, size)
        names, maps = [*labels.names[len(NUMBERS) :], "tooth"], self.maps
        placed = np.zeros((len(names), *size[::-1]), np.float32)
        logits = maps.values[len(NUMBERS) : len(labels.names) + 1]
        window = (maps.box[1] - maps.box[0]).tolist()
        placed[:, *maps.window] = sigmoid(resize_channels(logits, window))
        return {name: np.flip(one, self.flipped) for name, one in zip(names, placed, strict=True)}

    @cached_property
    def _chart(self) -> list[dict[str, Any]]:
        if self.status == "rejected":
            return []
        return chart_rows(self.mouth.turned(self.flipped), self.spacing, self._traces())

    def _traces(self) -> dict[str, float]:
        """How much of a usual tooth the maps show of each number, however it was assigned."""
        if self.maps is None:
            return {}
        crop = np.prod(self.maps.box[1] - self.maps.box[0])
        usual = np.median([tooth.area / crop for tooth in self.teeth] or [USUAL_TOOTH])
        shares = np.einsum("nyx,yx->n", self.maps.numbers, sigmoid(self.maps.tooth))
        shares /= self.maps.tooth.size
        learnt = self.maps.known.intersection(NUMBERS)
        return {n: min(1.0, float(shares[NUMBERS.index(n)] / usual)) for n in learnt}


class Numberer(Method):
    """A method for task=numbering. Only `number` must be written."""

    target_kinds: ClassVar[Sequence[str]] = (Mouth.kind,)

    @abstractmethod
    def number(self, image: Pixels) -> Numbering:
        """As in `fit`, the image has the head up and the patient's right on its left."""

    def predict(self, image: Pixels) -> Numbering:
        return self.number(image.standard()).as_stored(image)


@dataclass(frozen=True)
class Passes:
    """A network's passes over a batch. The trained one and its bundle both use these."""

    network: Network  # its outputs are `ToothMaps.values`
    size: Size
    zoom: Zoom | None
    mirror: bool
    labels: LabelSet
    known: frozenset[str]

    def number(self, images: Sequence[Pixels]) -> list[Numbering]:
        """Number the teeth in `images`, which are in the standard orientation."""
        arrays = read_batch(images)
        logits = slice(len(NUMBERS), len(self.labels.names) + 1)
        windows = locate_windows(
            arrays, self.network, self.zoom, lambda values: sigmoid(values[logits])
        )
        crops = [array[window] for array, window in zip(arrays, windows, strict=True)]
        inputs = list(resize_batch(crops, self.size))
        outputs = [self.network(inputs)]
        if self.mirror:
            outputs.append(self.network(np.ascontiguousarray(crop[:, ::-1]) for crop in inputs))
        predicted = zip(map(size_of, arrays), windows, zip(*outputs, strict=True), strict=True)
        return list(map_batch(self._decode_outputs, predicted, len(images)))

    def _decode_outputs(self, predicted: tuple[Size, Window, Sequence[np.ndarray]]) -> Numbering:
        image_size, window, outputs = predicted
        maps = ToothMaps(outputs[0], window, image_size, self.labels, self.known)
        if self.mirror:
            mirrored = replace(maps, values=outputs[1]).mirrored()
            maps = ToothMaps.average([maps, replace(mirrored, window=window)])
        return replace(Numbering.from_maps(maps), window=window if self.zoom else None)


def learnable(training: TrainingSet) -> frozenset[str]:
    """The classes that some training case has, or has the mirror image of."""
    mouths: Any = training.targets
    seen = {item.label for mouth in mouths for item in mouth.items}
    return frozenset(seen | {training.label_set.mirrors.get(name) or name for name in seen})


def known_classes(stored: object, labels: LabelSet) -> frozenset[str]:
    """Those, as a model's file lists them."""
    if not (isinstance(stored, list) and stored and all(name in labels.names for name in stored)):
        raise ValueError("its list of learnt classes is not one of its labels")
    return frozenset(stored)
