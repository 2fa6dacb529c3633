"""What an adapter is made of, found without its help."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from torch import nn

from vaeprobe.protocols import ModelInfo

SEARCH_DEPTH = 4


def parts_of(model: object) -> list[Any]:
    """The model, and whatever it holds or names in its methods."""
    return list({id(found): found for found in _reachable(model, SEARCH_DEPTH, {})}.values())


def modules_of(model: object) -> list[nn.Module]:
    networks = [found for found in parts_of(model) if isinstance(found, nn.Module)]
    return list(dict.fromkeys(part for network in networks for part in network.modules()))


def has_info(thing: Any) -> bool:
    """Without running a property of an object that we know nothing about."""
    return hasattr(thing, "__dict__") and isinstance(inspect.getattr_static(thing, "info", None), ModelInfo)


def _reachable(owner: Any, depth: int, seen: dict[int, int]) -> Iterator[Any]:
    if seen.get(id(owner), -1) >= depth or inspect.ismodule(owner) or inspect.isclass(owner):
        return
    seen[id(owner)] = depth
    yield owner
    if depth:
        for held in _held(owner, methods=depth == SEARCH_DEPTH):
            yield from _reachable(held, depth - 1, seen)


def _held(owner: Any, methods: bool) -> list[Any]:
    if isinstance(owner, Mapping | list | tuple):
        items = owner.values() if isinstance(owner, Mapping) else owner
        return [item for item in items if isinstance(item, nn.Module) or has_info(item)]
    if inspect.ismethod(owner):
        return [owner.__self__]
    if inspect.isfunction(owner):
        try:
            names = inspect.getclosurevars(owner)
        except ValueError:  # it names a variable that has no value yet
            return []
        return [*names.nonlocals.values(), *names.globals.values()]
    classes = [kind for kind in type(owner).__mro__ if kind is not nn.Module] if methods else []
    return [
        *getattr(owner, "__dict__", {}).values(),
        *(item for kind in classes for item in vars(kind).values()),
    ]
