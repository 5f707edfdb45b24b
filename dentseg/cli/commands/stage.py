"""`dentseg stage`: download the weights that a sweep needs, so that it can then run offline."""

from collections.abc import Sequence

from huggingface_hub.constants import HF_HUB_CACHE

from dentseg.cli.config.expand import compose_sweep
from dentseg.cli.config.overrides import read_command_line
from dentseg.errors import UserError, bulleted
from dentseg.methods.networks.models.encoders import Encoder
from dentseg.settings import validate
from dentseg.terminal import say


def main(arguments: Sequence[str]) -> None:
    """Takes the settings of the `train` command that is to run offline."""
    configs = compose_sweep(read_command_line(arguments)).configs
    used = (
        config["method"].get("encoder") for config in configs if not config["method"].get("init")
    )
    errors = []
    for encoder in dict.fromkeys(
        validate(Encoder, settings, "encoder.") for settings in used if settings
    ):
        try:
            if encoder.pretrained:
                say(f"{encoder.name}: {encoder.weights_file()}")
        except UserError as error:
            errors.append(str(error))
    if errors:
        raise UserError(f"Some weights are missing:{bulleted(errors)}")
    say(f"All weights are in {HF_HUB_CACHE}. Copy that folder to the offline host.")
