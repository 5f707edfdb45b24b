"""What goes around a network's body, to make it the model that is scored and exported."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from dentseg.data.targets import LabelSet

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class GreyInput(nn.Module):
    """8-bit grey in, logits out. The normalisation travels with the weights."""

    mean: Tensor
    std: Tensor

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_MEAN).view(1, 3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(IMAGENET_STD).view(1, 3, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        return self.body(self.normalised(image))

    def normalised(self, image: Tensor) -> Tensor:
        colour = (image.float() - self.mean) / self.std
        return colour.contiguous(memory_format=torch.channels_last)


class MirrorAveraged(nn.Module):
    """A segmenter's probabilities, averaged with those that it gives the mirrored image."""

    channel_order: Tensor | None

    def __init__(self, segmenter: nn.Module, labels: LabelSet) -> None:
        super().__init__()
        self.segmenter = segmenter
        # A buffer, since indexing with a list would copy it to the device in every call.
        channel_order = torch.tensor(labels.mirror_order) if labels.mirrors else None
        self.register_buffer("channel_order", channel_order, persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        mirrored = self.segmenter(image.flip(-1)).flip(-1)
        if self.channel_order is not None:
            mirrored = mirrored.index_select(1, self.channel_order)
        return (self.segmenter(image) + mirrored) / 2


class ClassifierWithMaps(nn.Module):
    """8-bit grey in; class probabilities and class activation maps out.

    `compute_logits_and_cam` takes the network's body and the normalised images.
    """

    def __init__(
        self,
        network: GreyInput,
        compute_logits_and_cam: Callable[[nn.Module, Tensor], tuple[Tensor, Tensor]],
        activation: nn.Module,
    ) -> None:
        super().__init__()
        self.network = network
        self.compute_logits_and_cam = compute_logits_and_cam
        self.activation = activation

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        inputs = self.network.normalised(images)
        logits, maps = self.compute_logits_and_cam(self.network.body, inputs)
        return self.activation(logits), maps
