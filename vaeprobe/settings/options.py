"""Dataclasses whose fields are options. One annotation gives an option's type, its limits and its help."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cache
from numbers import Integral
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import BeforeValidator, Strict, TypeAdapter, ValidationError

from vaeprobe.utils.errors import InputError, suggest

Options = TypeVar("Options")

_PLAINER = {
    "Value error, ": "",
    "Input should be": "It must be",
    "valid integer": "whole number",
    "greater than or equal to": "at least",
    "less than or equal to": "at most",
}

validator_of: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


@dataclass(frozen=True)
class Help:
    """How an option shows on the command line. `default` is for one that the field leaves at None."""

    metavar: str | None
    text: str
    panel: str = "Method"
    default: str | None = None


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple | range) else [value]


def _plain_int(value: object) -> object:
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


Repeated = BeforeValidator(_listed)  # one value stands for a list of one
Whole = Annotated[int, Strict(), BeforeValidator(_plain_int)]  # NumPy's too, but not True or 2.0


def parse(kind: type[Options], values: Mapping[str, Any], origin: str = "") -> Options:
    """Check and convert a user's values; `origin` names the config file that they came from."""
    try:
        options: Options = validator_of(kind).validate_python(values)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        if fault["type"] == "literal_error":
            fix = suggest(str(values[name]), _choices(annotations_of(kind)[name]))
        else:
            fix = re.sub("|".join(_PLAINER), lambda match: _PLAINER[match[0]], fault["msg"]) + "."
        raise InputError(f"{spelt(name, origin)} cannot be {values[name]!r}.", fix) from None
    return options


def spelt(name: str, origin: str = "") -> str:
    return f"`{name}` in {origin}" if origin else f"--{name.replace('_', '-')}"


def annotations_of(kind: type) -> dict[str, Any]:
    return {item.name: item.type for item in fields(kind)}


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]
