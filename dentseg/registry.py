"""Build a method or a task from its settings, and name its class in a way that can be stored."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from dentseg.errors import UserError, suggest
from dentseg.imports import import_object
from dentseg.settings import is_checked, validate

Settings = Mapping[str, Any]  # `kind` or `_target_`, `name`, and the class's own arguments


@dataclass(frozen=True)
class Registry[Built]:
    """The built-in classes of one sort, each under a kind that never changes.

    YAML files name a class by `_target_`, its import path. Stored files name a built-in one by
    `kind`, so that it can move without losing anybody's models. A user's class keeps its path.
    """

    setting: str  # "method" or "task"
    base: Any  # the class that all derive from
    paths: Mapping[str, str]  # by kind

    def stable(self, settings: Settings) -> dict[str, Any]:
        """The settings as they are stored."""
        kind = {path: kind for kind, path in self.paths.items()}.get(settings.get("_target_", ""))
        if kind is None:
            return dict(settings)
        return {"kind": kind} | {key: value for key, value in settings.items() if key != "_target_"}

    def resolve(self, settings: Settings, trust: Collection[str] | None = None) -> type[Built]:
        """Importing runs a module, so settings from a stored file need `trust` in its package."""
        settings = self.stable(settings)
        if "_target_" in settings:
            path = str(settings["_target_"])
            package = path.partition(".")[0]
            if trust is not None and package not in trust:
                raise UserError(
                    f"The model needs {path}, which is not one of dentseg's {self.setting}s. "
                    f"If you trust that package, allow it with trust={package}."
                )
        elif "kind" not in settings:
            raise UserError(f"The {self.setting} names no class. Give its YAML file a _target_.")
        elif not (path := self.paths.get(str(settings["kind"]), "")):
            raise UserError(f"The {self.setting} “{settings['kind']}” needs a newer dentseg.")
        found = import_object(path)
        if not (isinstance(found, type) and issubclass(found, self.base)):
            raise UserError(
                f"{path} is not a subclass of dentseg.{self.setting}s.{self.base.__name__}."
            )
        if unwritten := getattr(found, "__abstractmethods__", ()):
            raise UserError(f"{path} lacks {', '.join(sorted(unwritten))}.")
        return found

    def build(self, settings: Settings, trust: Collection[str] | None = None) -> Built:
        """With `trust`, the settings are stored ones, which were checked when they were new."""
        built = self.resolve(settings, trust)
        naming = ("_target_" if "_target_" in settings else "kind", "name")
        arguments = {key: value for key, value in settings.items() if key not in naming}
        if is_checked(built):
            return validate(built, arguments, f"{self.setting}.", strict=trust is None)
        signature = inspect.signature(built)
        try:
            signature.bind(**arguments)
        except TypeError as error:
            unknown = next((key for key in arguments if key not in signature.parameters), "")
            choices = f" {suggest(unknown, signature.parameters)}" if signature.parameters else ""
            raise UserError(f"The {self.setting} {built.__name__} {error}.{choices}") from error
        return built(**arguments)


def readable_name(settings: Settings) -> str:
    """`name`, or else that of the class."""
    path = settings.get("_target_") or settings["kind"]
    return str(settings.get("name") or path.rpartition(".")[2].lower())
