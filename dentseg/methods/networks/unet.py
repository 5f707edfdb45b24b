"""SMP's U-Net, or another of its decoders, on an ImageNet encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from dentseg.data.cases import Pixels
from dentseg.data.targets import Mask, RegionMasks
from dentseg.methods import Segmentation, Segmenter, TrainingSet
from dentseg.methods.networks.encoder_decoder import RARE_LOGIT, EncoderDecoder
from dentseg.methods.networks.losses import BceDice, Loss
from dentseg.methods.networks.models.wrappers import GreyInput, MirrorAveraged
from dentseg.methods.zoom import segment


@dataclass(kw_only=True)
class UNet(EncoderDecoder, Segmenter):
    """An encoder-decoder with an output channel, and a sigmoid, for each class."""

    target_kinds = (Mask.kind, RegionMasks.kind)

    @property
    def channel_names(self) -> Sequence[str]:
        return self.label_set.names

    def build(self, pretrained: bool) -> nn.Module:
        network: Any = super().build(pretrained)
        if not self.label_set.is_binary:
            nn.init.constant_(network.segmentation_head[0].bias, RARE_LOGIT)
        return network

    def targets_and_loss(self, training: TrainingSet) -> tuple[Sequence[Any], Loss]:
        refine, labels = self.refine, self.label_set
        classes = None if labels.is_binary else len(labels.names)
        return training.masks, BceDice(refine.soft_masks, refine.edge_weight, classes)

    def inference_model(self, network: GreyInput) -> nn.Module:
        once = nn.Sequential(network, nn.Sigmoid()).eval()
        if not self.refine.mirror:
            return once
        return MirrorAveraged(once, self.label_set).to(network.mean.device).eval()

    def cost(self) -> dict[str, Any]:
        cost, passes = super().cost(), 2 if self.refine.mirror else 1
        return cost | {key: passes * cost[key] for key in cost if key.endswith("gmacs")}

    def export(self, folder: Path) -> dict[str, Any]:
        return {"kind": "onnx-segmenter", **super().export(folder)}

    def predict(self, image: Pixels) -> Segmentation:
        return self._segment_images([image])[0]

    def predict_batch(self, images: Sequence[Pixels]) -> list[Segmentation]:
        return self._segment_images(images)

    def _segment_images(self, images: Sequence[Pixels]) -> list[Segmentation]:
        return segment(images, self.runner, self.recipe.size, self.zoom, self.label_set)
