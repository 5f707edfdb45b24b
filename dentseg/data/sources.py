"""The folders of one benchmark, each with a name and its own rules."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from dentseg.data.cases import match_key
from dentseg.data.settings import FolderSettings
from dentseg.data.targets import folder_for
from dentseg.errors import UserError, require_choice
from dentseg.settings import validate

SOURCE_COLUMN = "source"
SYNTHETIC_MARK = ".synthetic"
SHARED_ONLY = ("root", "mirror_pairs", "same_patients", "keep_columns")
OWN_RULES = [field.name for field in fields(FolderSettings) if field.name not in SHARED_ONLY]
Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Source:
    """A named data folder with its own layout and label rules."""

    name: str
    root: Path
    settings: FolderSettings
    key: str | None = None  # in `data.sources`; None for a benchmark's only folder

    @property
    def prefix(self) -> str:
        """Of its cases' names, so that equal file names in two folders do not clash."""
        return f"{self.name}/" if self.key else ""

    @property
    def synthetic(self) -> bool:
        return (self.root / SYNTHETIC_MARK).exists()

    def prefixed(self, by_case: Mapping[str, Value]) -> dict[str, Value]:
        return {self.prefix + name: value for name, value in by_case.items()}

    def about(self, message: str) -> str:
        """A reader's message, with the folder that it is about and that folder's own settings."""
        if not self.key:
            return message
        return f"{self.name}: {with_settings_of(message, f'data.sources.{self.key}', OWN_RULES)}"

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Errors in the block are `about` this folder."""
        try:
            yield
        except UserError as error:
            raise UserError(self.about(str(error))) from error


def with_settings_of(message: str, group: str, names: Sequence[str]) -> str:
    """The readers' messages name `data.` settings. This names their namesakes in another group."""
    return re.sub(rf"(?<![\w/])data\.(?=({'|'.join(names)})\b)", f"{group}.", message)


def require_data_folders(roots: Sequence[Path]) -> None:
    """The checks that need no reading."""
    for index, root in enumerate(roots):
        if not root.is_dir():
            remedy = "Set data.root or DENTSEG_DATA." if len(roots) == 1 else "Mend data.root."
            raise UserError(f"The data folder {root} does not exist. {remedy}")
        for other in roots[:index]:
            inner, outer = sorted((root.resolve(), other.resolve()), reverse=True)
            if inner.is_relative_to(outer):
                raise UserError(f"data.root would read {inner} twice. List each folder once.")


def sources_of(roots: Sequence[Path], settings: FolderSettings) -> list[Source]:
    """In order of name, so that the order in `data.root` changes nothing."""
    require_data_folders(roots)
    given = {_key(key): rules for key, rules in getattr(settings, "sources", {}).items()}
    if len(roots) == 1:
        if given:
            raise UserError("data.sources is for data.root=[A,B]. Set one folder's rules as data.*")
        return [Source(roots[0].resolve().name, roots[0], settings)]
    names = distinct_names([root.resolve() for root in roots])
    keys = [_key(name) for name in names]
    keys = [k if k and keys.count(k) == 1 else f"folder{n}" for n, k in enumerate(keys, 1)]
    for key in given:
        require_choice("data.sources", key, keys)
    sources = []
    for name, key, root in zip(names, keys, roots, strict=True):
        own = _with_rules(settings, given.get(key, {}), f"data.sources.{key}.")
        sources.append(Source(folder_for(own.name or name), root, own, key))
    if len({match_key(source.name) for source in sources}) < len(sources):
        raise UserError(f"Two folders have one name. Set another: data.sources.{keys[0]}.name=NAME")
    return sorted(sources, key=lambda source: source.name)


def _with_rules(shared: FolderSettings, rules: Mapping[str, Any], prefix: str) -> FolderSettings:
    if misplaced := [name for name in rules if name in SHARED_ONLY]:
        raise UserError(f"{prefix}{misplaced[0]} holds for all folders. Set data.{misplaced[0]}.")
    checked = validate(FolderSettings, rules, prefix)
    own: dict[str, Any] = {"name": None, "exclude": None}  # the shared ones are the whole set's
    return replace(shared, **own | {name: getattr(checked, name) for name in rules})


def distinct_names(roots: Sequence[Path]) -> list[str]:
    """north/data and south/data are north-data and south-data."""
    names = [root.name for root in roots]
    for depth in range(2, max(len(root.parts) for root in roots)):
        counts = Counter(map(match_key, names))
        names = [
            "-".join(root.parts[1:][-depth:]) if counts[match_key(name)] > 1 else name
            for name, root in zip(names, roots, strict=True)
        ]
    return names


def _key(name: str) -> str:
    """As far as Hydra's grammar takes it in a setting's name."""
    return re.sub(r"[^a-z0-9]+", "_", name.casefold()).strip("_")
