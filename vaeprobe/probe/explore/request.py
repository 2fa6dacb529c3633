"""What `explore` is asked to do. Imports no torch."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from vaeprobe.utils.errors import InputError, suggest

MAP_METHODS = ("pca", "tsne")
_RANGES = {"steps": (3, 100), "count": (1, 1000)}


@dataclass(frozen=True)
class Request:
    tool: str | None = None  # None runs every tool that has metrics
    steps: int = 7
    count: int = 5
    dimensions: tuple[int, ...] = ()
    to: str | None = None
    strength: float = 1.0
    method: str = "pca"

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not _is_whole(value := getattr(self, name)) or not low <= value <= high:
                raise InputError(
                    f"--{name} cannot be {value!r}.", f"Give a whole number from {low} to {high:,}."
                )
        for dimension in self.dimensions:
            if not _is_whole(dimension) or dimension < 0:
                raise InputError(
                    f"--dimension cannot be {dimension!r}.", "Give a whole number; the first is 0."
                )
        if (
            not isinstance(self.strength, Real)
            or not math.isfinite(self.strength)
            or abs(self.strength) > 1000
        ):
            raise InputError(f"--strength cannot be {self.strength!r}.", "Give a number such as 1.5.")
        if self.method not in MAP_METHODS:
            raise InputError(f"--method cannot be {self.method!r}.", suggest(str(self.method), MAP_METHODS))


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
