"""Blocks in a terminal or a pipe."""

from collections.abc import Iterable

from rich import box
from rich.console import Console, Group, RenderableType
from rich.panel import Panel
from rich.rule import Rule
from rich.table import Table as RichTable
from rich.text import Text

from vaeprobe.reporting import blocks, terminal_charts

STYLES = {
    "plain": "",
    "note": "dim",
    "warning": "yellow",
    "good": "green",
    "bad": "red",
    "mark": "bold magenta",
}
MAX_WIDTH = 110
FOLDED_WIDTH = 8


def make_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def draw(parts: Iterable[blocks.Block], console: Console | None = None) -> None:
    console = console or make_console()
    width = min(console.width, MAX_WIDTH)
    for part in parts:
        if (renderable := _render(part, width, console.options.ascii_only)) is not None:
            console.print(renderable, width=width)


def print_error(cause: str, fix: str) -> None:
    console = make_console(stderr=True)
    console.print(Text.assemble(("Error: ", "bold red"), text(cause)), soft_wrap=True)
    if fix:
        console.print(text(fix), soft_wrap=True)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        make_console(stderr=True).print(text(note, "note"), soft_wrap=True)


def text(content: blocks.Rich, tone: str = "plain") -> Text:
    """Users' text stays text: no markup is read, and control characters are shown, not obeyed."""
    parts = [(blocks.visible(span.text), STYLES[span.tone]) for span in blocks.spans(content)]
    return Text.assemble(*parts, style=STYLES[tone], overflow="fold")


def _render(part: blocks.Block, width: int, ascii_only: bool) -> RenderableType | None:
    match part:
        case blocks.Heading():
            return Group("", Rule(Text.assemble(text(part.text), style="bold"), align="left", style="dim"))
        case blocks.Paragraph(tone="warning"):
            return _hanging("Warning:", text(part.text), "yellow")
        case blocks.Paragraph(bullet=True):
            return _hanging("-", text(part.text, part.tone))
        case blocks.Paragraph():
            return text(part.text, part.tone)
        case blocks.Banner():
            title = Text.assemble(text(part.title, part.tone), style="bold")
            lines = Group(*(_hanging("-", text(line)) for line in part.lines))
            return Panel(lines, title=title, title_align="left", border_style=STYLES[part.tone] or "none")
        case blocks.Table():
            return _table(part, width)
        case blocks.Chart():
            return terminal_charts.columns(part, width, ascii_only, text) if part.in_terminal else None
        case blocks.HeatMap():
            return terminal_charts.heat_map(part, width, ascii_only, text)
        case blocks.Bars():
            return terminal_charts.stacked(part, width, ascii_only, text)
    return None


def _hanging(marker: str, body: Text, style: str = "") -> RichTable:
    grid = RichTable.grid(padding=(0, 1))
    grid.style = style
    grid.add_column(no_wrap=True, style=style)
    grid.add_column(overflow="fold", style=style)
    grid.add_row(marker, body)
    return grid


def _table(part: blocks.Table, width: int) -> Group:
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    needed = [
        max((len(blocks.one_line(cell)) for row in part.rows for cell in row[at : at + 1]), default=0)
        for at in range(len(part.columns))
    ]
    words = [max(map(len, name.split()), default=0) for name in part.columns]
    crowded = sum(map(max, needed, words)) + 2 * (len(needed) - 1) > width  # then names fold, and not numbers
    for at, name in enumerate(part.columns):
        if at < part.text_columns:
            table.add_column(text(name), overflow="fold")
        else:
            most = max(needed[at], FOLDED_WIDTH) if crowded else None
            table.add_column(text(name), justify="right", overflow="fold", max_width=most)
    for row in part.rows:
        table.add_row(*map(text, row))
    title = [Text.assemble(text(part.title), style="bold")] if part.title else []
    return Group(*title, table, *[text(part.note, "note")] * bool(part.note), "")
