"""Whether lines are a table, which character separates its cells, and whether quotation marks wrap them."""

import csv
import re
from collections.abc import Sequence
from itertools import islice, pairwise
from statistics import mode

from vaeprobe.corpus import names
from vaeprobe.corpus.headers import TITLE_ROWS, names_columns
from vaeprobe.corpus.profiles import profile, sample
from vaeprobe.corpus.table import Choice

_USUAL = ",;|"
_ONLY_WITH_HEADER = ":~^\x1f\x01"
_SNIFFED = 2**16  # characters
_R_HEADER = re.compile(r'"[^" ]+"( "[^" ]+")+')  # as write.table leaves it
_WRAPPED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"]++|"")*+)"(?![^\t\n])')


def find_separator(lines: Sequence[str], suffix: str, choice: Choice) -> str | None:
    """None for plain text. Prose has commas too, so they need a header or a column of labels."""
    filled = list(filter(str.strip, lines))
    head = filled[:200]
    if head and _R_HEADER.fullmatch(head[0]) and names_columns(head[0].replace('"', "").split(), choice):
        return " "
    for number, line in enumerate(head[:TITLE_ROWS]):
        for separator in "\t" + _USUAL + _ONLY_WITH_HEADER:
            cells = [cell.strip(' "') for cell in line.split(separator)]
            below = head[number + 1 :]
            # Cells with line breaks leave many lines without a separator.
            enough = not below or sum(separator in other for other in below) > len(below) / 20
            spaced = separator in _USUAL and f"{separator} " in line
            prose = spaced and not names.TEXT.intersection(map(names.key, cells))  # such as "title, date"
            if len(cells) > 1 and enough and not prose and names_columns(cells, choice):
                return separator

    text = "\n".join(filled)
    if "\t" in text and wrapped_cells(text, filled):  # a row may then span lines
        filled = _WRAPPED_CELL.sub("cell", text).split("\n")
    spread = sample(filled)
    tabbed = sum("\t" in line.strip() for line in spread)
    if tabbed and (2 * tabbed >= len(spread) or suffix in {".tsv", ".tab"}):
        return "\t"
    candidates = [mark for mark in _USUAL if sum(mark in line for line in head) > len(head) / 20]
    if not candidates:
        return None
    from clevercsv import Detector

    dialect = Detector().detect("\n".join(head)[:_SNIFFED], delimiters=candidates)
    found = dialect.delimiter if dialect else None
    return found if found and _is_table(head, found, suffix == ".csv", choice) else None


def _is_table(lines: Sequence[str], separator: str, named_csv: bool, choice: Choice) -> bool:
    """The library takes that for granted, and would divide prose at its commas."""
    try:
        rows = list(csv.reader((line + "\n" for line in lines), delimiter=separator))
    except csv.Error:
        return False
    divided = [row for row in rows if _joints(row)]
    if not divided or len(divided) < (0.5 if named_csv else 0.8) * len(rows):
        return False
    # Prose puts a space after its commas, and programs do not.
    unspaced = sum(any(not cell.startswith(" ") for cell in _joints(row)) for row in divided)
    tight = unspaced >= 0.8 * len(divided)
    width = mode(map(len, divided))
    body = divided[1:] if len(divided) > 3 else divided  # the first row may be a header
    columns: list[Sequence[str]] = [[row[0] for row in body], [row[-1] for row in body]]
    columns += islice(zip(*(row for row in body if len(row) == width), strict=True), 1, 20)
    certain = likely = False
    for column in columns:
        cells = [cell.strip() for cell in column]
        look = profile(cells)
        small_numbers = look.numeric and look.repeats and max(map(len, cells), default=0) <= 3  # not years
        certain |= look.usual_labels or (look.numeric and tight) or small_numbers
        few = 0 < (2 if named_csv else 3) * look.distinct <= look.rows
        likely |= few and not look.numeric and look.words <= (3 if tight else 1)
    asked = choice.label == "1" or any(option.isdecimal() and option != "1" for option in choice.columns)
    return certain or asked or (len(divided) > 1 and named_csv + tight + likely >= 2)


def _joints(row: Sequence[str]) -> list[str]:
    """The cells that follow a separator, other than the comma of a number such as 1,000."""
    return [
        after
        for before, after in pairwise(row)
        if after.strip() and not (before[-1:].isdigit() and re.match(r"\d{3}\b", after))
    ]


def wrapped_cells(text: str, lines: Sequence[str]) -> int:
    """How many cells of a tab-separated file are in CSV quotation marks; 0 if the marks are text.

    Research corpora use no quoting, while Excel and pandas do. Marks count as quoting only when all of
    them are well formed and some show a reason for being there.
    """
    if '"' not in text:
        return 0
    pieces = _WRAPPED_CELL.split(text)
    cells, rest = pieces[1::2], "\0".join(pieces[::2])
    if not cells or re.search(r'(?<![^\t\n])"', rest):
        return 0
    filled = [line for line in lines if line.strip()]
    spanning = any("\n" in cell or "\t" in cell for cell in cells)
    if spanning and len({line.count("\t") for line in filled}) == 1:
        return 0  # every line is a whole row, so one row's mark merely met another's
    if any('""' in cell for cell in cells):
        return len(cells)
    if '"' in rest or all(cell.startswith(" ") and cell.endswith(" ") for cell in cells):
        return 0
    every_row = len(cells) >= len(filled) > 2
    for_commas = "," not in rest and all("," in cell or ";" in cell for cell in cells) and len(cells) > 1
    return len(cells) if spanning or every_row or for_commas else 0
