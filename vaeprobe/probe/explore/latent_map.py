"""The map of `probe explore map`: a grid of characters for any report, and a picture."""

import io
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vaeprobe.probe.explore import PROBE
from vaeprobe.probe.explore.details import Map
from vaeprobe.reporting.blocks import Block, Paragraph, Table, one_line
from vaeprobe.reporting.formats import picture_format
from vaeprobe.results import Results
from vaeprobe.utils.files import atomic_write

COLUMNS, ROWS = 24, 10
SYMBOLS = "ABCDEFGH"
OTHER = "."
LENGTH_GROUPS = 4
MAX_LABEL = 24


def grids(details: Map) -> Iterator[Block]:
    """Each cell shows its commonest group."""
    places = list(zip(_cells(details.x, COLUMNS), _cells(details.y, ROWS), strict=True))
    for factor, values in details.colours.items():
        names, groups = _grouped(factor, values)
        cells = defaultdict(list)
        for place, group in zip(places, groups, strict=True):
            cells[place].append(OTHER if group is None else SYMBOLS[group])
        rows = [
            [Counter(cells[x, y] or [""]).most_common(1)[0][0] for x in range(COLUMNS)]
            for y in reversed(range(ROWS))
        ]
        yield Table([" "] * COLUMNS, rows, COLUMNS, f"By {factor.replace('_', ' ')}")
        legend = [f"{symbol} {name}" for symbol, name in zip(SYMBOLS, names, strict=False)]
        yield Paragraph("   ".join(legend + [f"{OTHER} others"] * (None in groups)), "note")


def save_picture(report: Results, path: Path) -> None:
    """A row of panels for each checkpoint."""
    import matplotlib
    from matplotlib.figure import Figure

    found = {
        run.checkpoint.name: PROBE.details_of(run).map for run in report.runs if PROBE.name in run.details
    }
    maps = {name: details for name, details in found.items() if details}
    columns = max(len(details.colours) for details in maps.values())
    file = io.BytesIO()
    with (
        matplotlib.rc_context({"font.size": 8, "text.parse_math": False, "pdf.fonttype": 42}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        figure = Figure(figsize=(4 * columns, 3.2 * len(maps)), layout="constrained")
        for panels, (name, details) in zip(
            figure.subplots(len(maps), columns, squeeze=False), maps.items(), strict=True
        ):
            for axes, (factor, values) in zip(panels, details.colours.items(), strict=False):
                _scatter(axes, details, factor, values)
                axes.set_title(one_line(f"{name}, by {factor.replace('_', ' ')}"), loc="left")
        figure.savefig(file, format=picture_format(path), dpi=200)
    with atomic_write(path) as output:
        output.write(file.getvalue())


def _scatter(axes: Any, details: Map, factor: str, values: Sequence[Any]) -> None:
    from matplotlib import colormaps
    from matplotlib.lines import Line2D

    names, groups = _grouped(factor, values)
    palette = colormaps["viridis"].resampled(max(len(names), 2)) if factor == "length" else colormaps["Dark2"]
    colours = [(0.85, 0.85, 0.85, 1) if group is None else palette(group) for group in groups]
    axes.scatter(details.x, details.y, s=5, c=colours, linewidths=0)
    axes.set(xticks=[], yticks=[])
    keys = [Line2D([], [], marker="o", linestyle="", color=palette(group)) for group in range(len(names))]
    # Named afterwards, because matplotlib hides a label that starts with an underscore.
    legend = axes.legend(keys, ["-"] * len(keys), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(one_line(name)[:MAX_LABEL])


def _grouped(factor: str, values: Sequence[Any]) -> tuple[list[str], list[int | None]]:
    """The groups' names, and each value's group: ranges of lengths, or else the commonest values."""
    if factor == "length":
        ends = np.unique(np.quantile(values, np.arange(1, LENGTH_GROUPS + 1) / LENGTH_GROUPS, method="lower"))
        starts = [min(values), *(ends[:-1] + 1)]
        names = [
            f"{start} to {end}" if start < end else str(end) for start, end in zip(starts, ends, strict=True)
        ]
        return names, list(np.searchsorted(ends, values).tolist())
    index = {value: group for group, (value, _) in enumerate(Counter(values).most_common(len(SYMBOLS)))}
    return [str(value) for value in index], [index.get(value) for value in values]


def _cells(values: Sequence[float], count: int) -> list[int]:
    low, high = np.quantile(values, (0.005, 0.995))  # a few far points must not squeeze the others
    return [min(max(int((value - low) / ((high - low) or 1) * count), 0), count - 1) for value in values]
