"""A sweep's results as tables and curves, with the published figures beside them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vaeprobe.api.catalogue import VERDICT, installed
from vaeprobe.corpus.table import count
from vaeprobe.reporting import blocks as parts
from vaeprobe.reporting.blocks import Block, Chart, Curve, Heading, Paragraph
from vaeprobe.reporting.tables import MISSING, number
from vaeprobe.results import Run
from vaeprobe.results.thresholds import MIN_BASELINE_LOSS
from vaeprobe.sweep.cells import CURVE
from vaeprobe.sweep.grid import DEFAULT_COLUMNS, SHARE, Grid, Point, Table

WAITING = "not run"
_MIXED = (
    "its seeds were not trained alike. Delete the older results and checkpoints, and run the sweep again."
)
_EARLIER_SHARE = "position.edge_excess"

Variants = dict[str, list[Run]]  # the seeds of each setting that a row chooses among


def blocks(grid: Grid) -> Iterator[Block]:
    warned = set()
    for table in grid.tables:
        results = {}
        for _, cell in table.points:
            if run := grid.work_for(cell, table.wanted).finished_result():
                results[cell.name] = run
        warned |= {name for name, run in results.items() if run.details["sweep"]["warnings"]}
        yield Heading(table.title)
        yield from (
            _curves(table, results) if table.curves_against else _table(_as_stored(table, results), results)
        )
        if missing := len({cell.name for _, cell in table.points}) - len(results):
            yield Paragraph(f"{missing} of its {missing + len(results)} runs have no result yet.", "warning")
    if warned:
        yield Paragraph(
            f"{count(len(warned), 'run')} came with warnings, such as {min(warned)}. "
            "They are in the .report.json beside each checkpoint.",
            "note",
        )


def _as_stored(table: Table, results: dict[str, Run]) -> Table:
    """Default columns are those that the results were measured for, where none of them has a local share."""
    asked = [run.details["sweep"]["wanted"] for run in results.values()]
    if table.columns is DEFAULT_COLUMNS and asked and all(_EARLIER_SHARE in wanted for wanted in asked):
        earlier = installed().label(_EARLIER_SHARE), _EARLIER_SHARE
        return replace(
            table, columns=dict(earlier if item[1] == SHARE else item for item in table.columns.items())
        )
    return table


def _label(point: Point, axes: Sequence[str]) -> tuple[str, ...]:
    return tuple(_text(point[axis]) for axis in axes)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ",".join(f"{key}={_text(item)}" for key, item in value.items()) or MISSING
    return str(value).lower() if isinstance(value, bool) else str(value)


def _table(table: Table, results: dict[str, Run]) -> Iterator[Block]:
    rows: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for point, cell in table.points:
        variant = cell.name.removesuffix(f"-seed{cell.options.get('seed')}")
        names = rows.setdefault(_label(point, table.rows), {}).setdefault(variant, [])
        names += [cell.name] * (cell.name not in names)
    lines, seeds = [], []
    reasons: dict[str, None] = {}
    for label, named in rows.items():
        variants = {key: [results[x] for x in names if x in results] for key, names in named.items()}
        runs = [run for runs in variants.values() for run in runs]
        figures = table.published.get(" ".join(label), [math.nan] * len(table.columns))
        cells = []
        # A later release may train a preset in another way.
        if mixed := any(len({run.checkpoint.variant for run in each}) > 1 for each in variants.values()):
            reasons[f"{' '.join(label)}: {_MIXED}"] = None
        for (heading, name), figure in zip(table.columns.items(), figures, strict=True):
            ours = _summary(variants, name, heading in table.percent) if all(variants.values()) else WAITING
            if ours == MISSING:
                reasons[f"{heading}: {_why_missing(runs, name)}"] = None
            ours = MISSING if mixed else ours
            cells.append(ours if math.isnan(figure) else f"{ours} ({figure:g})")
        seeds.append(min(map(len, variants.values())))
        lines.append([*label, *cells])
    columns = [*table.rows, *table.columns]
    if max(seeds) > 1:
        columns, lines = [*columns, "seeds"], [[*line, str(n)] for line, n in zip(lines, seeds, strict=True)]
    yield parts.Table(columns, lines, len(table.rows))
    legend = ["Published figures are in brackets."] * bool(table.published)
    legend += ["sd is the standard deviation over seeds."] * (max(seeds) > 1)
    if any(len(named) > 1 for named in rows.values()):
        legend.append("Each row chooses its other settings by cross-validation on the labelled rows.")
    if legend:
        yield Paragraph(" ".join(legend), "note")
    yield from (Paragraph(reason, "note", bullet=True) for reason in reasons)


def _summary(variants: Variants, name: str, percent: bool) -> str:
    runs = [run for seeds in variants.values() for run in seeds]
    if name == VERDICT:
        counts = Counter(run.verdict or "none" for run in runs).most_common()
        return ", ".join(verdict if len(counts) == 1 else f"{n} {verdict}" for verdict, n in counts)
    if not all(name in run.metrics for run in runs):
        return MISSING
    if len(variants) > 1:
        chosen = (installed().owner(name).over_variants(variants) or {})[name]
        by_seed = chosen["seeds"] or [chosen["value"]]
    else:
        by_seed = [run.metrics[name].value for run in runs]
    values = np.array(by_seed) * (100 if percent else 1)
    whole = all(isinstance(value, int) for value in by_seed) and len(values) == 1
    form = ".0f" if whole else ".1f" if abs(values.mean()) >= 10 or percent else ".2f"
    if 0 < abs(values.mean()) < 0.05 and not percent:
        form = ".1g"
    spread = f" sd {number(values.std(ddof=1), form)}" if len(values) > 1 else ""
    return number(values.mean(), form) + spread


def _why_missing(runs: Sequence[Run], name: str) -> str:
    reasons = (run.why_missing(name) for run in runs if name not in run.metrics)
    return next(filter(None, reasons), "it does not apply to every run").rstrip(".") + "."


def _curves(table: Table, results: dict[str, Run]) -> Iterator[Block]:
    """Figure 1 of Bosc & Vincent for each corpus: the mean of the seeds, and their range."""
    for corpus in dict.fromkeys(point["data"] for point, _ in table.points):
        points = [(point, cell) for point, cell in table.points if point["data"] == corpus]
        varying = {axis for axis in table.rows if len({_text(point[axis]) for point, _ in points}) > 1}
        axes = [axis for axis in table.rows if axis == "preset" or axis in varying]
        losses: dict[str, list[list[float | None]]] = {}
        taken, baseline, shapes = set(), None, set()
        for point, cell in points:
            run = results.get(cell.name)
            if run is None or CURVE not in run.series or cell.name in taken:
                continue
            taken.add(cell.name)
            # A preset that an axis does not apply to is one curve, named without it.
            same = [at for at, other in points if other.name == cell.name]
            label = " ".join(
                _text(point[axis]) if axis == "preset" else f"{axis}={_text(point[axis])}"
                for axis in axes
                if all(at[axis] == point[axis] for at in same)
            )
            losses.setdefault(label, []).append(run.series[CURVE])
            shapes.add(tuple(run.details["sweep"]["curve"].values()))
            baseline = label if cell.preset == table.curves_against else baseline
        if len(shapes) > 1:
            yield Paragraph(
                f"The curves of {corpus} rest on different rows. Set `length` and `limit`.", "warning"
            )
        elif baseline is not None:
            arrays = {label: np.array(seeds, dtype=np.float64) for label, seeds in losses.items()}
            yield from _charts(f"{table.name}-{corpus}", corpus, arrays, baseline, shapes.pop())


def _charts(name: str, corpus: str, losses: dict[str, Any], baseline: str, shape: Any) -> Iterator[Block]:
    length, rows = shape
    floor = losses[baseline].mean(0)
    floor = np.where(floor < MIN_BASELINE_LOSS, np.nan, floor)
    gains = {label: np.maximum(floor - x, 0) / floor for label, x in losses.items() if label != baseline}
    ticks = [*map(str, range(1, length + 1)), "end"]
    where = f"{corpus}, {rows:,} documents of {length} words"
    for kind, unit, curves in (
        ("loss", "nats", losses),
        ("improvement", f"share of {baseline}'s loss", gains),
    ):
        drawn = [
            Curve(label, *(_plain(getattr(seeds, part)(0)) for part in ("mean", "min", "max")))
            for label, seeds in curves.items()
        ]
        title = f"{kind.capitalize()} by position: {where}"
        yield Chart(f"{name}-{kind}", title, "position", unit, ticks, drawn, in_terminal=False)
    shown = sorted({0, 1, length // 2, length - 1, length} & set(range(length + 1)))
    yield parts.Table(
        ["", *("end" if at == length else f"word {at + 1}" for at in shown)],
        [[label, *(number(_plain(x.mean(0))[at], ".0%") for at in shown)] for label, x in gains.items()],
        title=f"Share of {baseline}'s loss that is saved: {where}",
    )


def _plain(values: Any) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
