"""`dentseg predict`. It starts without Hydra, and with a bundle without PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from dentseg.cli.config.plain import plain_settings
from dentseg.data.formats.depth import depths_of_set
from dentseg.inference.folders import predict_folder
from dentseg.inference.predictor import load_predictor
from dentseg.writers import OutputOptions


@dataclass(frozen=True, kw_only=True)
class PredictSettings(OutputOptions):
    """Those of `predict`."""

    model: Path
    input: Path
    output: Path
    mirror: bool = False
    check: bool = True
    bit_depth: Literal["auto", "8", "10", "12", "14", "16"] = "auto"
    device: str = "auto"
    cuda_graphs: Literal["auto", "true", "false"] = "auto"
    trust: str = ""


def main(arguments: Sequence[str]) -> int:
    """Returns 1 if any image failed or was rejected."""
    given = plain_settings(arguments, PredictSettings)
    cuda_graphs = given.cuda_graphs if given.cuda_graphs == "auto" else given.cuda_graphs == "true"
    predictor = load_predictor(given.model, given.device, given.trust.split(","), cuda_graphs)
    if given.bit_depth != "auto":
        predictor = replace(predictor, depths=depths_of_set((), int(given.bit_depth)))
    failed = predict_folder(predictor, given.input, given.output, given, given.mirror, given.check)
    return int(failed > 0)
