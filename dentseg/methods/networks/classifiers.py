"""Networks that classify an image: the restoration paper's CNN, and a pretrained backbone."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import timm
import torch
from torch import Tensor, nn

from dentseg.data.cases import Pixels
from dentseg.data.resize import resize
from dentseg.data.targets import ClassLabel, Findings
from dentseg.errors import UserError
from dentseg.files import read_json, write_json
from dentseg.methods import Classification, Classifier, TrainingSet
from dentseg.methods.inner_cv import inner_splits
from dentseg.methods.networks.base import NetworkMethod
from dentseg.methods.networks.callbacks.configured import CallbackSettings
from dentseg.methods.networks.callbacks.stopping import LateEarlyStopping
from dentseg.methods.networks.inference import InferenceRunner
from dentseg.methods.networks.losses import FindingsLoss, Loss, WeightedCrossEntropy
from dentseg.methods.networks.models.activations import compute_logits_and_maps, timm_grid
from dentseg.methods.networks.models.encoders import Encoder
from dentseg.methods.networks.models.wrappers import ClassifierWithMaps, GreyInput
from dentseg.methods.networks.settings import ClassifierSettings
from dentseg.parallel import map_batch

EARLY_STOPPING = f"{LateEarlyStopping.__module__}.{LateEarlyStopping.__name__}"


@dataclass(kw_only=True)
class NetworkClassifier(NetworkMethod, ClassifierSettings, Classifier):
    """A network with an output for each class of the training folds, or for each finding."""

    target_kinds = (ClassLabel.kind, Findings.kind)
    added_settings: ClassVar[Mapping[str, object]] = {**NetworkMethod.added_settings, "warm_up": 0}
    score_name = WeightedCrossEntropy.score_name

    def __post_init__(self) -> None:
        super().__post_init__()
        self.classes = list("01234")  # so that `dentseg cost` needs no data

    @property
    def validates(self) -> bool:
        return super().validates or self.patience > 0

    def split(self, training: TrainingSet, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Early stopping takes a fifth of the cases, unless `validation` gives another share."""
        if self.patience and not self.validation:
            labels = training.labels or [target.digest() for target in training.targets]
            return inner_splits(labels, training.groups, seed)[0]
        return super().split(training, seed)

    def callback_settings(self) -> CallbackSettings:
        if not self.patience:
            return self.callbacks
        if any(str(c.get("_target_")).endswith("EarlyStopping") for c in self.callbacks.values()):
            raise UserError(
                "This method stops early by itself. Add method.patience=0 to use yours."
            )
        stop = {"_target_": EARLY_STOPPING, "monitor": "val_loss", "patience": self.patience}
        return {**self.callbacks, "patience": stop | {"warm_up": self.warm_up}}

    def targets_and_loss(self, training: TrainingSet) -> tuple[Sequence[Any], Loss]:
        self.classes = list(self.label_set.names)
        if self.label_set.overlapping:
            having = training.flags.sum(0)
            weights = ((len(training.images) - having) / having.clip(1)).clip(1e-2)
            return list(training.flags), FindingsLoss(self._weights(weights), self.smoothing)
        numbers = [self.classes.index(label) for label in training.labels]
        counts = np.bincount(numbers, minlength=len(self.classes)).clip(1)
        return numbers, WeightedCrossEntropy(self._weights(counts.mean() / counts), self.smoothing)

    def _weights(self, balancing: np.ndarray) -> Tensor:
        return torch.tensor(balancing if self.class_weights else np.ones(len(balancing))).float()

    def inference_model(self, network: GreyInput) -> nn.Module:
        return nn.Sequential(network, self._activation()).eval()

    def _activation(self) -> nn.Module:
        return nn.Sigmoid() if self.label_set.overlapping else nn.Softmax(1)

    @staticmethod  # a bound method would tie the runner and its GPU memory into a reference cycle
    @abstractmethod
    def compute_logits_and_cam(body: Any, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits of normalised `images`, and their class activation maps."""

    def build_runner(self, network: GreyInput) -> InferenceRunner:
        module = ClassifierWithMaps(network, self.compute_logits_and_cam, self._activation())
        return InferenceRunner(module.eval(), self.recipe.size, uses_autograd=True)

    def predict(self, image: Pixels) -> Classification:
        return self._classify_images([image])[0]

    def predict_batch(self, images: Sequence[Pixels]) -> list[Classification]:
        return self._classify_images(images)

    def _classify_images(self, images: Sequence[Pixels]) -> list[Classification]:
        inputs = map_batch(
            lambda image: resize(image.read(), self.recipe.size), images, len(images)
        )
        return [
            replace(self.answer(self.classes, probabilities), activation_map=activation_map)
            for probabilities, activation_map in self.runner.iterate_outputs(inputs)
        ]

    def export(self, folder: Path) -> dict[str, Any]:
        return {"kind": "onnx-classifier", **super().export(folder), "classes": self.classes}

    def save(self, folder: Path) -> None:
        super().save(folder)
        write_json(folder / "classes.json", self.classes)

    def load(self, folder: Path, device: str = "auto") -> None:
        self.classes = read_json(folder / "classes.json")
        super().load(folder, device)


class PaperCnn(NetworkClassifier):
    """Table 2 of Ateş et al., Healthcare 2025."""

    def build(self, pretrained: bool) -> nn.Module:
        layers: list[nn.Module] = []
        channels = 3
        for block in ((32,), (64,), (128,), (256, 512)):
            for width in block:
                layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)]
                channels = width
            # Pooling before the ReLU gives the same, and leaves it a quarter of the pixels.
            layers.insert(-1, nn.MaxPool2d(2))
        flat = channels * (self.recipe.width // 16) * (self.recipe.height // 16)
        layers += [nn.Flatten(), nn.Linear(flat, 256), nn.ReLU(), nn.Dropout(0.2)]
        layers += [nn.Linear(256, 512), nn.ReLU(), nn.Dropout(0.1)]
        return nn.Sequential(*layers, nn.Linear(512, len(self.classes)))

    @staticmethod
    def compute_logits_and_cam(body: Any, images: Tensor) -> tuple[Tensor, Tensor]:
        split = [type(layer) for layer in body].index(nn.Flatten)
        return compute_logits_and_maps(body[:split](images), body[split:])


@dataclass(kw_only=True)
class Transfer(NetworkClassifier):
    """A timm backbone, fine-tuned whole. Max pooling joins the mean, as a restoration is small."""

    encoder: Encoder = field()  # no default, unlike the base's

    added_settings: ClassVar[Mapping[str, object]] = {
        **NetworkClassifier.added_settings,
        "encoder.max_lr": None,
        "encoder.options": {},
    }

    def encoder_weights(self, network: Any) -> list[str]:
        head = set(network.body.get_classifier().parameters())
        return [name for name, weight in network.named_parameters() if weight not in head]

    def check(self, images: Sequence[Pixels]) -> None:
        if taken := self.encoder.options.keys() & {"num_classes", "img_size"}:
            raise UserError(f"dentseg sets encoder.options.{min(taken)} itself. Leave it out.")
        if self.encoder.options:
            try:
                self.build(pretrained=False)
            except (AssertionError, RuntimeError, TypeError, ValueError) as error:
                raise UserError(f"{self.encoder.timm} refuses encoder.options: {error}") from error
        super().check(images)

    def build(self, pretrained: bool) -> nn.Module:
        encoder = self.encoder
        options: dict[str, Any] = {"num_classes": len(self.classes), "drop_rate": 0.2}
        published = timm.models.get_pretrained_cfg(encoder.timm)
        if published and published.fixed_input_size:  # a transformer's positions follow the size
            options["img_size"] = self.recipe.size[::-1]
        if "vision_transformer" in timm.model_entrypoint(encoder.timm.partition(".")[0]).__module__:
            options["fc_norm"] = False  # so that its pretrained last norm stays in place
        options |= encoder.options | (encoder.timm_weights() if pretrained else {})
        create: Any = partial(timm.create_model, encoder.timm, pretrained)
        try:
            network = create(**{"global_pool": "avgmax"} | options)
        except AssertionError:  # it has only a mean
            network = create(**{"global_pool": "avg"} | options)
        # timm sizes a new head's weights for 1,000 classes; with few, they drown the features.
        nn.init.normal_(network.get_classifier().weight, std=0.01)
        return network

    @staticmethod
    def compute_logits_and_cam(body: Any, images: Tensor) -> tuple[Tensor, Tensor]:
        features = body.forward_features(images)
        return compute_logits_and_maps(features, body.forward_head, partial(timm_grid, body))
