"""The parts that every output format can draw. All text is plain: escaping is each format's job."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["plain", "note", "warning", "good", "bad", "mark"]


@dataclass(frozen=True)
class Span:
    text: str
    tone: Tone = "plain"


Rich = str | Sequence[Span]


class MetricKey(str):
    """A metric's key in a table or a chart. Formats that go into a paper show its label instead."""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: Rich
    tone: Tone = "plain"
    bullet: bool = False


@dataclass(frozen=True)
class Banner:
    """A verdict or a decision, with its reasons."""

    title: str
    lines: Sequence[str]
    tone: Tone = "plain"


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Rich]]
    text_columns: int = 1  # how many columns, from the left, hold text; the rest hold numbers
    title: str = ""


@dataclass(frozen=True)
class Curve:
    label: str
    values: Sequence[float | None]
    low: Sequence[float | None] = ()
    high: Sequence[float | None] = ()


@dataclass(frozen=True)
class Chart:
    name: str  # for a file name
    title: str
    x_label: str
    y_label: str
    ticks: Sequence[str]
    curves: Sequence[Curve]
    in_terminal: bool = True  # False where a table beside it says the same


@dataclass(frozen=True)
class HeatMap:
    name: str
    title: str
    x_label: str
    y_label: str
    ticks: Sequence[str]
    values: Sequence[Sequence[float]]  # [row][tick], from 0 to 1


@dataclass(frozen=True)
class Bars:
    """Stacked bars on one scale. A table beside them holds the numbers."""

    parts: Sequence[str]  # at most four
    values: Mapping[str, Sequence[float]]  # by the bar's name, one for each part

    @property
    def shares(self) -> dict[str, list[float]]:
        """Of the longest bar. A part under 0 has no length."""
        lengths = {name: [max(value, 0) for value in values] for name, values in self.values.items()}
        longest = max(map(sum, lengths.values())) or 1
        return {name: [value / longest for value in values] for name, values in lengths.items()}


Block = Heading | Paragraph | Banner | Table | Chart | HeatMap | Bars


def spans(text: Rich) -> Sequence[Span]:
    return [Span(text)] if isinstance(text, str) else text


_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Control characters, and what no file may hold, are spelt out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: Rich) -> str:
    """The words without their tones or line breaks."""
    return re.sub("[\t\n\u2028\u2029]", " ", visible("".join(span.text for span in spans(text))))
