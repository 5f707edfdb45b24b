"""A setting acts or is refused: find those that no job would read."""

import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from hydra.core.override_parser.types import Override

from dentseg.cli.config.compose import Config
from dentseg.cli.config.schema import field_names
from dentseg.data.settings import LABEL_RULES
from dentseg.errors import UserError, shortlist, suggest
from dentseg.methods.networks.settings import Recipe
from dentseg.registry import readable_name
from dentseg.tasks.registry import TASKS

REFERENCE = re.compile(r"\$\{(?:oc\.select:)?([\w.-]+)[,}]")
HYDRA_SETTINGS = ("hydra/launcher", "hydra.launcher", "hydra.mode", "hydra.sweeper.params")
# One command line serves networks and baselines alike, so where no job has a use for these,
# they are named and not refused.
SHARED = ("encoder", "decoder", "recipe", "views", "logger", *field_names(Recipe))
READ_AS = {
    "recipe": "training",
    "logger": "training",
}  # groups, by the setting that shows their use


def settings_in_use(unresolved: Config, read: Collection[str]) -> set[str]:
    """Those that the command reads, and all that they refer to with ${...}, however indirectly."""
    used, waiting = set[str](), list(read)
    while waiting:
        if (key := waiting.pop()) not in used:
            used.add(key)
            waiting += REFERENCE.findall(str(_value_at(unresolved, key)))
    return used


def refuse_unknown(config: Config, used: Collection[str], defaults: Config) -> None:
    """A key that was added with + or in a YAML file, and that nothing refers to."""
    for key in config.keys() - defaults.keys() - {name.partition(".")[0] for name in used}:
        name = next(_leaves({key: config[key]}))
        hint = suggest(key, defaults, listed=False) or "See --help."
        raise UserError(f"There is no setting “{name}”. {hint}".strip())


def refuse_idle(given: Sequence[Override], jobs: Sequence[tuple[Config, Collection[str]]]) -> None:
    """An override must act on one job at least. Each job comes with its settings in use."""
    spared = []
    for override in given:
        key, root = override.key_or_group, override.key_or_group.partition(".")[0]
        if key.startswith(("hydra.", "hydra/")):
            if not key.startswith(HYDRA_SETTINGS):
                raise UserError(f"dentseg does not use {key}. Records go to runs=DIR.")
            continue
        switches_off = override.is_delete() or (
            not _adds(override) and override.value() in (None, False)
        )
        if all(chosen := [_folds_chosen_by(key, config) for config, _ in jobs]):
            raise UserError(f"{key} has no effect, since {chosen[0]} sets the folds. Leave it out.")
        if key == "experiment" or switches_off or any(_acts(key, *job) for job in jobs):
            continue
        if key == "data.phantoms" or root == "views" or (root in SHARED and not _adds(override)):
            spared.append(key)
            continue
        raise UserError(f"{key} has no effect on {_owners(jobs, root)}. Leave it out.")
    if spared:
        print(f"Not used by this command: {shortlist(spared, 12)}.", file=sys.stderr)


def _folds_chosen_by(key: str, config: Config) -> str | None:
    """The setting that leaves this one, of a drawn split, nothing to do."""
    if config["data"]["fold_by"] and key in ("folds", "data.own_split", "data.split_seed"):
        return "data.fold_by"
    return "data.split" if config["data"]["split"] and key in ("folds", "data.own_split") else None


def _adds(override: Override) -> bool:
    return override.is_add() or override.is_force_add()


def _acts(key: str, config: Config, used: Collection[str]) -> bool:
    root, _, name = key.partition(".")
    name = re.sub(r"^sources\.[^.]+\.", "", name) if root == "data" else name
    if key == "init":
        return "init" in config["method"]
    if root == "data" and name.partition(".")[0] in LABEL_RULES:
        return name.partition(".")[0] in TASKS.resolve(config["task"]).label_rules
    if key == "data.phantoms":
        return config["data"]["root"] is None
    key = READ_AS.get(key, key)
    return any(f"{key}.".startswith(f"{u}.") or u.startswith(f"{key}.") for u in used)


def _owners(jobs: Sequence[tuple[Config, Collection[str]]], root: str) -> str:
    part = "task" if root == "data" else "method"
    return f"{part}={','.join(dict.fromkeys(readable_name(config[part]) for config, _ in jobs))}"


def _value_at(config: Any, key: str) -> Any:
    for name in key.split("."):
        if not isinstance(config, Mapping):  # a reference to a whole group
            break
        config = config.get(name)
    return config


def _leaves(config: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"
