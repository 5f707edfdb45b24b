"""The commands as Python functions: keywords become overrides, and a failure a UserError."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dentseg.cli.commands.evaluate import evaluate as run_evaluate
from dentseg.cli.commands.train import run_jobs
from dentseg.cli.config.overrides import PATH_LISTS, TEXT_LISTS, quoted
from dentseg.cli.main import explain
from dentseg.errors import UserError, bulleted
from dentseg.quiet import DECODERS, silenced
from dentseg.runs.frames import record_frame

LISTS = (*TEXT_LISTS, *PATH_LISTS, "callbacks", "swap_quadrants", "channels")  # no sweep


def train(overrides: Sequence[str], settings: Mapping[str, Any]) -> pd.DataFrame:
    """A row for each job's fold."""
    with _plain_errors():
        folds = [job.folder for job in run_jobs(_arguments(overrides, settings))[0]]
        faults = [(f.title, f.damage if f.finished else f.error or "not finished") for f in folds]
        if failed := [f"{title}: {fault}" for title, fault in faults if fault]:
            raise UserError(f"These jobs have no result:{bulleted(failed)}")
        homes = dict.fromkeys(fold.model_folder.parent for fold in folds)
        found = [row for home in homes for row in record_frame(home, False).to_dict("records")]
    scored = {row["folder"]: row for row in found}
    places = {str(fold.path): fold.model for fold in folds}
    return pd.DataFrame(
        scored.get(place, {"model": model, "fold": "all", "folder": place})
        for place, model in places.items()
    )


def evaluate(overrides: Sequence[str], settings: Mapping[str, Any]) -> Path:
    """The report's page."""
    with _plain_errors():
        return run_evaluate(_arguments(overrides, settings))


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        with silenced(*DECODERS):
            yield
    except OSError as error:
        raise UserError(explain(error)) from error
    except SystemExit as error:  # how argparse refuses a flag
        raise UserError("An argument is neither name=value nor a flag of the command.") from error


def _arguments(overrides: Sequence[str], settings: Mapping[str, Any]) -> list[str]:
    if wrong := [one for one in overrides if not isinstance(one, str)]:
        raise UserError(f"{wrong[0]!r} is not a setting. Write 'name=value', or use a keyword.")
    arguments = list(overrides)
    for key, value in _flattened(settings):
        listed = isinstance(value, list | tuple | range | np.ndarray)
        if listed and _last(key) not in map(_last, LISTS):
            arguments += ["-m", f"{key}={','.join(_written(key, one) for one in value)}"]
        else:
            arguments.append(f"{key}={_written(key, value)}")
    return arguments


def _last(key: str) -> str:
    return key.rpartition(".")[2]


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _written(key: str, value: object) -> str:
    if isinstance(value, list | tuple | range | np.ndarray):
        return f"[{','.join(_written(key, one) for one in value)}]"
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    return text if re.fullmatch(r"[A-Za-z0-9_.+-]+", text) else quoted(text)
