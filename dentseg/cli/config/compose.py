"""Compose settings with Hydra, and put Hydra's errors in plain words."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from dentseg.cli.config.overrides import CommandLine, quoted, read_command_line
from dentseg.errors import UserError, suggest

CONFIG_MODULE = "dentseg.conf"
BUILT_IN = Path(__file__).parents[2] / "conf"
Config = dict[str, Any]  # all settings, as plain values


def plain(config: DictConfig, resolve: bool = True) -> Config:
    """As dictionaries and lists, without Hydra's own settings."""
    settings = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return cast(Config, OmegaConf.to_container(settings, resolve=resolve, throw_on_missing=True))


def as_yaml(config: Config) -> str:
    """As `--cfg job` prints the settings, and config.yaml keeps them."""
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


@contextmanager
def composing(name: str, line: CommandLine) -> Iterator[Callable[[list[str]], DictConfig]]:
    """Yield a function from overrides to settings, with Hydra's errors put in plain words."""
    search = []
    if line.config_dir:
        _refuse_shadowed_files(line.config_dir)
        search = [f"hydra.searchpath=[{quoted(f'file://{line.config_dir}')}]"]
    with initialize_config_module(CONFIG_MODULE, version_base="1.3"):

        @lru_cache(maxsize=2)  # a sweep composes its first job, the defaults, and that job again
        def compose_cached(*overrides: str) -> DictConfig:
            return compose(name, [*search, *overrides], return_hydra_config=True)

        def settings(overrides: list[str]) -> DictConfig:
            try:
                return deepcopy(compose_cached(*overrides))
            except ValueError as error:  # such as a group set to a number or to null
                raise HydraException(str(error)) from None

        try:
            yield settings
        except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
            raise UserError(_explain(error, name)) from error


def compose_one(name: str, arguments: Sequence[str]) -> Config:
    """The settings of a command that takes no sweep. `name` is its file in conf/."""
    line = read_command_line(arguments)
    with composing(name, line) as settings:
        refuse_sweep(line)
        return plain(settings(line.overrides))


def refuse_sweep(line: CommandLine) -> None:
    """For the commands other than `train`. Call it while `composing`."""
    if swept := [o.input_line for o in parse(line.overrides) if o.is_sweep_override()]:
        raise UserError(f"{swept[0]} gives several values, but this command takes one.")


def parse(overrides: list[str]) -> list[Override]:
    """By Hydra's grammar. Call it while `composing`."""
    return OverridesParser.create(GlobalHydra.instance().config_loader()).parse_overrides(overrides)


def _refuse_shadowed_files(folder: Path) -> None:
    if not folder.is_dir():
        raise UserError(f"--config-dir {folder} is not a folder.")
    for path in folder.rglob("*.yaml"):
        if (BUILT_IN / path.relative_to(folder)).exists():
            raise UserError(
                f"{path} has a built-in file's name, so Hydra would ignore it. Rename it."
            )


def _explain(error: Exception, name: str) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, value = str(error.missing_cfg_file).rpartition("/")
        return f"{group}={value} is not known. {suggest(value, error.options)}"
    if unknown := re.search(r"Could not override '([^']+)'", text):
        known = list(_keys(cast(Config, OmegaConf.to_container(compose(name)))))
        nearest = get_close_matches(unknown[1], known, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else "See --help."
        return f"There is no setting “{unknown[1]}” for this command and method. {hint}"
    if isinstance(error, MissingMandatoryValue):
        return f"The setting {error.full_key} is needed. Add {error.full_key}=..."
    cause = f" {str(error.__cause__).splitlines()[0]}" if error.__cause__ else ""
    return f"The settings cannot be read: {text.splitlines()[0]}{cause}"


def _keys(config: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        yield prefix + key
        if isinstance(value, Mapping):
            yield from _keys(value, f"{prefix}{key}.")
