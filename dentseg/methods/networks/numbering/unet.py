"""One network that outlines the teeth, tells them apart, numbers them and marks the findings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from dentseg.data.cases import Pixels, match_key
from dentseg.data.targets import TEETH
from dentseg.data.teeth.notation import NUMBERS, is_tooth
from dentseg.errors import shortlist
from dentseg.files import read_json, write_json
from dentseg.methods import Run, TrainingSet
from dentseg.methods.networks.augmentation import View, Views
from dentseg.methods.networks.encoder_decoder import RARE_LOGIT, EncoderDecoder
from dentseg.methods.networks.losses import BceDice, Loss
from dentseg.methods.networks.models.wrappers import GreyInput
from dentseg.methods.networks.numbering.heads import Heads
from dentseg.methods.networks.numbering.loss import NumberingLoss
from dentseg.methods.networks.numbering.targets import as_layers
from dentseg.methods.networks.numbering.views import NumberedView
from dentseg.methods.numbering.prediction import (
    Numberer,
    Numbering,
    Passes,
    known_classes,
    learnable,
)
from dentseg.methods.storage import ModelDescription
from dentseg.terminal import say

CLASSES_FILE = "classes.json"


@dataclass(kw_only=True)
class NumberingUNet(EncoderDecoder, Numberer):
    """With `instances`, pixels vote for their tooth's centre. Without, each only has a class."""

    instances: bool = True

    @cached_property
    def heads(self) -> Heads:
        return Heads(len(self.label_set.names) - len(NUMBERS), self.instances)

    @property
    def channel_names(self) -> Sequence[str]:
        masks = [*self.label_set.names[len(NUMBERS) :], *TEETH.names]
        kind = "instance" if self.instances else "number"
        return masks + [f"{kind} channel {n}" for n in range(self.heads.channels - len(masks))]

    def build(self, pretrained: bool) -> nn.Module:
        network: Any = super().build(pretrained)
        network.segmentation_head[1] = nn.Identity()  # the loss enlarges only what needs it
        nn.init.constant_(network.segmentation_head[0].bias[: self.heads.masks - 1], RARE_LOGIT)
        return network

    def build_views(self, views: Views) -> list[View]:
        return NumberedView.all_of(views, self.label_set)

    def targets_and_loss(self, training: TrainingSet) -> tuple[Sequence[Any], Loss]:
        mouths: Any = training.targets
        masks = BceDice(self.refine.soft_masks, self.refine.edge_weight)
        return [as_layers(m, self.label_set) for m in mouths], NumberingLoss(self.heads, masks)

    def fit(self, training: TrainingSet, run: Run) -> None:
        learnt, _ = self.split(training, run.seed)
        self.known = learnable(replace(training, targets=[training.targets[i] for i in learnt]))
        if run.parent:  # a few new images need not show every tooth that the parent has learnt
            inherited = set(map(match_key, self._known_to(run.parent)))
            self.known |= {name for name in self.label_set.names if match_key(name) in inherited}
        unknown = [name for name in self.label_set.names if name not in self.known]
        if findings := [name for name in unknown if not is_tooth(name)]:
            say(f"No training case has {shortlist(findings)}, so this model never finds that.")
        super().fit(training, run)
        self.run_info["never_predicted"] = unknown

    def inference_model(self, network: GreyInput) -> nn.Module:
        heads = Heads(self.heads.masks - 1, self.instances).to(network.mean.device)
        return nn.Sequential(network, heads).eval()

    def cost(self) -> dict[str, Any]:
        """Only the crop is mirrored."""
        return self.cost_of(self.input_sizes + self.input_sizes[-1:] * self.refine.mirror)

    def export(self, folder: Path) -> dict[str, Any]:
        settings = {"mirror": self.refine.mirror, "known": sorted(self.known)}
        return {"kind": "onnx-numberer", **super().export(folder), **settings}

    def save(self, folder: Path) -> None:
        super().save(folder)
        write_json(folder / CLASSES_FILE, sorted(self.known))

    def load(self, folder: Path, device: str = "auto") -> None:
        super().load(folder, device)
        self.known = known_classes(read_json(folder / CLASSES_FILE), self.label_set)

    def _known_to(self, parent: Path) -> Sequence[str]:
        stored: Any = ModelDescription.read(parent)
        if stored.method.get("instances") != self.instances:
            return ()
        return [*known_classes(read_json(parent / CLASSES_FILE), stored.labels)]

    def number(self, image: Pixels) -> Numbering:
        return self._build_passes().number([image])[0]

    def predict_batch(self, images: Sequence[Pixels]) -> list[Numbering]:
        results = self._build_passes().number([image.standard() for image in images])
        return [result.as_stored(image) for result, image in zip(results, images, strict=True)]

    def _build_passes(self) -> Passes:
        return Passes(
            self.runner, self.recipe.size, self.zoom, self.refine.mirror, self.label_set, self.known
        )
