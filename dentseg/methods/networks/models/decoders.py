"""One of SMP's decoders on an encoder."""

from dataclasses import dataclass
from typing import Any

import segmentation_models_pytorch as smp
from segmentation_models_pytorch.base import SegmentationHead

from dentseg.data.resize import STAGES
from dentseg.errors import require_choice
from dentseg.methods.networks.settings import DecoderSettings


@dataclass(frozen=True)
class Decoder(DecoderSettings):
    """Builds the network that `decoder.*` describes."""

    def __post_init__(self) -> None:
        require_choice("decoder.architecture", self.architecture, smp.MODEL_ARCHITECTURES_MAPPING)
        super().__post_init__()

    def build(self, encoder_name: str, classes: int, **weights: Any) -> Any:
        """A U-Net with fewer stages ends below full resolution, and enlarges its logits."""
        options, channels = {**self.options, "classes": classes}, list(self.channels or ())
        skipped = STAGES - len(channels) if channels else 0
        if channels:
            options["decoder_channels"] = channels + channels[-1:] * skipped
        network = smp.create_model(self.architecture, encoder_name, **weights, **options)
        if skipped:
            del network.decoder.blocks[-skipped:]
            network.segmentation_head = SegmentationHead(
                channels[-1], classes, upsampling=2**skipped
            )
            smp.base.initialization.initialize_head(network.segmentation_head)
        return network
