"""Formats made of lines: plain text, fastText, and tables with a separator."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress, zip_longest

from vaeprobe.corpus import limits, names
from vaeprobe.corpus.edge_labels import Edge, dividing_edge, refuse_unannounced
from vaeprobe.corpus.headers import find_header, find_lone_header, names_columns
from vaeprobe.corpus.profiles import sample
from vaeprobe.corpus.separators import find_separator, wrapped_cells
from vaeprobe.corpus.table import Choice, Column, Origin, Table, count, quote
from vaeprobe.utils.errors import InputError

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,;]+)(?!\S)")
_QUOTE_IT = 'Wrap such a text in "..." and double the quotation marks inside it.'


def read_lines(text: str, choice: Choice, origin: Origin) -> Table:
    lines = text.split("\n")
    while not lines[-1].strip():
        lines.pop()
    longest = max(lines, key=len)
    origin.check_line(len(longest), lines.index(longest) + 1)

    head = list(filter(str.strip, lines[:200]))
    if 2 * sum(bool(_FASTTEXT_LABEL.search(line)) for line in head) >= max(len(head), 1):
        return _fasttext(lines, origin)
    if declared := re.fullmatch(r'"?sep=([^"\w])"?[,;\t ]*', lines[0], re.IGNORECASE):
        origin.note_rows("Skipped {} that names the separator", "line", [1])
        return _table(text, lines, declared[1], 1, choice, origin)
    separator = find_separator(lines, origin.suffix, choice)
    # Asked for columns, the search also takes the commas of prose for separators.
    certain = separator and (not choice.columns or find_separator(lines, origin.suffix, Choice()))
    filled = [] if certain else list(filter(None, map(str.strip, lines)))
    if filled and (edge := dividing_edge(filled, choice, separator)):
        return _at_edge(text, lines, edge, choice, origin)
    if not separator:
        return _plain(lines, choice, origin)
    table = _table(text, lines, separator, 0, choice, origin)
    if not table.named and separator != "\t" and (separator, origin.suffix) != (",", ".csv"):
        origin.notes.append(f"Took {quote(separator)} for the separator of its columns.")
    return table


def _at_edge(text: str, lines: Sequence[str], edge: Edge, choice: Choice, origin: Origin) -> Table:
    rows = [edge.divide(line.strip()) for line in sample(lines)]
    texts = [max(row, key=len).strip() for row in rows if row]
    # A CSV writer quotes every text that holds its separator, so a space leaves hardly any unquoted.
    if len(edge.mark) <= 1 and sum(cell[:1] == cell[-1:] == '"' for cell in texts) > 0.8 * len(texts):
        return _table(text, lines, edge.mark or " ", 0, choice, origin)
    filled, places = filled_lines(lines, origin)
    which = "every" if edge.cuts > 1 else "the first" if edge.column == 1 else "the last"
    origin.notes.append(
        f"Divided {count(len(filled), 'line')} at {which} {quote(edge.mark) if edge.mark else 'space'}."
    )
    return with_header(list(map(edge.divide, filled)), places, edge.mark or " ", choice, origin)


def filled_lines(lines: Sequence[str], origin: Origin) -> tuple[list[str], list[int]]:
    """The lines that are not blank, stripped, and their numbers."""
    texts = list(map(str.strip, lines))
    if "" in texts:
        origin.note_rows("Skipped {}", "blank line", [n for n, text in enumerate(texts, 1) if not text])
    return list(filter(None, texts)), list(compress(range(1, len(texts) + 1), texts))


def _plain(lines: Sequence[str], choice: Choice, origin: Origin) -> Table:
    for separator in ",;\t" if origin.suffix == ".csv" else "":  # it decides which cells a writer quotes
        with suppress(InputError):
            rows, starts = _parse_quoted(lines, separator, 0, origin)
            kept = [at for at, row in enumerate(rows) if "".join(row).strip()]
            if kept and (table := _if_one_column([rows[at] for at in kept], [starts[at] for at in kept])):
                return _one_column(*table, choice, origin)
        if separator == ",":
            origin.notes.append(f"Read {count(len(lines), 'line')} as plain text, having found no columns.")
    return _one_column(*filled_lines(lines, origin), choice, origin)


def _if_one_column(
    rows: Sequence[list[str]], places: Sequence[int]
) -> tuple[list[str], Sequence[int]] | None:
    """A separator that ends every row adds no column. One that ends some is the comma of prose."""
    if len(set(map(len, rows))) > 1 or any(cell.strip() for row in rows for cell in row[1:]):
        return None
    return [row[0].strip() for row in rows], places


def _one_column(texts: Sequence[str], places: Sequence[int], choice: Choice, origin: Origin) -> Table:
    name = "text"
    if (index := find_lone_header(texts, places, choice, origin)) is not None:
        name = texts[index]
        origin.note_rows("Skipped {} above the header", "line", places[:index])
        origin.note_rows(
            f"Skipped {{}} that names the column, {quote(names.key(name))}", "line", [places[index]]
        )
        texts, places = texts[index + 1 :], places[index + 1 :]
    else:
        refuse_unannounced(texts, choice, origin)

    tabbed = [place for place, text in zip(places, texts, strict=True) if "\t" in text]
    origin.note_rows("Read {} with a tab as plain text, like the rest", "line", tabbed)
    table = Table.of(places, text=texts)
    table.columns[0].name = name
    return table


def _fasttext(lines: Sequence[str], origin: Origin) -> Table:
    filled, places = filled_lines(lines, origin)
    labels, texts = [], []
    for place, line in zip(places, filled, strict=True):
        pieces = _FASTTEXT_LABEL.split(line)
        if len(pieces) != 3:
            problem = f"it has {count(len(pieces) // 2, 'label')}"
            raise origin.error(problem, "Give every line one __label__.", place)
        labels.append(pieces[1])
        texts.append((pieces[0] + pieces[2].lstrip()).strip())
    return Table.of(places, label=labels, text=texts)


def _parse_quoted(
    lines: Sequence[str], separator: str, skip: int, origin: Origin
) -> tuple[list[list[str]], list[int]]:
    """The rows, and the line on which each starts."""
    reader = csv.reader(
        (line + "\n" for line in lines[skip:]), delimiter=separator, strict=True, skipinitialspace=True
    )
    rows, starts = [], [skip + 1]
    try:
        for row in reader:
            if len(row) > limits.MAX_COLUMNS:
                origin.check_size(columns=len(row))
            rows.append(row)
            starts.append(skip + reader.line_num + 1)
    except csv.Error as error:
        problem = "a quotation mark is not closed, text follows the closing one, or a cell is far too long"
        raise origin.error(problem, _QUOTE_IT, starts[-1]) from error
    return rows, starts[:-1]


def _cells(
    text: str, lines: Sequence[str], separator: str, skip: int, origin: Origin
) -> tuple[list[list[str]], Sequence[int]]:
    """The rows that are not blank, and their line numbers."""
    places: Sequence[int]
    quoted = '"' in text
    if separator == "\t" and (quoted := bool(wrapped := wrapped_cells(text, lines))):
        origin.notes.append(f"Removed the CSV quotation marks around {count(wrapped, 'cell')}.")
    elif (
        separator == "\t"
        and lines[0].startswith('"')
        and names_columns(lines[0].replace('"', "").split("\t"), Choice())
    ):
        quoted = True  # a quoted header settles it, so marks that do not pair up are a fault
    if quoted:
        rows, places = _parse_quoted(lines, separator, skip, origin)
        if len(rows) < len(lines) - skip:
            spanning = [place for place, row in zip(places, rows, strict=True) if "\n" in "".join(row)]
            origin.note_rows("Read {} with a line break inside quotation marks", "row", spanning)
    else:
        origin.check_size(columns=max(line.count(separator) for line in lines) + 1)
        rows, places = [line.split(separator) for line in lines[skip:]], range(skip + 1, len(lines) + 1)
    filled = list(map(bool, map(str.strip, map("".join, rows))))
    if all(filled):
        return rows, places
    origin.note_rows(
        "Skipped {}", "blank row", [p for p, keep in zip(places, filled, strict=True) if not keep]
    )
    return list(compress(rows, filled)), list(compress(places, filled))


def _table(
    text: str, lines: Sequence[str], separator: str, skip: int, choice: Choice, origin: Origin
) -> Table:
    origin.check_size(cells=text.count(separator))
    rows, places = _cells(text, lines, separator, skip, origin)
    return from_cells(rows, places, separator, choice, origin)


def from_cells(
    rows: list[list[str]], places: Sequence[int], separator: str, choice: Choice, origin: Origin
) -> Table:
    """The table of rows that are not blank."""
    if not rows:
        return Table([], [])
    if column := _if_one_column(rows, places):
        return _one_column(*column, choice, origin)
    return with_header(rows, places, separator, choice, origin)


def with_header(
    rows: list[list[str]], places: Sequence[int], separator: str, choice: Choice, origin: Origin
) -> Table:
    origin.check_size(rows=len(rows), columns=max(map(len, rows)))
    header: list[str] = []
    if (index := find_header(rows, places, choice, origin)) is not None:
        origin.note_rows("Skipped {} above the header", "line", places[:index])
        first, rows, places = rows[index], rows[index + 1 :], places[index + 1 :]
        if separator == "|" and rows and re.fullmatch(r"[ :]*-[ :-]*", "".join(rows[0])):
            origin.note_rows("Skipped {} under a Markdown header", "rule", places[:1])
            rows, places = rows[1:], places[1:]
        if first in rows:  # files were joined
            fresh = [row != first for row in rows]
            repeats = [place for place, keep in zip(places, fresh, strict=True) if not keep]
            origin.note_rows("Skipped {}", "repeated header", repeats)
            rows, places = list(compress(rows, fresh)), list(compress(places, fresh))
        header = ["" if cell.strip().isdecimal() else cell.strip() for cell in first]
    table = _tabulate(rows, places, header)
    table.separator = separator
    return table


def _tabulate(rows: Sequence[list[str]], places: Sequence[int], header: Sequence[str]) -> Table:
    widths = Counter(map(len, rows))
    # Of two equally common widths, the larger: a missing cell is the usual fault.
    width = len(header) or max(widths, key=lambda cells: (widths[cells], cells), default=0)
    if header and set(widths) == {width + 1} and all(row[0].isdecimal() and row[-1] for row in rows):
        header, width = ["", *header], width + 1  # R gives its row numbers no name
    ragged = {}
    if set(widths) != {width}:
        for index, row in enumerate(rows):
            while len(row) > width and not row[-1].strip():
                row.pop()
            if len(row) != width:
                ragged[index] = len(row)
    by_column = [list(map(str.strip, cells)) for cells in zip_longest(*rows, fillvalue="")]
    columns = [
        Column(number, name or "", cells or [""] * len(rows))
        for number, (name, cells) in enumerate(zip_longest(header, by_column), 1)
    ]
    return Table(columns, places, width=width, ragged=ragged)
