"""Charts and heat maps as PNG, SVG and PDF, sized for one column of a paper."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from vaeprobe.reporting.blocks import Chart, HeatMap, one_line

WIDTH, HEIGHT, LEGEND_LINE = 3.4, 2.4, 0.15  # inches
MAX_TICK_CHARACTERS = 42
MAX_MARKED_POINTS = 30
MAX_LEGEND_ENTRIES = 24
# Okabe and Ito's colours, with markers and dashes that also survive a grey print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = ("o", "s", "^", "D", "v", "P")
_DASHES = ("-", "--", "-.", ":")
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


def render(block: Chart | HeatMap, formats: Sequence[str]) -> list[bytes]:
    """The user's own matplotlib style and backend are neither used nor changed."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        figure = Figure(figsize=(WIDTH, HEIGHT), layout="constrained")
        axes = figure.add_subplot()
        if isinstance(block, Chart):
            _curves(figure, axes, block)
        else:
            _heat(figure, axes, block)
        axes.set_title(_wrapped(block.title, 44))
        axes.set_xlabel(one_line(block.x_label))
        axes.set_ylabel(_wrapped(block.y_label, 32))
        _ticks(axes, block.ticks)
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
            if len(low) == 1:
                axes.vlines(0, low, high, color=colour, linewidth=1)
            else:
                axes.fill_between(range(len(low)), low, high, color=colour, alpha=0.18, linewidth=0)
    axes.grid(axis="y", linewidth=0.4, color="0.88")
    axes.set_axisbelow(True)
    bottom, top = axes.get_ylim()
    if 0 < bottom < top / 2:  # a scale that nearly reaches zero would be read as if it did
        axes.set_ylim(0, top)
    axes.set_xlim(-0.5, max(len(chart.ticks), 1) - 0.5)
    if len(lines) > 1:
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
    figure.colorbar(image, ax=axes)


def _ticks(axes: Axes, ticks: Sequence[str]) -> None:
    """As many as fit, and always the last."""
    labels = [one_line(tick) for tick in ticks]
    step = max(1, math.ceil(sum(len(label) + 1 for label in labels) / MAX_TICK_CHARACTERS))
    if any(len(label) > 6 for label in labels) and len(labels) <= MAX_MARKED_POINTS:  # words, not a scale
        axes.set_xticks(range(len(labels)), [label[:20] for label in labels], rotation=45, ha="right")
        return
    places = [*range(0, len(labels) - step, step), len(labels) - 1] if labels else []
    axes.set_xticks(places, [labels[at] for at in places])


def _numbers(values: Sequence[float | None]) -> NDArray[np.float64]:
    return np.array(values, dtype=np.float64)  # None becomes NaN, which leaves a gap


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(one_line(text), width, max_lines=3, placeholder="…")
