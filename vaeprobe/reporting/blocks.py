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


class Term(str):
    """Text that stands for a metric, or for a verdict. A page explains it on hover and in its glossary."""

    name: str
    explanation: str

    def __new__(cls, text: str, name: str = "", explanation: str = "") -> "Term":
        """Without a `name`, the text is a metric's key. Formats that go into a paper show its label instead."""
        term = super().__new__(cls, text)
        term.name, term.explanation = name or text.replace(" ", "."), explanation  # a key may wrap at a space
        return term


class WithMargin(str):
    """A value ± half its 95% interval, which a table that stands alone has to say."""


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
    note: str = ""  # how to read its cells; in LaTeX it joins the caption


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
class Panel:
    """One metric: for each of a figure's steps or models, a value and its interval."""

    curve: Curve
    points: Sequence[Sequence[float]] = ()  # behind each value, such as its seeds


@dataclass(frozen=True)
class OverTime:
    """A panel for each metric, on a scale of steps. A table beside it holds the numbers."""

    name: str
    title: str
    x_label: str
    steps: Sequence[int]
    panels: Sequence[Panel]
    states: Sequence[str] = ()  # the verdict at each step, or ""
    chosen: int | None = None  # a step to point out


@dataclass(frozen=True)
class ByModel:
    """A panel for each metric, with a line for each model. A table beside it holds the numbers."""

    name: str
    title: str
    models: Sequence[str]
    panels: Sequence[Panel]


@dataclass(frozen=True)
class HeatMap:
    name: str
    title: str
    x_label: str
    y_label: str
    ticks: Sequence[str]
    values: Sequence[Sequence[float]]  # [row][tick], from 0 to 1
    scale: str = "share"  # what the values are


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


Drawing = Chart | HeatMap | OverTime | ByModel
Block = Heading | Paragraph | Banner | Table | Bars | Drawing


def spans(text: Rich) -> Sequence[Span]:
    return [Span(text)] if isinstance(text, str) else text


_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Control characters, and what no file may hold, are spelt out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: Rich) -> str:
    """The words without their tones or line breaks."""
    return re.sub("[\t\n\u2028\u2029]", " ", visible("".join(span.text for span in spans(text))))
