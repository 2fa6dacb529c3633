"""Telling a header from a title above it and from the first row of data."""

import re
from collections.abc import Sequence

from vaeprobe.corpus import limits, names
from vaeprobe.corpus.profiles import NUMBER, profile
from vaeprobe.corpus.table import Choice, Origin, listing, quote

TITLE_ROWS = 20  # how far down a header may stand

Cells = Sequence[str]


def names_columns(cells: Cells, choice: Choice) -> bool:
    """Whether the words alone make a header: two usual column names, or the names the user gave."""
    if len(cells) > limits.MAX_COLUMNS:
        return False
    keys = {names.key(cell) for cell in cells if len(cell) <= 100}
    given = {names.key(option) for option in choice.columns if not option.isdecimal()}
    if given and given <= keys:
        return True
    known = {names.key(cell) for cell in cells if _is_name(cell) and names.is_known(cell)}
    return len(known) >= 2 and all(len(cell) <= 100 for cell in cells)


def find_header(rows: Sequence[Cells], places: Sequence[int], choice: Choice, origin: Origin) -> int | None:
    """The index of the header among the rows, if there is one."""
    top = [[cell.strip() for cell in row] for row in rows[:TITLE_ROWS]]
    for index, cells in enumerate(top):
        if names_columns(cells, choice) and not _shares_a_label(rows[index], rows[index + 1 :]):
            if any(_shares_a_label(above, rows[index + 1 :]) for above in rows[:index]):
                raise origin.error("a header stands below rows of data", "Move it to the top.", places[index])
            return index

    if top[0][:1] == [""] and all(map(_is_name, top[0][1:])) and _column(rows[1:4], 0) == ["0", "1", "2"]:
        return 0  # pandas gives its row numbers no name

    usual = max(len(row) for row in rows[len(top) // 2 : len(top)])
    index = next((i for i, cells in enumerate(top) if len(cells) >= usual and sum(map(bool, cells)) > 1), 0)
    cells, below = [cell for cell in top[index] if cell], rows[index + 1 :]
    if len(cells) > 1 and cells == [str(number) for number in range(len(cells))] and below:
        origin.note_rows("Skipped {} of column numbers", "row", [places[index]])
        return index
    if not below or profile(cells[:1]).usual_labels or _shares_a_label(rows[index], below):
        return None
    named = all(map(_is_name, cells))
    usual_name = any(names.key(cell) in names.TEXT | names.LABEL[0] for cell in cells)
    if named and usual_name and not profile(cells[-1:]).usual_labels:
        return index
    if (named and _stands_out(top[index], below)) or _phrase_above_classes(top[index], below):
        origin.notes.append(f"Took line {places[index]} as the header: {listing(list(map(quote, cells)))}.")
        return index
    return None


def find_lone_header(texts: Cells, places: Sequence[int], choice: Choice, origin: Origin) -> int | None:
    """The index of the header of a single column, where only its name can tell it from a text."""
    keys = [names.key(text[:100]) for text in texts[:TITLE_ROWS]]
    if choice.text is not None and not choice.text.isdecimal() and names.key(choice.text) in keys:
        return keys.index(names.key(choice.text))
    in_table = origin.suffix in (".csv", ".xlsx", ".xlsm")
    if origin.suffix != ".txt" and names.is_known(texts[0][:100]) and (in_table or keys[0] in names.TEXT):
        if any(keys[0] in tier for tier in names.LABEL):
            raise origin.error(f"its only column is {quote(texts[0])}", "Add a column of texts.")
        return 0
    for index, key in enumerate(keys if in_table and choice.text is None else ()):
        if key in names.TEXT | names.LIKELY_TEXT and names.is_known(texts[index]):
            if places[index] > places[index - 1] + 1:  # a blank row sets a title off
                return index
            raise origin.error(
                f"{quote(texts[index])} may be a header below a title",
                f"If so, give --text-column {key}; if it is a text like the others, --text-column 1.",
                places[index],
            )
    return None


def _is_name(cell: str) -> bool:
    return (
        bool(re.fullmatch(r"[\w#][\w ():/#.-]{0,39}(?<!\.)", cell))
        and cell.count(" ") < 3
        and not NUMBER.fullmatch(cell)
    )


def _column(rows: Sequence[Cells], index: int) -> list[str]:
    return [row[index].strip() for row in rows if index < len(row)]


def _shares_a_label(row: Cells, below: Sequence[Cells]) -> bool:
    """Whether the row has a value that recurs in a column of classes, as only data would."""
    others = [other for other in below[:2_000] if other != row]
    for index, cell in enumerate(row):
        column = _column(others, index)
        if cell.strip() and cell.strip() in column:
            look = profile(column)
            if look.words <= 3 and (look.repeats or look.rows < 10) and names.key(cell) not in names.TEXT:
                return True
    return False


def _stands_out(cells: Cells, below: Sequence[Cells]) -> bool:
    """Whether a row of unfamiliar names differs in kind from the rows under it."""
    known = any(map(names.is_known, cells))
    for index, cell in enumerate(cells):
        column = _column(below, index)
        look = profile(column)
        if not cell or cell in column:
            continue
        if (look.numeric or look.usual_labels) and (known or look.rows > 1):
            return True
        if known and look.words <= 3 and look.repeats and look.rows > 5:
            return True
    # Single words above nothing but sentences and well-filled classes.
    looks = [profile(_column(below, index)) for index in range(len(cells))]
    return (
        len(below) >= 8
        and not any(" " in cell or cell in _column(below, index) for index, cell in enumerate(cells))
        and all(look.words >= 3 or 4 * look.distinct <= look.rows for look in looks)
    )


def _phrase_above_classes(cells: Cells, below: Sequence[Cells]) -> bool:
    """Whether a column of one-word classes starts with several words, as a survey's question would."""
    if len(below) < 8 or len(cells) != len(below[0]) or not all(cells):
        return False
    for index, cell in enumerate(cells):
        if " " in cell and (look := profile(_column(below[:2_000], index))).words == 1:
            return 4 * look.distinct <= look.rows
    return False
