"""One training run as blocks: its figures at each step, where its verdict changed, and what may ship."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from vaeprobe.reporting.blocks import Banner, Block, Heading, OverTime, Paragraph, Rich, Span, Table
from vaeprobe.reporting.chosen import cells, in_columns, panels
from vaeprobe.reporting.overview import verdict_word
from vaeprobe.reporting.tables import ENDS
from vaeprobe.results import Run
from vaeprobe.results.catalogue import Catalogue
from vaeprobe.results.comparison import ComparedResults, on_one_scale, step_unit


def view(report: ComparedResults, names: Sequence[str], probes: Catalogue) -> Iterator[Block]:
    runs, steps, unit = on_one_scale(report.in_order, probes), report.steps, step_unit(report.steps)
    on_curve = runs[: len(steps)]
    yield Heading("Over training")
    lead: dict[str, list[Rich]] = {
        unit: [str(steps.get(run.checkpoint.name, run.checkpoint.name)) for run in runs]
    }
    if any(run.verdict for run in runs):
        lead["verdict"] = [[verdict_word(run)] for run in runs]
    if report.gate:
        lead["gate"] = [[_outcome(report.gate.failures.get(run.checkpoint.name))] for run in runs]
    for terms in list(in_columns(names)) or [[]]:
        rows = [[*start, *own] for *start, own in zip(*lead.values(), cells(runs, terms, 2), strict=True)]
        yield Table([*lead, *terms], rows, len(lead), note=f"{ENDS} A dash stands for no value.")
        lead = {unit: lead[unit]}

    if names:
        best = steps.get(report.gate.best or "") if report.gate else None
        states = [run.verdict or "" for run in on_curve]
        title = "The verdict" if any(states) else "Metrics"
        title += " over training, with 95% intervals"
        yield OverTime("training", title, unit, [*steps.values()], panels(on_curve, names), states, best)
    yield from _turns([run for run in on_curve if run.verdict], steps, unit)
    yield from _choice(report)


def _outcome(failures: list[str] | None) -> Span:
    return Span("pass", "good") if failures == [] else Span("no", "bad")


def _turns(runs: list[Run], steps: dict[str, int], unit: str) -> Iterator[Block]:
    turns = [(before, after) for before, after in pairwise(runs) if before.verdict != after.verdict]
    for before, after in turns:
        yield Paragraph(
            f"The verdict went from {before.verdict} to {after.verdict} between {unit} "
            f"{steps[before.checkpoint.name]} and {steps[after.checkpoint.name]}.",
            bullet=True,
        )
    if runs and not turns:
        yield Paragraph(f"The verdict never changed from {runs[0].verdict}.", bullet=True)


def _choice(report: ComparedResults) -> Iterator[Block]:
    if (gate := report.gate) is None:
        return
    if gate.best:
        yield Banner(f"Best checkpoint that would pass the gate: {gate.best}", gate.reasons, "good")
    else:
        yield Banner("No checkpoint is known to pass the gate", gate.reasons, "bad")
