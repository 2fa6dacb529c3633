"""What a column's values look like, for tables whose header is absent or says too little."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from statistics import mode
from typing import TypeVar

Item = TypeVar("Item")

NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d*)?(?:[eE][+-]?\d{1,3})?")
_USUAL_LABELS = {"pos", "neg", "neu", "positive", "negative", "neutral", "true", "false", "spam", "ham"}
UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_SAMPLE_ROWS = 2_000
_FEW_ROWS = 30  # up to here, labels need not repeat
MIN_ROWS = 6  # to suspect what nobody announced


@dataclass(frozen=True)
class Profile:
    rows: int
    distinct: int
    words: float  # on average
    numeric: bool
    usual_labels: bool
    serial: bool  # row numbers, identifiers or measurements

    @property
    def repeats(self) -> bool:
        return 2 * self.distinct <= self.rows

    @property
    def wordless(self) -> bool:
        return self.numeric or self.serial

    def is_label_beside(self, other: "Profile") -> bool:
        """Whether these look like the classes of the texts in `other`."""
        if self.serial or other.wordless:
            return False
        if self.numeric or self.usual_labels:
            return True
        if other.usual_labels:
            return False
        if self.words <= 4 and other.distinct >= 2 * self.distinct and other.words >= self.words / 2:
            return self.words <= other.words or other.distinct >= 10 * self.distinct
        if self.words <= 8 and other.distinct >= 20 * self.distinct:
            return True
        if self.words == 1:
            return other.words > 1 and (self.repeats or self.rows <= _FEW_ROWS)
        return (
            self.words <= 2.5
            and other.words >= 2 * self.words
            and self.distinct < min(self.rows, other.distinct + 1)
        )


def sample(items: Sequence[Item]) -> Sequence[Item]:
    """Rows from all over the file, which may be sorted by label or cycle through its labels."""
    if len(items) <= _SAMPLE_ROWS:
        return items
    return [items[index] for index in Random(0).sample(range(len(items)), _SAMPLE_ROWS)]


def profile(cells: Sequence[str]) -> Profile:
    values = [cell[:500] for cell in sample(list(filter(None, cells)))]
    rows, distinct = len(values), set(values)
    words = sum(len(value.split()) + len(UNSPACED_SCRIPT.findall(value)) // 5 for value in values)
    # A stray "n/a" does not turn a column of numbers into text.
    numeric = sum(bool(NUMBER.fullmatch(value)) for value in values) > 0.8 * rows
    coded = words == rows and all(re.search(r"\d", value) for value in distinct)
    counting = rows > 5 and values in ([str(start + i) for i in range(rows)] for start in (0, 1))
    return Profile(
        rows=rows,
        distinct=len(distinct),
        words=words / max(rows, 1),
        numeric=numeric,
        usual_labels=bool(rows) and {value.lower() for value in distinct} <= _USUAL_LABELS,
        serial=counting or ((numeric or coded) and rows > 10 and len(distinct) > 0.9 * rows),
    )


def spelled_as_labels(values: Sequence[str]) -> bool:
    """Whether the values are usual class names, or numbers too short to be years."""
    look = profile(values)
    return look.usual_labels or (look.numeric and not look.serial and len(mode(values)) <= 3)


def seem_labels(values: Sequence[str]) -> bool:
    """Whether the values look like labels even where no header or option says so."""
    return len(values) >= MIN_ROWS and profile(values).repeats and spelled_as_labels(values)


def seem_class_names(values: Sequence[str]) -> bool:
    """Whether a whole column is labels. Unlike the first words of texts, it may hold any names that recur."""
    look = profile(values)
    return seem_labels(values) or (
        look.rows >= 2 * MIN_ROWS and look.repeats and look.words <= 2 and not look.numeric
    )
