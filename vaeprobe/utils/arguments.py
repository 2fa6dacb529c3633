"""The library's front door: a wrong argument raises our own error, as a wrong option does."""

import inspect
import os
import reprlib
from collections.abc import Callable, Iterator, Set, ValuesView
from functools import cache, wraps
from numbers import Integral
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, get_args

from pydantic import ConfigDict, ValidationError, validate_call

from vaeprobe.utils.errors import InputError, refused_by_system

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def checked(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Hold a call to the function's signature and annotations, and explain a path that the system refuses."""

    @wraps(function)
    def call(*positional: Any, **keywords: Any) -> Result:
        positional, keywords = tuple(map(_plain, positional)), {k: _plain(v) for k, v in keywords.items()}
        try:
            _validator(function)(*positional, **keywords)
        except ValidationError as error:
            raise _refusal(function, error.errors()[0]) from None
        try:
            return function(*positional, **keywords)
        except OSError as error:
            if refusal := refused_by_system(error):
                raise refusal from error
            raise

    return call


@cache
def _validator(function: Callable[..., Any]) -> Callable[..., None]:
    """Apart from the function, whose own errors are not about its arguments. Strict, or False would become 0."""

    @wraps(function)
    def empty(*positional: Any, **keywords: Any) -> None: ...

    empty.__annotations__ = {
        name: Any if _is_checked_later(parameter) else parameter.annotation
        for name, parameter in inspect.signature(function).parameters.items()
    }
    return validate_call(config=ConfigDict(strict=True, arbitrary_types_allowed=True))(empty)


def _is_checked_later(parameter: inspect.Parameter) -> bool:
    """Settings, tokenizers and whatever may be an adapter have messages of their own."""
    kind = parameter.annotation
    is_adapter = any(getattr(choice, "_is_protocol", False) for choice in get_args(kind))
    return (
        is_adapter or parameter.kind == parameter.VAR_KEYWORD or kind is parameter.empty or type(kind) is str
    )


def _plain(value: Any) -> Any:
    if isinstance(value, str | os.PathLike) and "\0" in str(value):
        raise InputError(f"An argument cannot be {reprlib.repr(value)}.", "Remove the NUL character.")
    if isinstance(value, os.PathLike):
        return Path(value)
    if type(value) is list or isinstance(value, Iterator | Set | ValuesView):
        return [_plain(item) if isinstance(item, Integral) else item for item in value]
    return value.tolist() if hasattr(type(value), "tolist") else value  # NumPy's and pandas's


def _refusal(function: Callable[..., Any], fault: Any) -> InputError:
    names, place = list(inspect.signature(function).parameters), fault["loc"][0]
    name = names[min(place, len(names) - 1)] if isinstance(place, int) else place
    if "argument" in fault["type"]:
        cause = f"`{function.__name__}` cannot be called that way: {fault['msg'].lower()} {name!r}."
        return InputError(cause, f"It takes: {', '.join(names)}.")
    cause = f"`{name}` of `{function.__name__}` cannot be {reprlib.repr(fault['input'])}."
    return InputError(cause, f"{fault['msg']}.")
