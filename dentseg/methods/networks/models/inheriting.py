"""Start a network from a trained one that may have other output channels."""

from collections.abc import Sequence

from torch import nn

from dentseg.data.cases import match_key

HEAD = "body.segmentation_head.0."


def inherit_weights(
    network: nn.Module, channels: Sequence[str], parent: nn.Module, parents: Sequence[str]
) -> None:
    """All but the head's. Of those, each channel's that the parent has under the same name."""
    fresh, weights = network.state_dict(), parent.state_dict()
    position = {match_key(name): index for index, name in enumerate(parents)}
    for key in (key for key in fresh if key.startswith(HEAD)):
        trained, weights[key] = weights[key], fresh[key].clone()
        for row, name in enumerate(map(match_key, channels)):
            if name in position:
                weights[key][row] = trained[position[name]]
    network.load_state_dict(weights)
