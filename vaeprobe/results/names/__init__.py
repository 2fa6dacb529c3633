"""Every metric's name, range and meaning. Each module here has a table `METRICS = {name: (range, meaning)}`."""

import re
from functools import cache
from importlib import import_module
from math import inf
from pkgutil import iter_modules

from vaeprobe.utils.errors import InputError, suggest

Range = tuple[float, float]  # the gate refuses a limit outside it
Declared = tuple[Range, str]

ANY: Range = (-inf, inf)
NOT_NEGATIVE: Range = (0, inf)
SHARE: Range = (0, 1)
SIGNED_SHARE: Range = (-1, 1)
# A part of a total whose other parts may be negative. It strays from 0 to 1, but a limit of 40 means percent.
LOOSE_SHARE: Range = (-2, 2)
SCORE: Range = (0, 100)
SIGNED_SCORE: Range = (-100, 100)

_ANY_REGIME = re.compile(r"(ssl\.(?:z|mu|gap)\.f1_)(?:[2-9]|[1-9][0-9]{1,8})")


@cache
def catalogue() -> dict[str, Declared]:
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    return {name: declared for module in modules for name, declared in module.METRICS.items()}


def describe(name: str) -> str:
    """What a metric means. A misspelt name is an error with a suggestion."""
    return _declared(name)[1]


def range_of(name: str) -> Range:
    return _declared(name)[0]


def _declared(name: str) -> Declared:
    if name in catalogue():
        return catalogue()[name]
    if match := _ANY_REGIME.fullmatch(name):  # --per-class takes any number
        values, meaning = catalogue()[f"{match[1]}5"]
        return values, meaning.replace("with 5 ", f"with {name.removeprefix(match[1])} ")
    raise InputError(f"There is no metric named {name!r}.", suggest(name, catalogue()))
