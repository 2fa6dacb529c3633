"""A label or a row number at one end of each line, set off by a space or by an unusual mark.

Read as plain text, `1 the food was good` would have its label as its first word. But recipes start with
numbers too, so where prose could look the same, only a header or an option divides the lines.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import mode

from vaeprobe.corpus.headers import names_columns
from vaeprobe.corpus.profiles import profile, sample, seem_labels, spelled_as_labels
from vaeprobe.corpus.table import Choice, Origin, quote

_MARK = r"""(?:\\t|[^\w\s.!?'"()\[\]{}<>])"""  # no sentence ends in it; \t may have been typed out
_WORD = r"[+-]?\w[\w.]*"
_MARK_BESIDE = {  # touching the label or between spaces, so not the @ of `1 @name`
    1: re.compile(rf"^{_WORD}(?:({_MARK}+)|\s*( {_MARK}+ ))"),
    2: re.compile(rf"(?:({_MARK}+?)|( {_MARK}+ )\s*)(?<![+-](?=\d)){_WORD}$"),
}
_SEARCHED = 60  # characters at each end
_PROSE_MARKS = ("", *",;:-–—/%$€£&*+=#")  # as in "10: the end", "5/5", "for $5" and "we are #1"
_MOST, _NEARLY_ALL = 0.8, 0.95  # of the lines
_MAX_SINGLETONS = 0.05  # of the rows; the first or last words of real text have far more


@dataclass(frozen=True)
class Edge:
    column: int  # of the label: 1 before the text, 2 after it
    mark: str = ""  # empty for a space
    cuts: int = 1
    values: Sequence[str] = ()  # from a sample; none unless most lines have one

    def divide(self, line: str) -> list[str]:
        return (line.split if self.column == 1 else line.rsplit)(self.mark or None, self.cuts)

    @property
    def row_numbers(self) -> bool:
        look = profile([value.rstrip(".)") for value in self.values])
        return self.column == 1 and look.numeric and look.serial


def dividing_edge(lines: Sequence[str], choice: Choice, separator: str | None) -> Edge | None:
    """The edge that an option, a header or an unusual mark announces, if the lines bear it out.

    None if the `separator` that the lines might have sets off classes too, as in `world news, the text`.
    """
    for edge in _edges(lines):
        cells = [cell.strip() for cell in edge.divide(lines[0])]
        header = len(cells) > 1 and " " not in "".join(cells) and names_columns(cells, choice)
        asked = choice.label == str(edge.column) or (edge.column == 1 and choice.text == "2")
        if asked or header:
            holds = spelled_as_labels(edge.values) or edge.row_numbers or (asked and _recur(edge.values))
        else:
            holds = edge.mark.strip() not in _PROSE_MARKS and (seem_labels(edge.values) or edge.row_numbers)
        if holds:
            by_separator = [line.split(separator)[1 - edge.column] for line in sample(lines) if separator]
            return None if _recur(by_separator) else edge
    return None


def refuse_unannounced(lines: Sequence[str], choice: Choice, origin: Origin) -> None:
    for edge in _edges(lines):
        if seem_labels(edge.values) and not choice.no_labels:
            verb = "start" if edge.column == 1 else "end"
            raise origin.error(
                f"its lines seem to {verb} with a label, such as {quote(mode(edge.values))}",
                f"If so, give --label-column {edge.column}; if that is part of the text, --label-column none.",
            )
        if edge.row_numbers and choice.text is None:
            raise origin.error(
                f"its lines seem to start with a row number, such as {quote(edge.values[0])}",
                "If so, give --text-column 2; if that is part of the text, --text-column 1.",
            )


def _edges(lines: Sequence[str]) -> Iterator[Edge]:
    """Both ends, divided at a mark that nearly every line has there, and then at a space."""
    spread = sample(lines[1:] or lines)  # the first line may be a header
    for column, pattern in _MARK_BESIDE.items():
        ends = (line[:_SEARCHED] if column == 1 else line[-_SEARCHED:] for line in spread)
        marks = Counter(found[1] or found[2] for found in map(pattern.search, ends) if found)
        for mark, lines_with_it in marks.items():
            if lines_with_it >= _NEARLY_ALL * len(spread):
                cuts = 1 if mark.strip() in _PROSE_MARKS else mode(line.count(mark) for line in spread)
                yield _with_values(Edge(column, mark, cuts), spread)
        yield _with_values(Edge(column), spread)


def _with_values(edge: Edge, lines: Sequence[str]) -> Edge:
    rows = ([cell.strip() for cell in edge.divide(line)] for line in lines)
    values = [cells[1 - edge.column] for cells in rows if len(cells) > 1 and all(cells)]
    values = [value for value in values if any(map(str.isalnum, value))]
    return replace(edge, values=values) if len(values) >= _MOST * len(lines) else edge


def _recur(values: Sequence[str]) -> bool:
    return bool(values) and list(Counter(values).values()).count(1) <= _MAX_SINGLETONS * len(values)
