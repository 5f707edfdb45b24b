"""What the networks share that give maps: one of SMP's decoders, the refinements, the zoom."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import torch
from safetensors.torch import load_file
from torch import nn

from dentseg.data.cases import Pixels
from dentseg.data.resize import STRIDE, Size
from dentseg.data.targets import TEETH
from dentseg.errors import UserError
from dentseg.files import read_json, write_json
from dentseg.methods import Run
from dentseg.methods.networks.augmentation import Views
from dentseg.methods.networks.base import NetworkMethod
from dentseg.methods.networks.callbacks.weights import moving_average
from dentseg.methods.networks.datasets import AugmentedDataset
from dentseg.methods.networks.ectopic import lone_teeth
from dentseg.methods.networks.hardware import pick_device
from dentseg.methods.networks.losses import BceDice
from dentseg.methods.networks.models.decoders import Decoder
from dentseg.methods.networks.models.encoders import Encoder
from dentseg.methods.networks.models.freezing import freeze_first_stages
from dentseg.methods.networks.models.inheriting import inherit_weights
from dentseg.methods.networks.models.wrappers import GreyInput
from dentseg.methods.networks.settings import Refinements
from dentseg.methods.networks.zoomed import ZoomedDataset, measure_boxes
from dentseg.methods.storage import load_method
from dentseg.methods.zoom import DETAIL, Zoom, locating_size
from dentseg.settings import Text

# 2% of the pixels. From a half everywhere, a small class spends its training on unlearning that.
RARE_LOGIT = -4.0
ZOOM_FILE = "zoom.json"


@dataclass(kw_only=True)
class EncoderDecoder(NetworkMethod):
    """A decoder on an ImageNet encoder. A subclass says what its output channels mean."""

    encoder: Encoder = field()  # no default, unlike the base's
    decoder: Decoder
    refine: Refinements = field(default_factory=Refinements)
    init: Text | None = None  # the id of the parent, whose weights are at `Run.parent`

    score_name = BceDice.score_name
    calibrated = True
    added_settings: ClassVar[Mapping[str, object]] = {
        **NetworkMethod.added_settings,
        "refine.soft_masks": False,
        "refine.edge_weight": 0,
        "refine.weight_average": 0,
        "refine.mirror": False,
        "refine.zoom": False,
        "refine.freeze": False,
        "refine.muon": False,
        "refine.ectopic_teeth": False,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.refine.freeze and not (self.encoder.pretrained or self.init):
            raise UserError("refine.freeze keeps pretrained weights, and needs encoder.pretrained.")
        self.zoom: Zoom | None = None  # once it is fitted

    @property
    @abstractmethod
    def channel_names(self) -> Sequence[str]:
        """What each output channel means. Fine-tuning keeps those that the parent has too."""

    @property
    def needs_imagenet(self) -> bool:
        return super().needs_imagenet and not self.init

    @property
    def input_sizes(self) -> list[Size]:
        return [locating_size(self.recipe.size)] * self.refine.zoom + super().input_sizes

    @property
    def needs_pairs(self) -> bool:
        return self.decoder.needs_pairs

    def check(self, images: Sequence[Pixels]) -> None:
        super().check(images)
        if self.refine.mirror:
            self.label_set.require_mirrors("refine.mirror")
        if self.refine.ectopic_teeth and not (self.refine.zoom and self.label_set == TEETH):
            raise UserError("refine.ectopic_teeth needs task=teeth and refine.zoom=true.")
        self._require_fitting_parts()

    def cost_of(self, sizes: Sequence[Size]) -> dict[str, Any]:
        if self.network is None:
            self._require_fitting_parts()
        return super().cost_of(sizes)

    def _require_fitting_parts(self) -> None:
        batch = min(2, self.recipe.batch_size // self.recipe.devices)
        try:
            with torch.no_grad():
                self.build(pretrained=False)(torch.zeros(batch, 3, 2 * STRIDE, 2 * STRIDE))
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            other = "another encoder" if self.decoder.architecture == "unet" else "decoder=unet"
            raise UserError(
                f"decoder={self.decoder.name} cannot train on encoder={self.encoder.name} with "
                f"these settings ({str(error).splitlines()[0]}). Try {other}."
            ) from error

    def build(self, pretrained: bool) -> nn.Module:
        encoder, from_timm = self.encoder, pretrained and not self.encoder.from_smp
        # None, since False would download the weights.
        weights = {
            "encoder_weights": from_timm or None,
            **(encoder.timm_weights() if from_timm else {}),
        }
        network = self.decoder.build(
            encoder.smp_name, len(self.channel_names), **weights, **encoder.options
        )
        if pretrained and not from_timm:
            network.encoder.load_state_dict(load_file(encoder.weights_file()))
        if pretrained and self.refine.freeze:
            freeze_first_stages(network.encoder)
        return network

    def initial_network(self, run: Run) -> GreyInput:
        network: Any = super().initial_network(run)
        if self.init:
            if run.parent is None:
                raise UserError("dentseg sets method.init itself. Use init=MODEL instead.")
            parent: Any = load_method(run.parent, "cpu")
            inherit_weights(network, self.channel_names, parent.network, parent.channel_names)
            if self.refine.freeze:
                freeze_first_stages(network.body.encoder)
        return network

    def muon_weights(self, network: GreyInput) -> list[str]:
        # A depthwise filter is no matrix between channels, so it is left to AdamW.
        return [
            name
            for name, weight in network.named_parameters()
            if self.refine.muon and name.startswith("body.decoder.")
            if weight.ndim > 1 and min(weight.shape[:2]) > 1
        ]

    def dataset(
        self, images: Sequence[Pixels], targets: Sequence[Any], views: Views | None, seed: int
    ) -> AugmentedDataset:
        whole = super().dataset(images, targets, views, seed)
        if not self.refine.zoom:
            return whole
        size = self.recipe.size
        whole = replace(whole, size=(DETAIL * size[0], DETAIL * size[1]))
        usual_box, mask_boxes = measure_boxes(whole)
        if views:
            self.zoom = Zoom(size, usual_box)
        assert self.zoom, "the training set comes before the validation set"
        cases = map(whole.resized, range(len(images)))
        teeth = lone_teeth(cases) if views and self.refine.ectopic_teeth else ()
        return ZoomedDataset(
            **vars(whole),
            zoom=self.zoom,
            mask_boxes=mask_boxes,
            varied=bool(views),
            ectopic_teeth=teeth,
        )

    def build_callbacks(self, run: Run) -> list[Any]:
        decay = self.refine.weight_average
        average = [moving_average(decay, pick_device(run.device))] if decay else []
        return average + super().build_callbacks(run)

    def export(self, folder: Path) -> dict[str, Any]:
        zoom = {"zoom": list(self.zoom.usual)} if self.zoom else {}
        return super().export(folder) | zoom

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.zoom:
            write_json(folder / ZOOM_FILE, list(self.zoom.usual))

    def load(self, folder: Path, device: str = "auto") -> None:
        super().load(folder, device)
        if self.refine.zoom:
            self.zoom = Zoom.stored(self.recipe.size, read_json(folder / ZOOM_FILE))
