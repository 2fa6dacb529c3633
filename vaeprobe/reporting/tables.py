"""Metrics as table cells."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from vaeprobe.reporting.blocks import Block, Curve, Paragraph, Table, Term, WithMargin
from vaeprobe.results import Metric, Run
from vaeprobe.results.catalogue import Declaration

MISSING = "-"
ENDS = "Brackets hold 95% intervals."
COLUMNS_PER_TABLE = 4


@dataclass(frozen=True)
class Line:
    label: str
    name: str
    format: str = ".2f"
    beside: Mapping[str, str] = field(default_factory=dict)  # a baseline's column, and its metric

    @property
    def term(self) -> Term:
        return Term(self.label, self.name)


def line(probe: Declaration, name: str, form: str = ".2f", **beside: str) -> Line:
    """A probe's metric under its declared label. `beside` names the columns of its baselines."""
    others = {column: f"{probe.name}.{other}" for column, other in beside.items()}
    return Line({**probe.metrics, **probe.retired}[name].label, f"{probe.name}.{name}", form, others)


def form_for(values: Sequence[float | None]) -> str:
    known = [value for value in values if value is not None]
    if all(isinstance(value, int) for value in known):
        return ".0f"
    return ".3f" if max(map(abs, known)) < 10 else ".2f"


def number(value: float | None, form: str = ".2f") -> str:
    if value is None:
        return MISSING
    shown = format(value, ".3g" if abs(value) >= 1e7 else form)
    return shown.removeprefix("-") if not shown.strip("-0.%") else shown


def interval(metric: Metric, form: str = ".2f") -> str:
    return "" if metric.low is None else f"{number(metric.low, form)} to {number(metric.high, form)}"


def with_margin(metric: Metric | None, form: str = ".2f") -> str:
    if metric is None:
        return MISSING
    if metric.low is None or metric.high is None:
        return number(metric.value, form)
    margin = number((metric.high - metric.low) / 2, form).rstrip("%")
    return WithMargin(f"{number(metric.value, form)} ±{margin}")


def with_ends(metric: Metric | None, form: str) -> str:
    """Near the edge of its range, an interval is far from even on both sides."""
    if metric is None or metric.low is None:
        return number(metric.value if metric else None, form)
    return f"{number(metric.value, form)} [{number(metric.low, form)}, {number(metric.high, form)}]"


def curve_of(label: str, metrics: Sequence[Metric | None]) -> Curve:
    return Curve(
        label, *([getattr(metric, end, None) for metric in metrics] for end in ("value", "low", "high"))
    )


def metric_tables(runs: Sequence[Run], lines: Sequence[Line]) -> list[Block]:
    """For one run, a line per metric beside its baselines. For several, a line per run."""
    lines = [each for each in lines if any(each.name in run.metrics for run in runs)]
    if not lines:
        return []
    if len(runs) == 1:
        return [_one_run(runs[0], lines)]
    every = [*lines]
    for each in lines:
        every += [Line(f"{each.label} ({column})", name, each.format) for column, name in each.beside.items()]
    every = [each for each in every if any(each.name in run.metrics for run in runs)]
    tables: list[Block] = []
    for first in range(0, len(every), COLUMNS_PER_TABLE):
        part = every[first : first + COLUMNS_PER_TABLE]
        rows = [
            [run.checkpoint.name, *(with_margin(run.metrics.get(x.name), x.format) for x in part)]
            for run in runs
        ]
        tables.append(Table(["", *(each.term for each in part)], rows))
    counts = sorted({run.metrics[lines[0].name].n or 0 for run in runs if lines[0].name in run.metrics} - {0})
    if counts:
        tables.append(
            Paragraph(
                f"{' or '.join(f'{count:,}' for count in counts)} distinct texts; ± is a 95% interval.",
                "note",
            )
        )
    return tables


def _one_run(run: Run, lines: Sequence[Line]) -> Table:
    beside = list(
        dict.fromkeys(column for x in lines for column, name in x.beside.items() if name in run.metrics)
    )
    has_intervals = any(run.metrics[each.name].low is not None for each in lines)
    rows = []
    for each in lines:
        metric = run.metrics[each.name]
        baselines = [run.value(each.beside.get(column, "")) for column in beside]
        rows.append(
            [
                each.term,
                number(metric.value, each.format),
                *[interval(metric, each.format)] * has_intervals,
                *("" if value is None else number(value, each.format) for value in baselines),
                f"{metric.n:,}" if metric.n else "",
            ]
        )
    return Table(["", "value", *["95% interval"] * has_intervals, *beside, "texts"], rows)


def from_both_edges(run: Run, name: str, count: int) -> list[float | None]:
    """The first `count` values of the series NAME_from_start, then the last of NAME_from_end, in reading order."""
    start, end = ([*run.series[f"{name}_from_{edge}"], *[None] * count][:count] for edge in ("start", "end"))
    return [*start, *reversed(end)]


def about(run: Run, runs: Sequence[Run], sentence: str) -> Paragraph:
    """A sentence on one run, which is named when there are several."""
    return (
        Paragraph(f"{run.checkpoint.name}: {sentence}", bullet=True) if len(runs) > 1 else Paragraph(sentence)
    )


def merged(runs: Sequence[Run], lines: Sequence[Sequence[str]]) -> list[str]:
    """Each line once, with the names of its runs unless it holds for all."""
    owners = defaultdict(list)
    for run, own in zip(runs, lines, strict=True):
        for line in dict.fromkeys(own):
            owners[line].append(run.checkpoint.name)
    return [
        line if len(names) == len(runs) else f"{', '.join(names)}: {line}" for line, names in owners.items()
    ]


def method_notes(runs: Sequence[Run], method: Callable[[Run], str | None]) -> list[Paragraph]:
    """How each run was measured. Rows, samples and the search can differ from one model to the next."""
    notes = merged(runs, [[note] if (note := method(run)) else [] for run in runs])
    return [Paragraph(note, "note") for note in notes]
