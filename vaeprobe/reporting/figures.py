"""Drawings as PNG, SVG and PDF, sized for one column of a paper or, with several panels, for two."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

from vaeprobe.reporting.blocks import ByModel, Chart, Drawing, HeatMap, OverTime, one_line

WIDTH, HEIGHT, LEGEND_LINE = 3.4, 2.4, 0.15  # inches
PANEL_HEIGHT, MODEL_LINE, PANELS_A_ROW = 1.8, 0.24, 3
TICK_GAP = 4  # points
MAX_MARKED_POINTS = 30
MAX_LEGEND_ENTRIES = 24
# Okabe and Ito's colours, with markers and dashes that also survive a grey print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = ("o", "s", "^", "D", "v", "P")
_DASHES = ("-", "--", "-.", ":")
_SHADES = {  # of the verdicts; any other state is grey
    "global": "#c9e9d8",
    "copy": "#d3e7f7",
    "mixed": "#fcefc7",
    "inconclusive": "#e6def2",
    "local": "#f8d2c0",
    "unfit": "#c3c9d1",
}
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "legend.fontsize": 7,
    "text.parse_math": False,  # a $ in a file's name is a dollar
    "pdf.fonttype": 42,  # publishers refuse the default Type 3 fonts
    "svg.hashsalt": "vaeprobe",  # with no date, the same report gives the same bytes
}
_METADATA: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def render(block: Drawing, formats: Sequence[str]) -> list[bytes]:
    """The user's own matplotlib style and backend are neither used nor changed."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        figure = Figure(figsize=(WIDTH, HEIGHT), layout="constrained")
        if isinstance(block, OverTime):
            _over_time(figure, block)
            _scales(figure, whole=True)
        elif isinstance(block, ByModel):
            _by_model(figure, block)
            _scales(figure, whole=False)
        else:
            axes = figure.add_subplot()
            if isinstance(block, Chart):
                _curves(figure, axes, block)
            else:
                _heat(figure, axes, block)
            axes.set_title(_wrapped(block.title, 44))
            axes.set_xlabel(_wrapped(block.x_label, 48))
            axes.set_ylabel(_wrapped(block.y_label, 32))
            _ticks(figure, axes, block.ticks)
        files = []
        for name in formats:
            file = io.BytesIO()
            figure.savefig(file, format=name, dpi=300, metadata=_METADATA[name])
            files.append(file.getvalue())
    return files


def _curves(figure: Figure, axes: Axes, chart: Chart) -> None:
    lines = []
    for index, curve in enumerate(chart.curves):
        colour, values = _COLOURS[index % len(_COLOURS)], _numbers(curve.values)
        marker = _MARKERS[index % len(_MARKERS)] if len(values) <= MAX_MARKED_POINTS else None
        dashes = _DASHES[index % len(_DASHES)]
        lines += axes.plot(values, color=colour, marker=marker, markersize=3, linewidth=1.1, linestyle=dashes)
        if curve.low and curve.high:
            low, high = _numbers(curve.low), _numbers(curve.high)
            axes.fill_between(range(len(low)), low, high, color=colour, alpha=0.18, linewidth=0)
            beside = np.isnan(np.pad(low, 1, constant_values=np.nan))
            alone = np.flatnonzero(beside[:-2] & beside[2:])  # a band needs two points
            axes.vlines(alone, low[alone], high[alone], color=colour, linewidth=1)
    _value_axis(axes)
    axes.set_xlim(-0.5, max(len(chart.ticks), 1) - 0.5)
    if len(lines) > 1 or any(curve.low for curve in chart.curves):  # a band needs its explanation
        labels = [_wrapped(curve.label, 52) for curve in chart.curves[:MAX_LEGEND_ENTRIES]]
        columns = min(len(labels), max(1, 54 // (max(map(len, labels)) + 8)))
        # Named afterwards, because matplotlib hides a label that starts with an underscore.
        legend = figure.legend(
            lines[: len(labels)],
            ["-"] * len(labels),
            loc="outside lower center",
            ncols=columns,
            frameon=False,
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)
        height = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
        figure.set_figheight(HEIGHT + LEGEND_LINE * height)


def _heat(figure: Figure, axes: Axes, block: HeatMap) -> None:
    values = np.array(block.values, dtype=np.float64)
    image = axes.imshow(values, aspect="auto", cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    figure.colorbar(image, ax=axes, label=_wrapped(block.scale, 32))


def _over_time(figure: Figure, block: OverTime) -> None:
    steps = np.array(block.steps, dtype=np.float64)
    middles = (steps[:-1] + steps[1:]) / 2  # a state is known only at the steps
    edges = [2 * steps[0] - middles[0], *middles, 2 * steps[-1] - middles[-1]]
    keys: dict[str, Any] = {}
    for axes, panel in zip(_panels(figure, block, PANEL_HEIGHT), block.panels, strict=True):
        for state, group in groupby(range(len(block.states)), lambda at: str(block.states[at])):
            held = list(group)
            if state:
                shade = _SHADES.get(state, "#e8ebee")
                keys[state] = axes.axvspan(edges[held[0]], edges[held[-1] + 1], color=shade, lw=0, zorder=0)
        if block.chosen is not None:
            keys["best that passes"] = axes.axvline(block.chosen, color="0.2", lw=0.8, linestyle=":")
        curve = panel.curve
        axes.plot(steps, _numbers(curve.values), color=_COLOURS[0], marker="o", markersize=2.5, lw=1.1)
        axes.vlines(steps, _numbers(curve.low), _numbers(curve.high), color=_COLOURS[0], lw=0.8)
        axes.set(xlim=(edges[0], edges[-1]), xlabel=block.x_label, ylabel=_wrapped(curve.label, 24))
        axes.ticklabel_format(useOffset=False, style="plain")
        _value_axis(axes)
    if keys:
        columns = 8 if len(block.panels) > 1 else 3
        figure.legend(keys.values(), keys, loc="outside lower center", ncols=columns, frameon=False)
        figure.set_figheight(figure.get_figheight() + LEGEND_LINE * math.ceil(len(keys) / columns))


def _by_model(figure: Figure, block: ByModel) -> None:
    names, places = [_wrapped(model, 24) for model in block.models], range(len(block.models))
    lines = len(names) * max(1, max(name.count("\n") + 1 for name in names) * 0.6)
    for axes, panel in zip(_panels(figure, block, 0.7 + MODEL_LINE * lines), block.panels, strict=True):
        curve = panel.curve
        for at, points in enumerate(panel.points):
            axes.plot(points, [at + 0.22] * len(points), "|", color=_COLOURS[1], markersize=4)
        axes.hlines(places, _numbers(curve.low), _numbers(curve.high), color=_COLOURS[0], lw=1)
        axes.plot(_numbers(curve.values), places, "o", color=_COLOURS[0], markersize=3.5)
        axes.set(xlabel=_wrapped(curve.label, 26), ylim=(len(names) - 0.4, -0.5))
        axes.set_yticks(places, names)
        axes.tick_params(labelleft=axes.get_subplotspec().is_first_col())  # type: ignore[union-attr]
        axes.ticklabel_format(axis="x", useOffset=False)
        axes.grid(axis="x", linewidth=0.4, color="0.88")
        axes.set_axisbelow(True)


def _panels(figure: Figure, block: OverTime | ByModel, height: float) -> list[Axes]:
    count = len(block.panels)
    rows, wide = math.ceil(count / PANELS_A_ROW), min(count, 2)
    title = _wrapped(block.title, 48 * wide)
    figure.set_size_inches(WIDTH * wide, height * rows + LEGEND_LINE * (title.count("\n") + 2))
    figure.suptitle(title, x=0.01, ha="left", size=_STYLE["axes.titlesize"])
    return [figure.add_subplot(rows, math.ceil(count / rows), at + 1) for at in range(count)]


def _value_axis(axes: Axes) -> None:
    axes.grid(axis="y", linewidth=0.4, color="0.8")
    axes.set_axisbelow(True)
    bottom, top = axes.get_ylim()
    if 0 < bottom < top / 2:  # a scale that nearly reaches zero would be read as if it did
        axes.set_ylim(0, top)


def _ticks(figure: Figure, axes: Axes, ticks: Sequence[str]) -> None:
    """As many as fit by their drawn widths, and always the last."""
    labels = [one_line(tick) for tick in ticks]
    if any(len(label) > 6 for label in labels) and len(labels) <= MAX_MARKED_POINTS:  # words, not a scale
        axes.set_xticks(range(len(labels)), [label[:20] for label in labels], rotation=45, ha="right")
        return
    axes.set_xticks(range(len(labels)), labels)
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
    for step in range(1, len(labels) + 1):
        places = [*range(0, len(labels) - step, step), len(labels) - 1]
        if _apart(figure, [boxes[at] for at in places]):
            axes.set_xticks(places, [labels[at] for at in places])
            return


def _scales(figure: Figure, whole: bool) -> None:
    """Round numbers along each panel, as many as fit by their drawn widths."""
    figure.draw_without_rendering()
    for axes in figure.axes:
        for bins in range(5, 0, -1):
            axes.xaxis.set_major_locator(MaxNLocator(bins, integer=whole, steps=[1, 2, 5, 10]))
            if _apart(figure, [label.get_window_extent() for label in axes.get_xticklabels()]):
                break


def _apart(figure: Figure, boxes: Sequence[Bbox]) -> bool:
    return all(right.x0 - left.x1 > TICK_GAP * figure.dpi / 72 for left, right in pairwise(boxes))


def _numbers(values: Sequence[float | None]) -> NDArray[np.float64]:
    return np.array(values, dtype=np.float64)  # None becomes NaN, which leaves a gap


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(one_line(text), width, max_lines=3, placeholder="…")
