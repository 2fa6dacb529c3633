"""Excel workbooks."""

import io
import warnings
import zipfile
from itertools import islice
from typing import Any

from vaeprobe.corpus import limits
from vaeprobe.corpus.lines import from_cells
from vaeprobe.corpus.records import cell_text
from vaeprobe.corpus.table import Choice, Origin, Table, listing, quote
from vaeprobe.utils.errors import ProbeError, needs_extra


def is_workbook(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04") and b"xl/workbook.xml" in data  # a zip lists its names unpacked


def read_workbook(data: bytes, choice: Choice, origin: Origin) -> Table:
    with needs_extra("excel", f"Reading the workbook {origin.name}"):
        from openpyxl import load_workbook

    origin.unit = "row"
    try:
        origin.check_size(size=sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that openpyxl drops
            book = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            shown = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            sheets = {sheet.title: rows for sheet in shown if (rows := _filled_rows(sheet, origin))}
    except (ProbeError, MemoryError):
        raise
    except Exception as error:  # damaged bytes surface as almost any exception type
        raise origin.error("the workbook is damaged or cut short", "Copy the file again.") from error
    if len(sheets) > 1:
        raise origin.error(
            f"it has {len(sheets)} sheets with content: {listing(list(map(quote, sheets)))}",
            "Hide all but one, or save each split as a file of its own.",
        )
    rows = next(iter(sheets.values()), {})
    return from_cells(list(rows.values()), list(rows), "\t", choice, origin)


def _filled_rows(sheet: Any, origin: Origin) -> dict[int, list[str]]:
    """By row number, all of one width."""
    sheet.reset_dimensions()  # some programs state wrong ones
    rows, width = {}, 0
    for number, values in enumerate(islice(sheet.iter_rows(values_only=True), limits.MAX_ROWS + 1), 1):
        cells = list(map(cell_text, values))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows[number], width = cells, max(width, len(cells))
        origin.check_size(rows=number, columns=width)
    return {number: cells + [""] * (width - len(cells)) for number, cells in rows.items()}
