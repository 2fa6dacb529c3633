"""The library's front door: a wrong argument raises our own error, as a wrong option does."""

import inspect
import os
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import wraps
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin

from vaeprobe.utils.errors import InputError, refused_by_system

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# What passes for an annotated type, NumPy's numbers included, and its name in a message.
_KINDS: dict[Any, tuple[Any, str]] = {
    str: (str, "text"),
    Path: (os.PathLike, "a path"),
    bool: (Integral, "True or False"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    Sequence: (Iterable, "a list"),
    Mapping: (Mapping, "a dictionary"),
    Callable: (Callable, "a function"),
    NoneType: (NoneType, "None"),
}


def checked(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Hold a call to the function's signature and annotations, and explain a path that the system refuses."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*positional: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            given = signature.bind(*positional, **keywords).arguments
        except TypeError as error:
            raise InputError(
                f"`{function.__name__}` cannot be called that way: {error}.",
                f"It takes: {', '.join(signature.parameters)}.",
            ) from None
        for name, value in given.items():
            parameter = signature.parameters[name]
            left_out = value is None and parameter.default is False
            if not left_out and not _fits(value, parameter.annotation):
                raise InputError(
                    f"`{name}` of `{function.__name__}` cannot be {reprlib.repr(value)}.",
                    f"Give {_wanted(parameter.annotation)}.",
                )
        try:
            return function(*positional, **keywords)
        except OSError as error:
            if refusal := refused_by_system(error):
                raise refusal from error
            raise

    return call


def _choices(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _fits(value: Any, annotation: Any) -> bool:
    choices = _choices(annotation)
    if Path in choices and isinstance(value, str | os.PathLike) and "\0" in str(value):
        return False
    # What may be an adapter is checked where it is used, by the methods that it has.
    return any(getattr(choice, "_is_protocol", False) or _is_a(value, choice) for choice in choices)


def _is_a(value: Any, annotation: Any) -> bool:
    kind = get_origin(annotation) or annotation
    if kind in (Any, inspect.Parameter.empty) or not isinstance(kind, type):
        return True
    if not isinstance(value, _KINDS[kind][0] if kind in _KINDS else kind):
        return False
    if kind is Sequence and isinstance(value, Collection):  # looking into an iterator would use it up
        return all(_fits(item, get_args(annotation)[0]) for item in value)
    return True


def _wanted(annotation: Any) -> str:
    def name(choice: Any) -> str:
        kind = get_origin(choice) or choice
        items = f" of items that are each {_wanted(get_args(choice)[0])}" if kind is Sequence else ""
        return _KINDS[kind][1] + items if kind in _KINDS else f"a {kind.__name__}"

    return " or ".join(name(choice) for choice in _choices(annotation) if choice is not NoneType)
