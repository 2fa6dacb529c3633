"""What a probe declares about each of its metrics."""

from dataclasses import KW_ONLY, dataclass
from math import inf
from typing import Literal

Range = tuple[float, float]  # the gate refuses a limit outside it

ANY: Range = (-inf, inf)
NOT_NEGATIVE: Range = (0, inf)
AT_LEAST_ONE: Range = (1, inf)
SHARE: Range = (0, 1)
SIGNED_SHARE: Range = (-1, 1)
# A part of a total whose other parts may be negative. It strays from 0 to 1, but a limit of 40 means percent.
LOOSE_SHARE: Range = (-2, 2)
SCORE: Range = (0, 100)
SIGNED_SCORE: Range = (-100, 100)


@dataclass(frozen=True)
class Meaning:
    label: str  # its name in a table, which should explain itself
    range: Range
    better: Literal["higher", "lower"] | None = None  # None where that depends on what the model is for
    _: KW_ONLY
    note: str = ""  # for the manual and the glossary, where the label does not define it
    unit: str = ""  # where neither the label nor the range gives it
    # A comparison of many runs shows only headlines. Floors, ceilings and facts of the data are background,
    # which it leaves to the JSON and the CSV.
    role: Literal["headline", "plain", "background"] = "plain"
    example: str | None = None  # a limit for a first config, such as "max = 0.40"
    successor: str | None = None  # of a metric that stored results hold, and that is no longer measured

    @property
    def scale(self) -> str:
        """The unit, or else a range that has two ends."""
        low, high = self.range
        return self.unit or (f"{low:g} to {high:g}" if high < inf and self.range != LOOSE_SHARE else "")

    @property
    def axis(self) -> str:
        return f"{self.label} ({self.scale})" if self.scale else self.label

    @property
    def explanation(self) -> str:
        parts = (
            self.note,
            self.scale and (f"In {self.unit}" if self.unit else f"From {self.scale}"),
            self.better and f"{self.better.title()} is better",
        )
        return " ".join(f"{part}." for part in parts if part)


def retired(label: str, successor: str, better: Literal["lower"] | None = None) -> Meaning:
    return Meaning(label, LOOSE_SHARE, better, successor=successor)


def background(label: str, values: Range, note: str = "") -> Meaning:
    return Meaning(label, values, note=note, role="background")
