"""Labels that only a space sets off from their text: `1 the food was good`.

Read as plain text, the label would be every document's first word. But recipes start with numbers too, so
such lines are divided only where a header or an option says so. Columns are 1 (the first word) or 2 (the last).
"""

import re
from collections import Counter
from collections.abc import Sequence

from vaeprobe.corpus.headers import names_columns
from vaeprobe.corpus.profiles import profile, sample
from vaeprobe.corpus.table import Choice, Origin, count, quote

_GAP = re.compile(r"\s*[:,;|]\s*|\s+")
_MIN_ROWS = 6  # to suspect labels that nobody announced
_MAX_SINGLETONS = 0.05  # of the rows; the first or last words of real text have far more


def label_column(lines: Sequence[str], choice: Choice, separator: str | None) -> int | None:
    """Where the options, or a header of two names, put a label that the lines bear out.

    None if the `separator` that the lines might have sets off classes too, as in `world news, the text`.
    """
    header = lines[0].split()
    if has_header := len(header) == 2 and names_columns(header, choice):
        lines = lines[1:]
    asked = {1: choice.label == "1" or choice.text == "2", 2: choice.label == "2"}
    candidates = [column for column in asked if asked[column]] or ([1, 2] if has_header else [])
    fitting = [
        column
        for column in candidates
        if _are_usual(values := _values(lines, column)) or (asked[column] and _recur(values))
    ]
    if fitting and separator and _recur([line.split(separator)[1 - fitting[0]] for line in sample(lines)]):
        return None
    return fitting[0] if fitting else None


def refuse_apparent_labels(lines: Sequence[str], origin: Origin) -> None:
    for column, verb in ((1, "start"), (2, "end")):
        values = _values(lines, column)
        if len(values) >= _MIN_ROWS and profile(values).repeats and _are_usual(values):
            raise origin.error(
                f"its lines seem to {verb} with a label, such as {quote(_commonest(values))}",
                f"If so, give --label-column {column}; if that is part of the text, --label-column none.",
            )


def divided(lines: Sequence[str], column: int, origin: Origin) -> list[list[str]]:
    which = "first" if column == 1 else "last"
    origin.notes.append(f"Divided {count(len(lines), 'line')} into the {which} word and the rest.")
    return [_divide(line, column) for line in lines]


def _divide(line: str, column: int) -> list[str]:
    if column == 1:
        return _GAP.split(line, maxsplit=1)
    return [cell[::-1] for cell in reversed(_GAP.split(line[::-1], maxsplit=1))]


def _values(lines: Sequence[str], column: int) -> list[str]:
    """The would-be labels of a sample; none if many of its lines have one word, or a bare mark there."""
    rows = [_divide(line, column) for line in sample(lines)]
    values = [cells[column - 1] for cells in rows if len(cells) == 2 and all(cells)]
    values = [value for value in values if any(map(str.isalnum, value))]
    return values if len(values) >= 0.8 * len(rows) else []


def _are_usual(values: Sequence[str]) -> bool:
    look = profile(values)
    return look.usual_labels or (
        look.numeric and not look.serial and len(_commonest(values)) <= 3
    )  # not years


def _recur(values: Sequence[str]) -> bool:
    return bool(values) and list(Counter(values).values()).count(1) <= _MAX_SINGLETONS * len(values)


def _commonest(values: Sequence[str]) -> str:
    return Counter(values).most_common(1)[0][0]
