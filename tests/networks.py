"""Every kind of training step, with random weights and random batches."""

import numpy as np
import torch

from dentseg.cli.config.compose import compose_one
from dentseg.data.targets import TEETH, LabelSet
from dentseg.data.teeth.notation import NUMBERS
from dentseg.methods.networks.losses import BceDice, FindingsLoss, WeightedCrossEntropy
from dentseg.methods.networks.models.wrappers import GreyInput
from dentseg.methods.networks.module import NetworkModule
from dentseg.methods.networks.numbering.loss import NumberingLoss
from dentseg.methods.storage import build_method

SIZE = 64
STEP_SETTINGS = {
    "teeth": ["recipe=fast", "refine.edge_weight=5"],
    "regions": ["task=regions"],
    "numbering": ["task=numbering"],
    "numbering-unet": ["task=numbering", "method=unet"],
    "cnn": ["task=restorations", "method=cnn"],
    "transfer": ["task=restorations", "method=transfer", "encoder=efficientnet-b0"],
    "findings": ["task=findings", "method=transfer", "encoder=vit-tiny"],
}


def build_training_step(name, batch_size=2):
    """Return the NetworkModule and a batch for one entry of STEP_SETTINGS."""
    overrides = ["encoder=resnet18", "encoder.pretrained=false", f"width={SIZE}", f"height={SIZE}"]
    settings = compose_one("train", [*overrides, *STEP_SETTINGS[name]])["method"]
    labels = {"teeth": TEETH, "regions": LabelSet(("filling", "bridge"), overlapping=True)}
    method = build_method(settings, labels.get(name, LabelSet((*NUMBERS, "filling"))))
    random = np.random.default_rng(0)

    def draw_layers(layer_count, limit=256):
        return random.integers(limit, size=(batch_size, layer_count, SIZE, SIZE), dtype=np.uint8)

    if name == "teeth":
        loss = BceDice(edge_weight=method.refine.edge_weight)
        targets = draw_layers(1)
    elif name == "regions":
        loss = BceDice(classes=2)
        targets = draw_layers(2)
    elif name.startswith("numbering"):
        loss = NumberingLoss(method.heads, BceDice(soft_masks=True))
        targets = np.concatenate([draw_layers(2), draw_layers(2, limit=33)], axis=1)
    elif name == "findings":
        loss = FindingsLoss(torch.rand(5), 0.1)
        targets = random.integers(2, size=(batch_size, 5)).astype(np.float32)
    else:
        loss = WeightedCrossEntropy(torch.rand(5), 0.1)
        targets = random.integers(5, size=batch_size)
    network = GreyInput(method.build(pretrained=False))
    module = NetworkModule(network, loss, method.recipe, 0, method._weight_groups(network))
    module.to(memory_format=torch.channels_last)
    return module, (torch.as_tensor(draw_layers(1)), torch.as_tensor(targets))
