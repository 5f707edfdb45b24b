"""Types for declaring settings, and the one check of a user's values against them.

Settings are the fields of a dataclass that inherits `Checked`. pydantic does the checking, and is
imported only then, because a computer that just runs bundles does not have it.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    Union,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

from dentseg.errors import UserError, suggest


class Checked:
    """Marks a dataclass of settings: an unknown name or a value of another type is refused."""

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid", "strict": True, "allow_inf_nan": False}


class Constraint:
    """Limits an `Annotated` type by pydantic's keywords, and says so in words for the message."""

    def __init__(self, words: str, **keywords: object) -> None:
        self.words, self.keywords = words, keywords

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> dict[str, Any]:
        return {**handler(source), **self.keywords}


Count = Annotated[int, Constraint("a whole number of at least 1", ge=1)]
CountOrZero = Annotated[int, Constraint("a whole number of at least 0", ge=0)]
Positive = Annotated[float, Constraint("a number above 0", gt=0)]
PositiveOrZero = Annotated[float, Constraint("a number of at least 0", ge=0)]
Share = Annotated[float, Constraint("a number of at least 0 and below 1", ge=0, lt=1)]
Fraction = Annotated[float, Constraint("a number above 0 and up to 1", gt=0, le=1)]
# YAML reads a name such as 2024 as a number.
Text = Annotated[str, Constraint("text", strict=False, coerce_numbers_to_str=True)]

PLAIN_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    NoneType: "null",
    list: "a list, such as [a,b]",
    tuple: "a list, such as [a,b]",
}


def is_checked(kind: type) -> bool:
    """Whether the class takes just its `Checked` fields; a subclass may have another __init__."""
    maker = next(base for base in kind.__mro__ if "__init__" in vars(base))
    return issubclass(kind, Checked) and "__dataclass_fields__" in vars(maker)


def validate[Declared](
    declared: type[Declared], values: Mapping[str, Any], prefix: str = "", strict: bool = True
) -> Declared:
    """Build the dataclass, or raise UserError that names the setting as `prefix` + its name."""
    from pydantic import ValidationError

    adapter = _adapter(cast(Any, declared))
    try:
        # As JSON, because only there does strict mode take a mapping for a nested dataclass.
        return adapter.validate_json(json.dumps(values), strict=None if strict else False)
    except ValidationError as error:
        # A misspelt name also leaves the right one missing, and is the better thing to report.
        fault = min(error.errors(), key=lambda fault: fault["type"] == "missing")
        raise UserError(_explain(declared, values, fault["loc"], prefix)) from None


@cache
def _adapter(declared: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(declared)


def _explain(declared: Any, values: Mapping[str, Any], path: Sequence[Any], prefix: str) -> str:
    key, *rest = path
    name, known = prefix + key, [field.name for field in fields(declared)]
    if key not in known:
        return f"There is no setting “{name}”. {suggest(key, known) if known else ''}".strip()
    if key not in values:
        return f"The setting {name} is needed. Add {name}=..."
    value, options = values[key], _options(get_type_hints(declared, include_extras=True)[key])
    if rest and isinstance(value, Mapping) and is_dataclass(options[0]):
        return _explain(options[0], value, rest, f"{name}.")

    shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    choices = [str(c) for kind in options if get_origin(kind) is Literal for c in get_args(kind)]
    others = [_in_words(kind) for kind in options if get_origin(kind) is not Literal]
    if not others:
        return f"{name}={shown} is not known. {suggest(value, choices)}"
    hint = f" {suggest(value, choices, listed=False)}" if choices else ""
    return f"{name}={shown} must be {' or '.join(others + choices)}.{hint}".strip()


def _options(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _in_words(hint: Any) -> str:
    if get_origin(hint) is Annotated:
        return str(hint.__metadata__[-1].words)
    return PLAIN_WORDS.get(get_origin(hint) or hint, "a group of settings, such as {name: value}")
