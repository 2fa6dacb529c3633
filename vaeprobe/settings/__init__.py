"""The options that mean the same on the command line, in the config and in the library."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from pathlib import Path
from typing import Any

from vaeprobe.utils.errors import InputError, suggest

PATHS = ("data", "train", "vocab", "baseline", "classifier")
CHOICES = {
    "split": ("test", "valid"),
    "use": ("z", "mu", "both"),
    "decode": ("beam", "greedy", "sample"),
    "precision": ("float32", "bf16", "int8"),
    "device": ("auto", "cpu", "cuda", "mps"),
}
RANGES = {
    "limit": (1, 10**9),
    "seed": (0, 2**63 - 1),
    "beam_width": (1, 1000),
    "length": (1, 10**6),
    "samples": (8, 10**5),
}
_FLAGS = ("full", "cache", "allow_pickle", "trust_remote_code")
_MAPPINGS = ("set", "label_map")
_LISTS = ("per_class", "group", "text")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None stands for the probe's own default."""

    data: str | None = None
    train: str | None = None
    split: str = "test"
    text_column: str | None = None
    label_column: str | None = None

    vocab: str | None = None
    adapter: str | None = None
    set: Mapping[str, str] = field(default_factory=dict)
    allow_pickle: bool = False
    trust_remote_code: bool = False

    use: str | None = None
    decode: str | None = None
    beam_width: int = 5
    limit: int | None = None
    full: bool = False
    seed: int = 0
    device: str = "auto"
    precision: str = "float32"
    cache: bool = True

    baseline: str = "self"
    length: int | None = None
    samples: int | None = None
    per_class: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    classifier: str | None = None
    label_map: Mapping[str, str] = field(default_factory=dict)
    text: tuple[str, ...] = ()

    @classmethod
    def parse(cls, values: Mapping[str, Any], origin: str = "") -> "Settings":
        """Check and convert values from a user; `origin` names the config file that they came from."""
        used = {name: value for name, value in values.items() if value is not None or name not in NAMES}
        return cls(**{name: _parse(name, value, origin) for name, value in used.items()})


NAMES = tuple(item.name for item in fields(Settings))


def _parse(name: str, value: Any, origin: str) -> Any:
    where = f"`{name}` in {origin}" if origin else f"--{name.replace('_', '-')}"
    if name not in NAMES:
        raise InputError(f"{where} is not a setting.", suggest(name, NAMES))

    def wrong(wanted: str) -> InputError:
        return InputError(f"{where} cannot be {value!r}.", f"Give {wanted}.")

    if name in _FLAGS:
        if not isinstance(value, bool):
            raise wrong("true or false")
        return value
    if name in RANGES:
        low, high = RANGES[name]
        if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
            raise wrong(f"a whole number from {low} to {high:,}")
        return int(value)
    if name in _MAPPINGS:
        if isinstance(value, Mapping):
            return {str(key): str(item) for key, item in value.items()}
        pairs = [str(item).partition("=") for item in _items(value)]
        if not all(key.strip() and equals for key, equals, _ in pairs):
            raise wrong("NAME=VALUE")
        return {key.strip(): item.strip() for key, _, item in pairs}
    if name == "per_class":
        regimes = [part.strip().lower() for item in _items(value) for part in str(item).split(",")]
        if not all(
            part == "all" or (part.isdecimal() and len(part) < 10 and int(part) >= 2) for part in regimes
        ):
            raise wrong("numbers of 2 or more, or `all`, as in 5,50,all")
        return tuple(dict.fromkeys(part if part == "all" else str(int(part)) for part in regimes))
    if name in _LISTS:
        if not all(isinstance(item, str) and item.strip() for item in _items(value)):
            raise wrong("text that is not empty")
        return tuple(_items(value))
    if name in PATHS and isinstance(value, os.PathLike):
        value = str(Path(value))
    if name.endswith("_column") and isinstance(value, int):
        value = str(value)
    if not isinstance(value, str) or not value or "\0" in value:
        raise wrong("text")
    if (
        name in CHOICES
        and value not in CHOICES[name]
        and not (name == "device" and re.fullmatch("cuda:[0-9]{1,9}", value))
    ):
        raise InputError(f"{where} cannot be {value!r}.", suggest(value, CHOICES[name]))
    return value


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
