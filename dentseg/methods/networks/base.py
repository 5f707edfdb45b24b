"""What every network method shares: fitting, float32 inference, weights and cost."""

import math
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from dentseg.data.cases import Pixels
from dentseg.data.resize import Size
from dentseg.errors import UserError
from dentseg.methods.base import Method, Run, TrainingSet
from dentseg.methods.inner_cv import hold_out
from dentseg.methods.networks.augmentation import View, Views
from dentseg.methods.networks.callbacks.compiling import cannot_compile, compiler_fault
from dentseg.methods.networks.callbacks.configured import CallbackSettings, build_callbacks
from dentseg.methods.networks.cost import counted_cost, measured_cost
from dentseg.methods.networks.datamodule import RadiographDataModule
from dentseg.methods.networks.datasets import AugmentedDataset
from dentseg.methods.networks.graphs import should_capture
from dentseg.methods.networks.hardware import (
    inference_device,
    pick_device,
    pick_precision,
    pick_workers,
)
from dentseg.methods.networks.inference import InferenceRunner
from dentseg.methods.networks.losses import Loss
from dentseg.methods.networks.memory import estimated_bytes, explaining_exhaustion
from dentseg.methods.networks.models.encoders import Encoder
from dentseg.methods.networks.models.wrappers import GreyInput
from dentseg.methods.networks.module import NetworkModule, logged_names
from dentseg.methods.networks.optimizers import WeightGroups
from dentseg.methods.networks.settings import Recipe, TrainerSettings
from dentseg.methods.networks.training import train
from dentseg.methods.networks.turns import turns_on
from dentseg.quiet import silenced
from dentseg.settings import Checked, Share
from dentseg.terminal import say

WEIGHTS_FILE = "weights.safetensors"


@dataclass(kw_only=True)
class NetworkMethod(Method, Checked):
    """Trains with Lightning. A subclass gives the network, the targets and the loss."""

    recipe: Recipe
    views: Views
    encoder: Encoder | None = None
    validation: Share = 0  # of the training cases, held out in whole groups
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    callbacks: CallbackSettings = field(default_factory=dict)

    score_name: ClassVar[str]  # that of its loss
    added_settings: ClassVar[Mapping[str, object]] = {
        "recipe.epoch_size": 0,
        "validation": 0,
        "trainer": {},
        "callbacks": {},
    }

    def __post_init__(self) -> None:
        self.family = re.split(r"[^a-z]", self.encoder.name)[0] if self.encoder else "cnn"
        self.network: GreyInput | None = None
        self.run_info: dict[str, Any] = {}

    @abstractmethod
    def build(self, pretrained: bool) -> nn.Module:
        """Three normalised channels in, logits out."""

    @abstractmethod
    def targets_and_loss(self, training: TrainingSet) -> tuple[Sequence[Any], Loss]:
        """Each case's masks or class number, and the loss on those. Called before `build`."""

    @property
    def validates(self) -> bool:
        return self.validation > 0

    @property
    def needs_imagenet(self) -> bool:
        return bool(self.encoder and self.encoder.pretrained)

    @property
    def max_lr(self) -> float:
        """The encoder's."""
        return (self.encoder and self.encoder.max_lr) or math.inf

    @property
    def needs_pairs(self) -> bool:
        """Whether the network cannot train on a batch of one sample."""
        return False

    @property
    def input_sizes(self) -> list[Size]:
        """Of each pass over one image. The last is the recipe's."""
        return [self.recipe.size]

    def build_views(self, views: Views) -> list[View]:
        return View.all_of(views, self.label_set)

    def dataset(
        self, images: Sequence[Pixels], targets: Sequence[Any], views: Views | None, seed: int
    ) -> AugmentedDataset:
        """Without `views`, the one to validate on."""
        pipelines = self.build_views(views or {"as_is": []})
        return AugmentedDataset(images, targets, self.recipe.size, pipelines, seed)

    def muon_weights(self, network: GreyInput) -> list[str]:
        """The names of those that Muon trains, in AdamW's place."""
        return []

    def encoder_weights(self, network: GreyInput) -> list[str]:
        """The names of those that `encoder.max_lr` holds for."""
        return [name for name, _ in network.named_parameters() if name.startswith("body.encoder.")]

    def split(self, training: TrainingSet, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the cases to learn from, and of those to validate on."""
        return hold_out(training.labels, training.groups, self.validation, seed)

    def callback_settings(self) -> CallbackSettings:
        return self.callbacks

    def build_callbacks(self, run: Run) -> list[Any]:
        """Those that shape the result; `train` adds those that keep the record."""
        logged = logged_names(self.score_name, self.validates)
        return build_callbacks(self.callback_settings(), logged, run.folder)

    def check(self, images: Sequence[Pixels]) -> None:
        self.build_views(self.views)
        self.build_callbacks(Run(0, Path(), "cpu"))
        for name, settings in self.callbacks.items():
            if isinstance(rate := settings.get("swa_lrs"), int | float) and rate > self.max_lr:
                raise UserError(
                    f"callbacks.{name}.swa_lrs would lift the encoder over "
                    f"encoder.max_lr={self.max_lr:g}. Lower it, or set encoder.max_lr=null."
                )
        if not self.validates and (idle := [k for k in self.trainer.given() if "val_" in k]):
            raise UserError(f"trainer.{idle[0]} needs a validation set. Add validation=0.1.")
        for name in ("min_epochs", "check_val_every_n_epoch"):
            if self.trainer.given().get(name, 0) > self.recipe.epochs:
                raise UserError(
                    f"trainer.{name} is more than epochs={self.recipe.epochs}. Lower it."
                )
        if self.encoder and self.needs_imagenet:
            self.encoder.weights_file()

    def check_host(self, run: Run) -> None:
        device, wanted = pick_device(run.device), self.recipe.devices
        pick_precision(self.recipe.precision, device)
        gpus = torch.cuda.device_count() - device.index if device.type == "cuda" else 1
        if device.type != "cpu" and gpus < wanted:
            raise UserError(f"devices={wanted}, but PyTorch sees {gpus} GPUs from {device} on.")
        if run.compile is True and (fault := compiler_fault(device)):
            raise cannot_compile(fault)
        should_capture(run.cuda_graphs, device, "training")

    def training_bytes(self, precision: str = "bf16") -> int:
        precision = precision if self.recipe.precision == "auto" else self.recipe.precision
        return estimated_bytes(self.build(pretrained=False), self.recipe, precision)

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.build(pretrained=False).parameters())

    @contextmanager
    def running(self, run: Run) -> Iterator[None]:
        self.check_host(run)
        turns = turns_on(pick_device(run.device))
        with turns.working() if turns else nullcontext(), explaining_exhaustion(self.recipe, run):
            yield

    def fit(self, training: TrainingSet, run: Run) -> None:
        targets, loss = self.targets_and_loss(training)
        data = self._datamodule(training, targets, run)
        torch.manual_seed(run.seed)
        network = self.initial_network(run)
        module = NetworkModule(network, loss, self.recipe, run.seed, self._weight_groups(network))
        self.run_info = train(module, data, self.trainer, self.build_callbacks(run), run)
        if data.validation:
            self.run_info["validation_cases"] = [image.name for image in data.validation.images]
        # A fresh copy is scored, so that the record's masks are what a loaded model gives.
        self._restore(network.state_dict(), run.device)
        self.set_cuda_graphs(run.cuda_graphs)

    def initial_network(self, run: Run) -> GreyInput:
        with silenced("timm"):  # it warns that the classifier's weights go unused, as they should
            return GreyInput(self.build(self.needs_imagenet))

    @abstractmethod
    def inference_model(self, network: GreyInput) -> nn.Module:
        """8-bit grey in, probabilities out: what is scored, timed and exported."""

    def build_runner(self, network: GreyInput) -> InferenceRunner:
        """Build the runner through which `predict` and `predict_batch` call `network`."""
        return InferenceRunner(self.inference_model(network), self.recipe.size)

    def set_cuda_graphs(self, setting: bool | str) -> None:
        self.runner.set_cuda_graphs(setting)

    def save(self, folder: Path) -> None:
        assert self.network is not None, "fit or load comes first"
        weights = {name: value.contiguous() for name, value in self.network.state_dict().items()}
        (folder / WEIGHTS_FILE).write_bytes(save(weights))

    def load(self, folder: Path, device: str = "auto") -> None:
        self._restore(load_file(folder / WEIGHTS_FILE), device)

    def export(self, folder: Path) -> dict[str, Any]:
        """A subclass adds the `kind` that runs the graph."""
        from dentseg.methods.bundled import graph_files  # both import ONNX's slow packages
        from dentseg.methods.networks.onnx_export import write_onnx

        assert self.network is not None, "fit or load comes first"
        for size, name in graph_files(self.input_sizes).items():
            write_onnx(self.inference_model(self.network), size, folder / name)
        return {"width": self.recipe.width, "height": self.recipe.height}

    def cost(self) -> dict[str, Any]:
        return self.cost_of(self.input_sizes)

    def cost_of(self, sizes: Sequence[Size]) -> dict[str, Any]:
        """Of a pass at each of these sizes."""
        network = self.network or self._blank("auto")
        *earlier, cost = (counted_cost(network.body, size) for size in sizes)
        for key in (key for key in cost if key.endswith("gmacs")):
            cost[key] += sum(other[key] for other in earlier)
        return cost | measured_cost(self.inference_model(network), *sizes)

    def choices(self) -> dict[str, Any]:
        return self.run_info

    def _weight_groups(self, network: GreyInput) -> WeightGroups:
        if self.recipe.lr <= self.max_lr:
            return WeightGroups(self.muon_weights(network))
        if not (encoder := self.encoder_weights(network)):
            raise UserError("encoder.max_lr has no effect: this network has no `encoder` layer.")
        return WeightGroups(self.muon_weights(network), encoder, self.max_lr)

    def _datamodule(
        self, training: TrainingSet, targets: Sequence[Any], run: Run
    ) -> RadiographDataModule:
        def dataset(positions: np.ndarray, views: Views | None) -> AugmentedDataset:
            images, truth = ([whole[i] for i in positions] for whole in (training.images, targets))
            return self.dataset(images, truth, views, run.seed)

        learnt, held_out = self.split(training, run.seed)
        if len(held_out):
            say(f"Validating on {len(held_out)} of these cases, and learning from {len(learnt)}.")
        return RadiographDataModule(
            dataset(np.tile(learnt, self.recipe.repeats(len(learnt))), self.views),
            dataset(held_out, None) if len(held_out) else None,
            self.recipe.batch_size,
            pick_workers(run.workers, pick_device(run.device), run.jobs * self.recipe.devices),
            self.needs_pairs,
        )

    def _blank(self, device: str) -> GreyInput:
        network = GreyInput(self.build(pretrained=False)).eval()
        return network.to(inference_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _restore(self, weights: Mapping[str, Tensor], device: str) -> None:
        self.network = self._blank(device)
        self.network.load_state_dict(weights)
        self.runner = self.build_runner(self.network)
        # With two forward passes per call, the first is postprocessed while the second runs.
        self.inference_batch_size = 1 if self.runner.batch_size == 1 else 2 * self.runner.batch_size
