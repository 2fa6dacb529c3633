"""Every metric's name and meaning. Each module here has a `METRICS` table."""

import re
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from vaeprobe.errors import InputError, suggest

_ANY_REGIME = re.compile(r"(ssl\.(?:z|mu|gap)\.f1_)(?:[2-9]|[1-9][0-9]{1,8})")


@cache
def catalogue() -> dict[str, str]:
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    return {name: meaning for module in modules for name, meaning in module.METRICS.items()}


def describe(name: str) -> str:
    """What a metric means. A misspelt name is an error with a suggestion."""
    if name in catalogue():
        return catalogue()[name]
    if match := _ANY_REGIME.fullmatch(name):  # --per-class takes any number
        return catalogue()[f"{match[1]}5"].replace("with 5 ", f"with {name.removeprefix(match[1])} ")
    raise InputError(f"There is no metric named {name!r}.", suggest(name, catalogue()))
