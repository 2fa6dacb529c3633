"""A comparison as blocks."""

from collections.abc import Iterable, Iterator, Sequence

from vaeprobe.reporting.blocks import Block, Chart, Curve, Heading, MetricKey, Paragraph, Rich, Span, Table
from vaeprobe.reporting.overview import rows_used
from vaeprobe.reporting.tables import MISSING, number
from vaeprobe.results import Run
from vaeprobe.results.catalogue import Catalogue, probe_of
from vaeprobe.results.comparison import ComparedResults, Spread
from vaeprobe.results.metrics import Meaning
from vaeprobe.results.paired import Change

MAX_PAIR_TABLES = 2
COLUMNS_PER_TABLE = 3


def view(report: ComparedResults, probes: Catalogue, lead: Iterable[Block] = ()) -> Iterator[Block]:
    """`lead` stands before the changes."""
    first, *others = report.runs
    if any(run.verdict for run in report.runs):
        rows = [[run.checkpoint.name, run.verdict or MISSING] for run in report.runs]
        yield Table(["checkpoint", "verdict"], rows, text_columns=2)
    yield from (Paragraph(warning, "warning") for warning in report.warnings)
    for warning in dict.fromkeys(warning for run in report.runs for warning in run.warnings):
        owners = ", ".join(run.checkpoint.name for run in report.runs if warning in run.warnings)
        yield Paragraph(f"{owners}: {warning}", "warning")
    yield from lead

    compared: list[str] = [
        MetricKey(name) for name in first.metrics if any(name in each for each in report.changes.values())
    ]
    names = [name for name in compared if _role(name, probes) != "background"] or compared
    if report.spreads:
        yield from _over_seeds(report.spreads, names)
    if report.steps:
        yield from _over_training(report, _headlines(names, probes))
    yield Heading(f"Changes from {first.checkpoint.name}")
    if len(others) <= MAX_PAIR_TABLES:
        yield from (_pair(first, run, report.changes[run.checkpoint.name], names, probes) for run in others)
    else:
        yield from _many(report, _headlines(names, probes))

    changes = [change for each in report.changes.values() for change in each.values()]
    notes = [
        "* The 95% interval of the change leaves out 0. By chance, so will 1 in 20 where nothing changed."
    ]
    if any(change.low is not None and not change.paired for change in changes):
        notes.append("Some intervals are not paired, because a report lacks its per-document values.")
    if first.data:
        notes.append(f"On {first.data.source} ({first.data.split}, {rows_used(first)}).")
    notes += [note for note in first.notes if all(note in run.notes for run in others)]  # those on the data
    notes.append("Changes are paired. Their intervals cover the choice of documents, not of training seeds.")
    notes += [*report.notes, "--csv and --json hold every metric."]
    yield from (Paragraph(note, "note") for note in notes)


def _role(name: str, probes: Catalogue) -> str:
    return meaning.role if (meaning := probes.find(name)) else "plain"


def _headlines(names: list[str], probes: Catalogue) -> list[str]:
    """A probe none of whose headlines were measured gives its first metric in their place."""
    chosen = []
    for probe in probes:
        own = [name for name in names if probe_of(name) == probe.name]
        if any(meaning.role == "headline" for meaning in probe.metrics.values()):
            chosen += [name for name in own if _role(name, probes) == "headline"] or own[:1]
    return chosen if len(chosen) >= COLUMNS_PER_TABLE - 1 else names[: 2 * COLUMNS_PER_TABLE]


def _form(values: Sequence[float | None]) -> str:
    known = [value for value in values if value is not None]
    if all(isinstance(value, int) for value in known):
        return ".0f"
    return ".3f" if max(map(abs, known), default=0) < 10 else ".2f"


def _signed(value: float, form: str) -> str:
    shown = number(value, form)
    return f"+{shown}" if value > 0 and shown.strip("0.") else shown


def _change(change: Change | None, form: str, with_margin: bool = False) -> Rich:
    if change is None:
        return MISSING
    text = _signed(change.value, form)
    if with_margin and change.high is not None:
        text += f" ±{number(change.high - change.value, form)}"
    return [Span(f"{text}*", "mark")] if change.clear else text


def _pair(first: Run, run: Run, changes: dict[str, Change], names: list[str], probes: Catalogue) -> Table:
    rows: list[list[Rich]] = []
    for name in (name for name in names if name in changes):
        values, change = [first.value(name), run.value(name)], changes[name]
        form = _form(values)
        ends = [_signed(end, form) for end in (change.low, change.high) if end is not None]
        numbers = [*(number(value, form) for value in values), _change(change, form), " to ".join(ends)]
        rows.append([name, *numbers, _judged(change, probes.find(name))])
    title = f"A is {first.checkpoint.name}, B is {run.checkpoint.name}"
    return Table(["", "A", "B", "B − A", "95% interval", ""], rows, title=title)


def _judged(change: Change, meaning: Meaning | None) -> Rich:
    if not (change.clear and meaning and meaning.better):
        return ""
    return [
        Span("better", "good") if (change.value > 0) == (meaning.better == "higher") else Span("worse", "bad")
    ]


def _many(report: ComparedResults, names: list[str]) -> Iterator[Block]:
    first, *others = report.runs
    others.sort(
        key=lambda run: report.steps.get(run.checkpoint.name, max(report.steps.values(), default=0) + 1)
    )
    for start in range(0, len(names), COLUMNS_PER_TABLE):
        forms = {name: _form([first.value(name)]) for name in names[start : start + COLUMNS_PER_TABLE]}
        rows: list[list[Rich]] = [
            [first.checkpoint.name, *(number(first.value(name), form) for name, form in forms.items())]
        ]
        for name in (run.checkpoint.name for run in others):
            changes = report.changes[name]
            rows.append([name, *(_change(changes.get(metric), form, True) for metric, form in forms.items())])
        yield Table(["", *(MetricKey(name.replace(".", " ", 1)) for name in forms)], rows)  # it may wrap


def _over_seeds(spreads: dict[str, dict[str, Spread]], names: list[str]) -> Iterator[Block]:
    def cell(spread: Spread, form: str) -> str:
        return number(spread.mean, form) + ("" if spread.sd is None else f" ±{number(spread.sd, form)}")

    def label(model: str) -> str:
        seeds = max((spread.seeds for spread in spreads[model].values()), default=0)
        return f"{model} ({seeds} seed{'s' * (seeds != 1)})"

    yield Heading("Over seeds: mean ± standard deviation")
    first, *others = spreads
    forms = {name: _form([spreads[first][name].mean]) for name in names if name in spreads[first]}
    if not others:
        yield Table(
            ["", label(first)], [[name, cell(spreads[first][name], form)] for name, form in forms.items()]
        )
    for other in others:
        rows: list[list[Rich]] = []
        for name, form in forms.items():
            own = spreads[other][name]
            rows.append(
                [name, cell(spreads[first][name], form), cell(own, form), _change(own.change, form, True)]
            )
        yield Table(["", "A", "B", "B − A"], rows, title=f"A is {label(first)}, B is {label(other)}")
    if others:
        yield Paragraph(
            "In B − A, ± is a 95% interval over seeds (Welch), given where both have two or more.", "note"
        )


def _over_training(report: ComparedResults, names: list[str]) -> Iterator[Block]:
    by_name = {run.checkpoint.name: run for run in report.runs}
    ticks = [str(step) for step in report.steps.values()]
    unit = (
        "step"
        if "step" in (sample := next(iter(report.steps)).lower()) and "epoch" not in sample
        else "epoch"
    )
    yield Heading("Over training")
    for name in names:
        metrics = [by_name[run].metrics.get(name) for run in report.steps]
        columns = ([getattr(metric, end, None) for metric in metrics] for end in ("value", "low", "high"))
        yield Chart(f"training-{name}", name, unit, "value", ticks, [Curve(name, *columns)])
