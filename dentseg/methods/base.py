"""What a method receives, and the hooks that it may fill."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np

from dentseg.data.cases import Pixels
from dentseg.data.targets import TEETH, ClassLabel, Findings, LabelSet, Mask, Target
from dentseg.errors import UserError
from dentseg.methods.predictions import (
    Classification,
    FindingProbabilities,
    Prediction,
    Segmentation,
)


@dataclass(frozen=True)
class TrainingSet:
    """The training folds, and nothing of the scored one. Each list has an entry a case, or none."""

    images: Sequence[Pixels]
    groups: Sequence[str]  # inner splits keep these together
    masks: Sequence[Pixels] = ()  # for a task whose truth is masks
    labels: Sequence[str] = ()  # for one whose truth is a class
    targets: Sequence[Target] = ()  # for every task but those with masks
    label_set: LabelSet = TEETH

    @property
    def flags(self) -> np.ndarray:
        """Cases × classes, for a task whose truth is findings."""
        return np.array([cast(Findings, one).flags(self.label_set) for one in self.targets])


@dataclass(frozen=True)
class Run:
    """The seed, and the settings that do not make another model."""

    seed: int  # this fold's own, from the `seed` setting and the fold
    folder: Path  # for checkpoints and logs
    device: str = "auto"
    workers: int | str = "auto"
    compile: bool | str = "auto"
    cuda_graphs: bool | str = "auto"
    loggers: Sequence[Mapping[str, Any]] = ()
    jobs: int = 1  # at once on this computer, this one included
    per_gpu: int | None = None
    parent: Path | None = None  # where the model of `init` lies


def require_known_device(setting: str) -> None:
    """Only its spelling; `hardware.pick_device` knows what this computer has."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", str(setting)):
        raise UserError(f"device={setting} is not known. Choose auto, cpu, cuda, cuda:N or mps.")


class Method(ABC):
    """One way to predict, built from its YAML file's settings. Only `predict` must be written."""

    family: str = "other"  # a family has one colour in every figure
    target_kinds: ClassVar[Sequence[str]] = ()  # the `Target.kind`s that it can learn
    parallel: ClassVar[bool] = False  # whether `predict` may run on several images at once
    reads_image: ClassVar[bool] = True  # False if it cannot answer for an image it has no file on
    calibrated: ClassVar[bool] = False  # whether its `quality` is scaled on training cases
    # Settings that came after its first release, each at the value that behaves as before.
    added_settings: ClassVar[Mapping[str, object]] = {}
    label_set: LabelSet = TEETH  # the task's classes; set before `check`, `fit` and `load`
    inference_batch_size: int = 8  # the most images per call, if `predict_batch` is overridden

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Restore the default `predict_batch` where an inherited one would bypass an override."""
        super().__init_subclass__(**kwargs)
        for base in cls.__mro__:
            if "predict_batch" in vars(base):
                break
            if vars(base).keys() & {"predict", "number"}:
                if cls.predict_batch is not Method.predict_batch:
                    cls.predict_batch = Method.predict_batch  # type: ignore[method-assign]
                break

    def expect(self, names: Sequence[str]) -> None:  # noqa: B027
        """Told the names of all cases, right after it is built."""

    def check(self, images: Sequence[Pixels]) -> None:  # noqa: B027
        """Raise UserError now for what would fail after long work on these images."""

    def check_host(self, run: Run) -> None:  # noqa: B027
        """Raise UserError for what this computer lacks. A cluster's submit host is not asked."""

    def keep_to_one_core(self) -> None:  # noqa: B027
        """Told to a `parallel` method before so many images that each core has its own."""

    def training_bytes(self) -> int:
        """The memory that `fit` needs on a GPU, by which `per_gpu` gives it more room."""
        return 0

    def running(self, run: Run) -> AbstractContextManager[None]:
        """Entered for one fold's fitting, scoring and costing."""
        return nullcontext()

    def identity(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Everything that changes the result. Its digest names the model's folder."""
        return settings

    def fit(self, training: TrainingSet, run: Run) -> None:  # noqa: B027
        """Learn from the training folds."""

    @abstractmethod
    def predict(self, image: Pixels) -> Prediction: ...

    def predict_batch(self, images: Sequence[Pixels]) -> Sequence[Prediction]:
        """Return what `predict` returns for each of `images`, in order. Their sizes may differ."""
        return [self.predict(image) for image in images]

    def get_batch_size(self) -> int:
        """Return the number of images to pass to `predict_batch`: 1 if that is only a loop."""
        is_loop = type(self).predict_batch is Method.predict_batch
        return 1 if is_loop else self.inference_batch_size

    def set_cuda_graphs(self, setting: bool | str) -> None:
        """Apply the `cuda_graphs` setting to a loaded method. Only networks accept `true`."""
        if setting is True:
            raise UserError(
                "cuda_graphs=true needs a trained network, not a bundle or a baseline. "
                "Set cuda_graphs=auto."
            )

    def save(self, folder: Path) -> None:  # noqa: B027
        """Store what `fit` learnt, in a form that loads without running code."""

    def load(self, folder: Path, device: str = "auto") -> None:  # noqa: B027
        """The reverse of `save`."""

    def export(self, folder: Path) -> dict[str, Any] | None:
        """Write a lighter form and return its settings; None if the saved form is light already."""
        return None

    def cost(self) -> dict[str, Any]:
        """Its parameters and operations, where those can be counted."""
        return {"parameters": None, "gmacs": None}

    def choices(self) -> dict[str, Any]:
        """What `fit` chose, for the record."""
        return {}


def predict_images(method: Method, images: Sequence[Pixels]) -> Sequence[Prediction]:
    """Call `method.predict_batch`, and check that it returns one prediction per image."""
    predictions = list(method.predict_batch(images))
    if len(predictions) != len(images):
        raise UserError(
            f"{type(method).__name__}.predict_batch must return one prediction per image, but "
            f"returned {len(predictions)} for {len(images)} images."
        )
    return predictions


class Segmenter(Method):
    """A method that gives a mask. One that can give several adds "regions" to `target_kinds`."""

    target_kinds: ClassVar[Sequence[str]] = (Mask.kind,)

    @abstractmethod
    def predict(self, image: Pixels) -> Segmentation: ...


class Classifier(Method):
    """A method that gives an image one class. One that can give several also takes "findings"."""

    target_kinds: ClassVar[Sequence[str]] = (ClassLabel.kind,)

    @abstractmethod
    def predict(self, image: Pixels) -> Classification: ...

    def answer(self, classes: Sequence[str], probabilities: np.ndarray) -> Classification:
        """Of the kind that its task takes."""
        kind = FindingProbabilities if self.label_set.overlapping else Classification
        return kind.of(classes, probabilities)
