"""The user's class, built from `--set` and from what the checkpoint records."""

import ast
import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from vaeprobe.utils.errors import InputError, suggest

_VOCABULARY_SIZE = re.compile(r"V|(n|num)_?(vocab|tokens?|words|embeddings)|vocab(ulary)?_(size|len)")
_BUNDLES = (
    "args",
    "config",
    "cfg",
    "opt",
    "opts",
    "hparams",
    "params",
)  # one argument that holds all settings
_WORDS = {"true": True, "false": False, "none": None, "null": None}


class _Settings(dict[str, Any]):
    """Read by key or as attributes, like a Namespace."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"its settings lack {name}: add --set {name}=VALUE")
        return self[name]


def typed(name: str, text: str, default: Any = None) -> Any:
    """A `--set` value, as the type of its default or else as it is spelt."""
    if isinstance(default, str):
        return None if text == "None" else text
    value = _WORDS.get(text.lower(), text)
    if value is text:
        with suppress(ValueError, SyntaxError):
            value = ast.literal_eval(text)
    if value is None or not isinstance(default, int | float):
        return value
    if isinstance(default, bool) and value in (0, 1):
        return bool(value)
    if not isinstance(default, bool) and type(value) in (int, float):
        return float(value) if isinstance(default, float) else value  # `dropout=0` may well be given 0.5
    wanted = "true or false" if isinstance(default, bool) else "a number"
    raise InputError(f"--set {name}={text} is not {wanted}, as its default {default!r} is.", "Correct it.")


def parameters_of(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    named = inspect.signature(factory).parameters.items()
    return {name: p for name, p in named if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def build(
    factory: Callable[..., Any],
    options: Mapping[str, str],
    saved: Mapping[str, Any],
    size: int | None,
    device: str,
) -> tuple[Any, str]:
    """The module, and a note on its arguments. `size` is the vocabulary's, where there is only one."""
    name, parameters = getattr(factory, "__name__", "the model"), parameters_of(factory)
    takes_more = any(p.kind == p.VAR_KEYWORD for p in inspect.signature(factory).parameters.values())
    bundle = next((key for key in _BUNDLES if key in parameters), None)
    if bundle and isinstance(inside := saved.get(bundle), Mapping):
        saved = {**saved, **inside}
    defaults = {key: p.default for key, p in parameters.items() if p.default is not p.empty}
    hinted = {key: "" for key, p in parameters.items() if p.annotation in (str, "str")}
    given = {key: typed(key, text, {**hinted, **saved, **defaults}.get(key)) for key, text in options.items()}
    if not (bundle or takes_more) and (unknown := sorted(given.keys() - parameters.keys())):
        raise InputError(f"--set {unknown[0]} is not an argument of {name}.", suggest(unknown[0], parameters))

    known = {**saved, **given, "device": device}
    arguments = {key: known[key] for key in parameters if key in known and key != bundle}
    rest = {key: value for key, value in {**saved, **given}.items() if key not in parameters}
    if bundle:
        kind = getattr(factory, "config_class", None) or parameters[bundle].annotation
        if inspect.isclass(kind) and kind.__module__ not in ("inspect", "builtins", "argparse", "typing"):
            fields = parameters_of(kind)
            arguments[bundle] = kind(**{key: rest[key] for key in rest if key in fields or key in given})
        elif rest or bundle not in defaults:
            arguments[bundle] = _Settings(rest, device=device)
    elif takes_more:
        arguments |= {key: value for key, value in rest.items() if not key.startswith("_")}
    missing = [key for key in parameters if key not in arguments and key not in defaults]
    open_sizes = (key for key in parameters if key not in arguments and defaults.get(key) is None)
    arguments |= {
        key: size for key in open_sizes if size and _VOCABULARY_SIZE.fullmatch(key)
    }  # the weights must agree
    if missing := [key for key in missing if key not in arguments]:
        raise InputError(
            f"{name} needs {', '.join(missing)}.",
            f"Add {' '.join(f'--set {key}=VALUE' for key in missing)}. For arguments that cannot be typed, give "
            "--model a function that builds the module.",
        )
    left = ", ".join(f"{key}={value!r}" for key, value in defaults.items() if key not in arguments)
    used = ", ".join(f"{key}={value!r:.200}" for key, value in arguments.items())
    return factory(**arguments), f"Built as {name}({used})." + (
        f" Left at their defaults: {left}." if left else ""
    )
