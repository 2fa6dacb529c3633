"""Column charts, stacked bars and heat maps made of characters, readable without colour."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

from rich.console import Group
from rich.text import Text

from vaeprobe.reporting.blocks import Bars, Chart, Curve, HeatMap

Item = TypeVar("Item")

HEIGHT = 5
AXIS_WIDTH = 7
MIN_TOP = 0.5  # so that noise around zero does not fill the chart
MAX_HEAT_COLUMNS = 64
_COLOURS = ("cyan", "magenta", "green", "yellow", "blue")


def columns(chart: Chart, width: int, ascii_only: bool, text: Callable[[str], Text]) -> Group:
    """One chart per curve, all on one scale. A curve too long for the width loses its middle."""
    room = max(width - AXIS_WIDTH, 12)
    cell = min(6, max(3, room // len(chart.ticks)))
    top = max([MIN_TOP, *(value for curve in chart.curves for value in curve.values if value is not None)])
    lines = [Text.assemble(text(f"{chart.title} ({chart.y_label})"), style="bold")]
    axis = chart.x_label.partition(" ")[0][: AXIS_WIDTH - 1]
    for number, curve in enumerate(chart.curves):
        if len(chart.curves) > 1 or curve.low:  # a range needs its explanation
            lines.append(text(curve.label))
        values = _shortened(curve.values, room // cell, None)
        lines += _bars(
            values, top, cell, " ...::::#" if ascii_only else " ▁▂▃▄▅▆▇█", _COLOURS[number % len(_COLOURS)]
        )
        if cell >= 5:
            lines += _value_rows(curve, cell)
        ticks = "".join(
            tick[: cell - 1].center(cell - 1) + " " for tick in _shortened(chart.ticks, room // cell, "~")
        )
        lines.append(
            Text(
                f"{axis:>{AXIS_WIDTH - 1}} {ticks}".rstrip(),
                "dim",
            )
        )
    return Group(*lines, "")


def heat_map(part: HeatMap, width: int, ascii_only: bool, text: Callable[[str], Text]) -> Group:
    """Drawn on its side, one line per tick. When the rows outnumber the characters, neighbours are averaged."""
    shades = " .:*#" if ascii_only else " ░▒▓█"
    margin = max(map(len, part.ticks)) + 1
    merged = math.ceil(len(part.values) / max(8, min(MAX_HEAT_COLUMNS, width - margin - 2)))
    groups = [part.values[first : first + merged] for first in range(0, len(part.values), merged)]
    lines = [Text.assemble(text(part.title), style="bold")]
    for at, tick in enumerate(part.ticks):
        shares = [sum(row[at] for row in group) / len(group) for group in groups]
        cells = "".join(shades[sum(share > edge for edge in (0.05, 0.25, 0.5, 0.8))] for share in shares)
        lines.append(Text.assemble((f"{tick:>{margin - 1}} |", "dim"), (cells, "cyan"), ("|", "dim")))
    legend = f"{shades[1]} over 5%, {shades[2]} 25%, {shades[3]} 50%, {shades[4]} 80%"
    lines.append(Text(f"{'':{margin}} {part.y_label}, {merged} a column; {legend}", "dim"))
    return Group(*lines, "")


def stacked(part: Bars, width: int, ascii_only: bool, text: Callable[[str], Text]) -> Group:
    count = len(part.parts)
    looks = list(zip("=#+." if ascii_only else "▒█▓░", ("green", "magenta", "yellow", "cyan"), strict=True))[
        -count:
    ]
    margin = min(max(map(len, part.values)), width // 3) + 1 if len(part.values) > 1 else 0
    lines = []
    for name, shares in part.shares.items():
        edges = [round(edge * (width - margin - 1)) for edge in accumulate(shares, initial=0.0)]
        label = text(name[1 - margin :].ljust(margin) if margin else "")
        pieces = zip(looks, pairwise(edges), strict=True)
        lines.append(
            Text.assemble(label, *((mark * (end - start), colour) for (mark, colour), (start, end) in pieces))
        )
    legend = (Text.assemble(look, " ", text(name)) for look, name in zip(looks, part.parts, strict=True))
    return Group(*lines, Text.assemble(" " * margin, Text("   ").join(legend)), "")


def _bars(values: Sequence[float | None], top: float, cell: int, shapes: str, colour: str) -> list[Text]:
    eighths = [round(8 * HEIGHT * max(value or 0, 0) / top) for value in values]
    lines = []
    for level in reversed(range(HEIGHT)):
        label = f"{top:.1f}" if level == HEIGHT - 1 else "0" if level == 0 else ""
        bars = " ".join(shapes[min(8, max(0, height - 8 * level))] * (cell - 1) for height in eighths)
        lines.append(
            Text.assemble((f"{label:>{AXIS_WIDTH - 2}} |", "dim"), (bars.rstrip(), colour), no_wrap=True)
        )
    return lines


def _value_rows(curve: Curve, cell: int) -> list[Text]:
    def number(value: float | None) -> str:
        if value is None:
            return "-"
        digits = next(
            (digits for digits in (2, 1) if len(f"{round(value, digits) + 0:.{digits}f}") < cell), 0
        )
        return f"{round(value, digits) + 0:.{digits}f}"

    rows = [("", curve.values), ("low", curve.low), ("high", curve.high)]
    return [
        Text(
            f"{name:>{AXIS_WIDTH - 1}} " + " ".join(number(value).rjust(cell - 1) for value in values),
            "dim" if name else "",
        )
        for name, values in rows
        if values
    ]


def _shortened(items: Sequence[Item], most: int, gap: Item) -> list[Item]:
    return (
        list(items) if len(items) <= most else [*items[: most - most // 3 - 1], gap, *items[-(most // 3) :]]
    )
