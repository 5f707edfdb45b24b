"""What a method returns for one image."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from dentseg.data.resize import Size, resize_channels
from dentseg.data.targets import FINDING_SEPARATOR, NO_FINDING, TEETH, LabelSet, channels, mirror
from dentseg.errors import UserError


@dataclass(frozen=True)
class Verdict:
    """Whether a prediction can be trusted, and why not."""

    status: Literal["ok", "doubtful", "rejected", "unchecked"] = "unchecked"
    reason: str = ""
    quality: float | None = None  # the score that the case is expected to have

    @classmethod
    def of_doubts(cls, doubts: Sequence[str], quality: float | None = None) -> Self:
        return cls("doubtful" if doubts else "ok", "; ".join(doubts), quality)

    def as_row(self) -> dict[str, object]:
        """Its columns of cases.csv and predictions.csv."""
        quality = None if self.quality is None else round(self.quality, 4)
        return {"status": self.status, "quality": quality, "reason": self.reason}


class Prediction:
    """A method's answer. A new kind needs the methods below only for the uses that they name."""

    verdict = Verdict()

    @property
    def status(self) -> str:
        """`ok`, `doubtful` or `rejected`."""
        return self.verdict.status

    @property
    def reason(self) -> str:
        """Why it is not `ok`, in words."""
        return self.verdict.reason

    @property
    def quality(self) -> float | None:
        """The expected Dice, numbered F1 or chance of the right class, if the model can tell."""
        return self.verdict.quality

    def with_verdict(self, verdict: Verdict) -> Self:
        """A rejected prediction loses its content, so that nobody uses it by mistake."""
        judged = copy.copy(self)
        if verdict.status == "rejected":
            judged, verdict = judged.emptied(), replace(verdict, quality=None)
        object.__setattr__(judged, "verdict", verdict)  # subclasses are frozen
        return judged

    def emptied(self) -> Self:
        """With nothing found; for a rejected image."""
        return self

    @property
    def is_empty(self) -> bool:
        return False

    def confidence(self) -> float | None:
        """The score that it would expect if its probabilities were true; for `quality`."""
        return None

    def probability_maps(self, labels: LabelSet, size: Size) -> dict[str, np.ndarray]:
        """Each class's, at the image's size; for `predict probabilities=true`."""
        raise UserError("This model gives no probability maps. Leave out probabilities.")

    def mirrored(self, labels: LabelSet) -> Self:
        """As it would be for the mirrored image; for `predict mirror=true`."""
        raise UserError(f"A {type(self).__name__} cannot be mirrored. Leave out mirror.")

    @classmethod
    def average(cls, predictions: Sequence[Self], size: Size, labels: LabelSet) -> Self:
        """One from several for an image of that size; for ensembles and `mirror=true`."""
        raise UserError(f"A {cls.__name__} cannot be averaged. Choose a single fold as the model.")

    def as_array(self) -> np.ndarray:
        """The numbers that an exported model must reproduce; for `export`."""
        raise UserError(f"A {type(self).__name__} has no as_array(), to check an export by.")


@dataclass(frozen=True)
class Segmentation(Prediction):
    """Height × width for a binary task, and else classes × height × width."""

    mask: np.ndarray  # bool, at the image's size
    probability: np.ndarray | None = None  # of the whole image, at a size of the method's own
    clusters: np.ndarray | None = None  # raw cluster numbers, at the image's size
    validity: Mapping[str, float] = field(default_factory=dict)
    window: tuple[slice, slice] | None = None  # the rows and columns that a zoom segmented

    @classmethod
    def from_probability(
        cls, probability: np.ndarray, size: Size, labels: LabelSet = TEETH
    ) -> Self:
        """The one threshold: enlarge to the image's size, then cut at a half."""
        probability = channels(probability)[0] if labels.is_binary else probability
        enlarged = resize_channels(probability, size)
        mask = enlarged > 0.5
        if not (labels.is_binary or labels.overlapping):
            mask &= np.arange(len(mask))[:, None, None] == enlarged.argmax(0)
        return cls(mask, probability)

    def mirrored(self, labels: LabelSet) -> Self:
        soft = self.probability
        return type(self)(mirror(self.mask, labels), None if soft is None else mirror(soft, labels))

    @classmethod
    def average(cls, predictions: Sequence[Self], size: Size, labels: LabelSet) -> Self:
        """Probabilities are averaged, and plain masks vote."""
        total = sum(prediction.as_array() for prediction in predictions)
        return cls.from_probability(np.asarray(total) / len(predictions), size, labels)

    def as_array(self) -> np.ndarray:
        return self.mask.astype(np.float32) if self.probability is None else self.probability

    def emptied(self) -> Self:
        return type(self)(np.zeros_like(self.mask))

    @property
    def is_empty(self) -> bool:
        return not self.mask.any()

    def confidence(self) -> float | None:
        """The expected Dice, as a mean over the classes that are predicted."""
        if self.probability is None:
            return None
        expected = [
            2 * float(inside.sum()) / (inside.size + float(layer.sum()))
            for layer in channels(self.probability)[:, ::2, ::2]
            if (inside := layer[layer > 0.5]).size
        ]
        return float(np.mean(expected)) if expected else None

    def probability_maps(self, labels: LabelSet, size: Size) -> dict[str, np.ndarray]:
        if self.probability is None:
            return super().probability_maps(labels, size)
        layers = resize_channels(channels(self.probability), size)
        return dict(zip(labels.names, layers, strict=True))


@dataclass(frozen=True)
class Classification(Prediction):
    """A probability for each class."""

    probabilities: dict[str, float]
    activation_map: np.ndarray | None = None  # from 0 to 1: where a network saw its likeliest class

    @classmethod
    def of(cls, classes: Sequence[str], probabilities: np.ndarray) -> Self:
        return cls(dict(zip(classes, probabilities.tolist(), strict=True)))

    @property
    def label(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__, default="")

    def as_row(self) -> dict[str, object]:
        """Its columns of cases.csv and predictions.csv."""
        return {"predicted": self.label} | {f"p_{k}": p for k, p in self.probabilities.items()}

    def mirrored(self, labels: LabelSet) -> Self:
        return type(self)({labels.in_mirror(name): p for name, p in self.probabilities.items()})

    @classmethod
    def average(cls, predictions: Sequence[Self], size: Size, labels: LabelSet) -> Self:
        # A fold that never saw a rare class gives it nothing.
        classes = sorted({name for one in predictions for name in one.probabilities})
        table = [[one.probabilities.get(name, 0.0) for name in classes] for one in predictions]
        return cls.of(classes, np.mean(table, axis=0))

    def as_array(self) -> np.ndarray:
        return np.array(list(self.probabilities.values()))

    def emptied(self) -> Self:
        return type(self)({})

    def confidence(self) -> float | None:
        return max(self.probabilities.values(), default=None)


@dataclass(frozen=True)
class FindingProbabilities(Classification):
    """A probability for each finding by itself; they need not sum to 1."""

    @property
    def findings(self) -> list[str]:
        """Those that are more likely than not."""
        return [name for name, probability in self.probabilities.items() if probability > 0.5]

    @property
    def label(self) -> str:
        """The findings as labels.csv would list them."""
        return FINDING_SEPARATOR.join(self.findings) or NO_FINDING * bool(self.probabilities)

    def confidence(self) -> float | None:
        """The chance that all are right."""
        values = self.as_array()
        return float(np.maximum(values, 1 - values).prod()) if len(values) else None
