"""A comparison as blocks."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from vaeprobe.reporting import over_time
from vaeprobe.reporting.blocks import Block, ByModel, Heading, Panel, Paragraph, Rich, Span, Table, Term
from vaeprobe.reporting.chosen import by_checkpoint, in_columns, not_measured
from vaeprobe.reporting.overview import rows_used, verdict_word
from vaeprobe.reporting.tables import ENDS, MISSING, curve_of, form_for, number
from vaeprobe.results import Metric, Run
from vaeprobe.results.catalogue import Catalogue, probe_of
from vaeprobe.results.comparison import ComparedResults, Spread, seeds_by_model
from vaeprobe.results.metrics import Meaning
from vaeprobe.results.paired import Change, mean_over_seeds

MAX_PAIR_TABLES = 2
FEW_METRICS = 6
_STAR = "* marks an interval that leaves out 0."


def view(
    report: ComparedResults,
    probes: Catalogue,
    chosen: Sequence[str],
    followed: Sequence[str],
    lead: Iterable[Block],
    full: bool,
) -> Iterator[Block]:
    """`chosen` are the user's metrics, and `followed` those of a run otherwise. `lead` stands before the changes."""
    first, *others = report.runs
    held = list(dict.fromkeys(name for run in report.runs for name in run.metrics))
    names = [name for name in chosen if name in held]
    if not chosen:
        names = held if report.steps else [x for x in held if any(x in y for y in report.changes.values())]
        names = [name for name in names if _role(name, probes) != "background"] or names
    few = names if chosen else (report.steps and list(followed)) or _headlines(names, probes)

    if report.steps:
        yield from over_time.view(report, few, probes)
    elif any(run.verdict for run in report.runs):
        rows: list[list[Rich]] = [[run.checkpoint.name, [verdict_word(run)]] for run in report.runs]
        yield Table(["checkpoint", "verdict"], rows, text_columns=2, title="Verdicts")
    yield from not_measured(report.runs, chosen)
    yield from (Paragraph(warning, "warning") for warning in report.warnings)
    yield from _warnings_of_runs(report, full or not report.steps)
    yield from lead

    if report.spreads:
        yield from _over_seeds(report, names, few)
    notes = []
    if compared := [
        x for x in names if (full or not report.steps) and any(x in y for y in report.changes.values())
    ]:
        yield Heading(f"Changes from {first.checkpoint.name}")
        if len(others) <= MAX_PAIR_TABLES:
            yield from (
                _pair(first, run, report.changes[run.checkpoint.name], names, probes) for run in others
            )
        else:
            yield from _many(report, [name for name in few if name in compared])
        notes.append("Changes are paired. By chance, 1 in 20 gets a * where nothing changed.")
    if chosen and not (report.steps or report.spreads):
        yield from by_checkpoint(report.runs, names)

    changes = [change for each in report.changes.values() for change in each.values()]
    if any(change.low is not None and not change.paired for change in changes):
        notes.append("Some intervals are not paired, because a report lacks its per-document values.")
    if first.data:
        notes.append(f"On {first.data.source} ({first.data.split}, {rows_used(first)}).")
    notes += [note for note in first.notes if all(note in run.notes for run in others)]  # those on the data
    notes.append("Intervals of single checkpoints cover the choice of documents, not of training seeds.")
    notes += [*report.notes, "--metric chooses what is shown, and --csv and --json hold every metric."]
    yield from (Paragraph(note, "note") for note in notes)


def _warnings_of_runs(report: ComparedResults, every: bool) -> Iterator[Block]:
    """Those of each step would bury a run's table, so the best, the last and the unmeasured ones speak."""
    leading = (report.gate and report.gate.best, report.in_order[-1].checkpoint.name)
    left_out = 0
    for warning in dict.fromkeys(warning for run in report.runs for warning in run.warnings):
        owners = [run for run in report.runs if warning in run.warnings]
        if every or any(run.checkpoint.name in leading or not run.metrics for run in owners):
            yield Paragraph(f"{', '.join(run.checkpoint.name for run in owners)}: {warning}", "warning")
        else:
            left_out += 1
    if left_out:
        yield Paragraph(f"Other steps have warnings too: --details shows {left_out} more.", "warning")


def _role(name: str, probes: Catalogue) -> str:
    return meaning.role if (meaning := probes.find(name)) else "plain"


def _headlines(names: list[str], probes: Catalogue) -> list[str]:
    """A probe none of whose headlines were measured gives its first metric in their place."""
    chosen = []
    for probe in probes:
        own = [name for name in names if probe_of(name) == probe.name]
        if any(meaning.role == "headline" for meaning in probe.metrics.values()):
            chosen += [name for name in own if _role(name, probes) == "headline"] or own[:1]
    return chosen if len(chosen) > 1 else names[:FEW_METRICS]


def _signed(value: float, form: str) -> str:
    shown = number(value, form)
    return f"+{shown}" if value > 0 and shown.strip("0.") else shown


def _change(change: Change | None, form: str, with_ends: bool = False) -> Rich:
    if change is None:
        return MISSING
    text = _signed(change.value, form) + "*" * change.clear
    if with_ends and change.low is not None:
        text += f" [{number(change.low, form)}, {number(change.high, form)}]"
    return [Span(text, "mark")] if change.clear else text


def _pair(first: Run, run: Run, changes: dict[str, Change], names: list[str], probes: Catalogue) -> Table:
    rows: list[list[Rich]] = []
    for name in (name for name in names if name in changes):
        values, change = [first.value(name), run.value(name)], changes[name]
        form = form_for(values)
        ends = [_signed(end, form) for end in (change.low, change.high) if end is not None]
        numbers = [*(number(value, form) for value in values), _change(change, form), " to ".join(ends)]
        rows.append([Term(name), *numbers, _judged(change, probes.find(name))])
    before, after = first.checkpoint.name, run.checkpoint.name
    columns = ["", before, after, "change", "95% interval", ""]
    return Table(columns, rows, title=f"{after} against {before}", note=_STAR)


def _judged(change: Change, meaning: Meaning | None) -> Rich:
    if not (change.clear and meaning and meaning.better):
        return ""
    return [
        Span("better", "good") if (change.value > 0) == (meaning.better == "higher") else Span("worse", "bad")
    ]


def _many(report: ComparedResults, names: list[str]) -> Iterator[Block]:
    first = report.runs[0]
    others = [run.checkpoint.name for run in report.in_order if run is not first]
    note = f"The first row holds values, and the others their changes from it. {ENDS} {_STAR}"
    for terms in in_columns(names):
        forms = {term.name: form_for([first.value(term.name)]) for term in terms}
        rows: list[list[Rich]] = [
            [first.checkpoint.name, *(number(first.value(name), form) for name, form in forms.items())]
        ]
        for other in others:
            changes = report.changes[other]
            rows.append([other, *(_change(changes.get(name), form, True) for name, form in forms.items())])
        yield Table(["", *terms], rows, note=note)


def _over_seeds(report: ComparedResults, names: list[str], drawn: list[str]) -> Iterator[Block]:
    spreads = report.spreads

    def cell(spread: Spread, form: str) -> str:
        return number(spread.mean, form) + ("" if spread.sd is None else f" ({number(spread.sd, form)})")

    def label(model: str) -> str:
        seeds = max((spread.seeds for spread in spreads[model].values()), default=0)
        return f"{model}, {seeds} seed{'s' * (seeds != 1)}"

    first, *others = spreads
    if not (
        forms := {name: form_for([spreads[first][name].mean]) for name in names if name in spreads[first]}
    ):
        return
    yield Heading("Over seeds")
    rows: list[list[Rich]] = [
        [Term(name), *(cell(own[name], form) for own in spreads.values())] for name, form in forms.items()
    ]
    note = "Each cell is the mean over seeds, with their standard deviation in parentheses."
    yield Table(["", *map(label, spreads)], rows, title="Means over seeds", note=note)
    if others:
        rows = [
            [Term(name), *(_change(spreads[other][name].change, form, True) for other in others)]
            for name, form in forms.items()
        ]
        note = f"{ENDS} They are Welch's, over seeds, and need two seeds of each model. {_STAR}"
        yield Table(["", *others], rows, title=f"Changes of the mean from {first}", note=note)

    models = seeds_by_model(report.runs)
    if panels := [_seeds_panel(name, models.values()) for name in drawn if name in forms]:
        title = "Mean over seeds with its 95% interval, and a stroke for each seed"
        yield ByModel("seeds", title, list(models), panels)


def _seeds_panel(name: str, models: Collection[list[Run]]) -> Panel:
    points = [[run.metrics[name].value for run in seeds] for seeds in models]
    means = [mean_over_seeds(x, name) if len(x) > 1 else Metric(x[0].metrics[name].value) for x in models]
    return Panel(curve_of(name, means), points)
