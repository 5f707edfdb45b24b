"""Cross-validated comparisons of segmenters and classifiers for dental radiographs."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dentseg.version import __version__

if TYPE_CHECKING:
    import pandas as pd

    from dentseg.inference.predictor import Predictor

__all__ = ["__version__", "evaluate", "load", "records", "train"]

# ONNX Runtime reads this once, when it is imported, and otherwise sends telemetry. It is set here
# because third-party libraries import ONNX Runtime too.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def train(*overrides: str, **settings: Any) -> "pd.DataFrame":
    """`dentseg train`, as in `train("encoder=resnet18", data={"root": "DIR"}, fold=[0, 1])`.

    A list sweeps, unless the setting takes one. Returns its folds' rows of `records`.
    """
    from dentseg.cli import api

    return api.train(overrides, settings)


def evaluate(*overrides: str, **settings: Any) -> Path:
    """`dentseg evaluate`, with settings as for `train`. Returns the path of report.html."""
    from dentseg.cli import api

    return api.evaluate(overrides, settings)


def load(
    path: str | os.PathLike[str],
    device: str = "auto",
    trust: Collection[str] = (),
    cuda_graphs: bool | str = "auto",
) -> "Predictor":
    """A fold, a model's folder, a bundle, or a clustering's name such as "kmeans".

    `trust` lists your own packages whose methods and tasks the model may name.
    `cuda_graphs` is "auto", True or False, as for `dentseg predict`.
    """
    from dentseg.files import expand_home
    from dentseg.inference.predictor import load_predictor

    packages = [trust] if isinstance(trust, str) else trust
    return load_predictor(expand_home(path), device, packages, cuda_graphs)


def records(runs: str | os.PathLike[str] = "runs", cases: bool = False) -> "pd.DataFrame":
    """A row for each finished fold, or with `cases` for each case that it scored."""
    from dentseg.files import expand_home
    from dentseg.runs.frames import record_frame

    return record_frame(expand_home(runs), cases)
