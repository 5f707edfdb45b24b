"""`name=value` without Hydra or pydantic, which a computer that only runs bundles lacks."""

from collections.abc import Sequence
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from dentseg.errors import UserError, require_choice, suggest
from dentseg.files import expand_home


def user_path(setting: str, value: object) -> Path:
    """With ~ expanded. An empty one would mean the working directory, so it is refused."""
    if value is None or not str(value).strip():
        raise UserError(f"{setting} is empty. Give it a path.")
    return expand_home(str(value))


def user_paths(setting: str, value: str | list[str]) -> list[Path]:
    """One path, or a list of them."""
    listed = [value] if isinstance(value, str) else value or [""]
    return [user_path(setting, one) for one in listed]


def plain_settings[Declared](arguments: Sequence[str], declared: type[Declared]) -> Declared:
    """Fill a dataclass whose fields are text, paths, flags or `Literal` choices."""
    known = {field.name: field for field in fields(declared)}  # type: ignore[arg-type]
    given = {}
    for argument in arguments:
        name, equals, text = argument.partition("=")
        if not equals or name not in known:
            raise UserError(f"“{argument}” is not a setting=value here. {suggest(name, known)}")
        given[name] = _parsed(name, text, known[name].type)
    needed = (name for name, field in known.items() if field.default is MISSING)
    if missing := [f"{name}=..." for name in needed if name not in given]:
        raise UserError(f"This command needs {' and '.join(missing)}. See --help.")
    return declared(**given)


def _parsed(name: str, text: str, kind: Any) -> object:
    if kind is bool:
        require_choice(name, text.lower(), ["true", "false"])
        return text.lower() == "true"
    if get_origin(kind) is Literal:
        require_choice(name, text, get_args(kind))
    return user_path(name, text) if kind is Path else text
