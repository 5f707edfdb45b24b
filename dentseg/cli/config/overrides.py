"""The command line, made acceptable to Hydra's grammar."""

import argparse
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from dentseg.errors import UserError
from dentseg.files import expand_home

# Hydra refuses non-ASCII text and brackets unless they are quoted, and would read 1e3 as a number.
TEXT_SETTINGS = (
    "data.root", "data.name", "runs", "output", "scores", "test.root", "test.name", "method.masks",
    "method.model",
    "trust", "metric", "data.patient_column", "test.patient_column", "init", "model",
    "data.split", "data.fold_by", "data.review", "test.review",
)  # fmt: skip
TEXT_LISTS = (
    "data.exclude", "data.teeth_labels", "data.regions", "data.mirror_pairs", "data.keep_columns",
    "test.exclude", "test.teeth_labels", "test.regions", "subgroups", "data.subset", "test.subset",
    "data.ignore_labels", "test.ignore_labels", "test.keep_columns",
)  # fmt: skip
PATH_LISTS = ("data.root", "test.root", "model")  # one path, or several in brackets
OWN_RULE = re.compile(r"data\.sources\.([^.]+)\.(.+)")
# No default lists all of these, so they are set with a + or without.
OPEN_SETTINGS = ("trainer.", "callbacks.", "encoder.max_lr")


@dataclass(frozen=True)
class CommandLine:
    """A command's overrides, and Hydra's flags."""

    overrides: list[str]
    multirun: bool = False
    config_dir: Path | None = None
    show_config: bool = False


def read_command_line(arguments: Sequence[str]) -> CommandLine:
    """Parts Hydra's flags from the overrides, and quotes the values that are text."""
    parser = argparse.ArgumentParser("dentseg", add_help=False, usage="dentseg COMMAND --help")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir", type=lambda text: expand_home(text).resolve())
    parser.add_argument("-c", "--cfg", choices=["job"])
    parser.add_argument("--resolve", action="store_true")  # Hydra's flag; --cfg always resolves
    parsed = parser.parse_intermixed_args(arguments)
    overrides = [_protected(override, parsed.multirun) for override in parsed.overrides]
    return CommandLine(overrides, parsed.multirun, parsed.config_dir, bool(parsed.cfg))


def quoted(text: str) -> str:
    """As a value that Hydra takes literally."""
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def _protected(override: str, multirun: bool) -> str:
    key, equals, value = override.partition("=")
    if not equals and not key.startswith("~"):
        raise UserError(
            f"“{override}” is not a setting. Write name=value, with no spaces at the =."
        )
    if key in ("data", "test"):
        raise UserError(f"There is no setting “{key}”. Did you mean {key}.root?")
    if key.lstrip("+").startswith(OPEN_SETTINGS):
        return f"++{override.lstrip('+')}"
    setting = key.lstrip("+")
    if own := OWN_RULE.fullmatch(setting):
        key, setting = f"++{setting}", f"data.{own[2]}"
    if value == "null" or value.lstrip("[").startswith(("'", '"')):
        return f"{key}{equals}{value}"
    if setting in TEXT_SETTINGS and (not value or os.path.exists(expand_home(value))):  # noqa: PTH110
        return f"{key}={quoted(value)}"
    if setting in TEXT_SETTINGS:
        choices = re.findall(r"\[[^\]]*\](?=,|$)|[^,]+", value) if multirun else [value]
        return f"{key}={','.join(_as_text(setting, choice) for choice in choices)}"
    return f"{key}={_as_list(value)}" if setting in TEXT_LISTS else f"{key}{equals}{value}"


def _as_text(setting: str, value: str) -> str:
    if setting in PATH_LISTS and value.startswith("[") and value.endswith("]"):
        return _as_list(value)
    return value if value == "null" else quoted(value)


def _as_list(value: str) -> str:
    items = (item.strip() for item in value.removeprefix("[").removesuffix("]").split(","))
    bare = (re.sub(r"""^(['"])(.*)\1$""", r"\2", item) for item in items if item)
    return f"[{','.join(map(quoted, bare))}]"
