"""Expand a `train` command into the checked settings of each of its jobs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, cast

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from dentseg.cli.config.aliases import apply_aliases, refuse_both_names
from dentseg.cli.config.compose import Config, composing, parse, plain, refuse_sweep
from dentseg.cli.config.inherit import apply_inheritance, changed_by, refuse_contradictions
from dentseg.cli.config.overrides import CommandLine, read_command_line
from dentseg.cli.config.schema import (
    InspectSettings,
    JobSettings,
    field_names,
    job_settings,
)
from dentseg.cli.config.usage import refuse_idle, refuse_unknown, settings_in_use
from dentseg.errors import UserError

EVERY_FOLD = "range(${folds})"


@dataclass(frozen=True)
class Sweep:
    """A `train` command, expanded into the settings of each of its jobs."""

    line: CommandLine
    overrides: list[list[str]]  # for each job
    configs: list[Config]
    has_launcher: bool  # the user chose one of Hydra's other launchers


def job_config(composed: DictConfig, resolve: bool = True) -> Config:
    """One job's settings as plain values, each under its own name."""
    apply_inheritance(composed)
    apply_aliases(composed)
    return plain(composed, resolve)


def compose_inspection(arguments: Sequence[str]) -> InspectSettings:
    """Those of `check` and `cost`."""
    line = read_command_line(arguments)
    with composing("inspect", line) as settings:
        refuse_sweep(line)
        (config,) = _checked(settings, line, [line.overrides], InspectSettings)
    return cast(InspectSettings, job_settings(config, InspectSettings))


def compose_sweep(line: CommandLine, folds_of: Callable[[Config], int] | None = None) -> Sweep:
    """`folds_of` counts the data's folds, which the user's own split may have changed."""
    with composing("train", line) as settings:
        given = parse(line.overrides)
        swept = [override for override in given if override.is_sweep_override()]
        if any(override.key_or_group == "experiment" for override in swept):
            raise UserError("An experiment is a sweep of its own. Run one experiment at a time.")
        hydra = settings([_choices(override)[0] for override in given]).hydra
        if swept and not line.multirun and getattr(hydra.mode, "name", None) != "MULTIRUN":
            raise UserError(f"{swept[0].input_line} gives several values. Add -m to sweep them.")

        params: Any = hydra.sweeper.params or OmegaConf.create()
        listed = parse([f"{key}={value}" for key, value in params.items()])
        axes = {override.key_or_group: _choices(override) for override in listed + given}
        every_fold = cast(Config, OmegaConf.to_container(params)).get("fold") == EVERY_FOLD
        if folds_of and every_fold and all(o.key_or_group != "fold" for o in given):
            del axes["fold"]
            jobs = [
                [*model, f"fold={fold}"]
                for model in product(*axes.values())
                for fold in range(folds_of(job_config(settings(list(model)))))
            ]
        else:
            jobs = [list(job) for job in product(*axes.values())]
        has_launcher = not hydra.launcher._target_.endswith("BasicLauncher")
        return Sweep(line, jobs, _checked(settings, line, jobs, JobSettings), has_launcher)


def _checked(
    settings: Callable[[list[str]], DictConfig],
    line: CommandLine,
    jobs: Sequence[list[str]],
    declared: type[JobSettings],
) -> list[Config]:
    """Each job's settings, if all are known, of the right type, and of use to some job."""
    defaults, planned = job_config(settings([]), resolve=False), []
    given = parse(line.overrides)
    typed = [override.key_or_group for override in given]
    for job in jobs:
        refuse_both_names(composed := settings(job), typed)
        chosen = list(typed)
        if "experiment" in typed and "init" in typed:
            chosen += changed_by(composed, settings([o for o in job if "experiment=" not in o]))
        refuse_contradictions(composed, chosen)
        config = job_config(composed)
        used = settings_in_use(job_config(composed, resolve=False), field_names(declared))
        refuse_unknown(config, used, defaults)
        job_settings(config, declared)
        planned.append((config, used))
    refuse_idle(given, planned)
    return [config for config, _ in planned]


def _choices(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]
