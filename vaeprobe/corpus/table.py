"""What every file format is read into, and where the reader keeps its remarks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vaeprobe.corpus import limits
from vaeprobe.utils.errors import InputError


class Choice(NamedTuple):
    """The user's --text-column and --label-column: a name, a 1-based number or None."""

    text: str | None = None
    label: str | None = None

    @property
    def no_labels(self) -> bool:
        return self.label is not None and self.label.strip().lower() == "none"

    @property
    def columns(self) -> list[str]:
        given = [self.text, None if self.no_labels else self.label]
        return [option.strip() for option in given if option is not None]


@dataclass
class Origin:
    """The file being read: its name for messages, and the notes taken so far."""

    name: str
    suffix: str = ""
    unit: str = "line"
    notes: list[str] = field(default_factory=list)

    def error(self, problem: str, fix: str, at: int | None = None) -> InputError:
        place = self.name if at is None else f"{self.name}, {self.unit} {at}"
        return InputError(f"{place}: {problem}.", fix)

    def note_rows(self, sentence: str, noun: str, places: Sequence[int]) -> None:
        """`note_rows("Skipped {}", "blank row", [4, 9])`: "Skipped 2 blank rows (first: line 4)."."""
        if places:
            first = "first: " if len(places) > 1 else ""
            self.notes.append(
                f"{sentence.format(count(len(places), noun))} ({first}{self.unit} {places[0]})."
            )

    def check_size(self, *, size: int = 0, rows: int = 0, columns: int = 0, cells: int = 0) -> None:
        for found, limit, unit in [
            (size, limits.MAX_BYTES, "bytes of content"),
            (rows, limits.MAX_ROWS, "rows"),
            (columns, limits.MAX_COLUMNS, "columns"),
            (cells or rows * columns, limits.MAX_CELLS, "cells"),
        ]:
            if found > limit:
                raise self.error(f"it is over the limit of {limit:,} {unit}", "Give a part of it.")

    def check_line(self, length: int, at: int) -> None:
        if length > limits.MAX_LINE_CHARACTERS:
            problem = f"it is over the limit of {limits.MAX_LINE_CHARACTERS:,} characters a line"
            raise self.error(problem, "Put each document on a line of its own.", at)


@dataclass(eq=False)
class Column:
    number: int  # from 1
    name: str
    cells: Sequence[str]  # stripped; "" where a row has no value
    lists: Sequence[tuple[str, ...]] | None = None  # if rows hold lists of texts; `cells` has the first
    nested: bool = False  # objects, images and the like, which `cells` cannot show
    retyped: Sequence[int] = ()  # the places of values that were not strings

    def __str__(self) -> str:
        example = next(filter(None, self.cells), "")
        return (
            f"{self.number} ({quote(self.name)})" if self.name else f"{self.number} (like {quote(example)})"
        )


@dataclass
class Table:
    columns: list[Column]
    places: Sequence[int]  # each row's line or record number
    separator: str = ""
    width: int = 0  # how many cells a row should have
    ragged: dict[int, int] = field(default_factory=dict)  # row index: its number of cells, if not `width`
    settled: bool = False  # the format itself says which column is what
    nested_texts: Mapping[str, Sequence[str]] = field(default_factory=dict)  # a sample, by dotted name

    @property
    def named(self) -> bool:
        return any(column.name for column in self.columns)

    @classmethod
    def of(cls, places: Sequence[int], **cells: Sequence[str]) -> "Table":
        columns = [Column(number, *item) for number, item in enumerate(cells.items(), 1)]
        return cls(columns, places, settled=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quote(text: str) -> str:
    return repr(text if len(text) <= 30 else text[:27] + "...")


def listing(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:8])) + (", ..." if len(items) > 8 else "")
