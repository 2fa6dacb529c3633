from collections.abc import Iterator

from vaeprobe.probe.budget import PROBE
from vaeprobe.reporting.blocks import Bars, Block, Table, Term
from vaeprobe.reporting.tables import about, line, method_notes, metric_tables, number, with_margin
from vaeprobe.results import Results, Run, thresholds as limits

PARTS = {
    "label": "the label",
    "opening": "the first three words",
    "length": "the number of words",
    "rest": "everything else",
}
_SHARES = [
    line(PROBE, "local_excess"),
    *(line(PROBE, name) for name in PROBE.retired),
    line(PROBE, "removed", ".0%"),
]


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    yield from parts(runs)
    yield from metric_tables(runs, _SHARES)
    yield from (about(run, runs, _meaning(run)) for run in runs)
    yield from method_notes(runs, method)


def parts(runs: list[Run]) -> Iterator[Block]:
    """The budget as a bar for each run, and its figures."""
    names = [name for name in PARTS if any(f"budget.{name}" in run.metrics for run in runs)]
    bars = {run.checkpoint.name: [run.value(f"budget.{name}") or 0 for name in names] for run in runs}
    if any(sum(nats) >= limits.COLLAPSED_NATS for nats in bars.values()):
        yield Bars(names, bars)
    if len(runs) > 1:
        names = [*names, "total"]
        rows = [[run.checkpoint.name, *(number(run.value(f"budget.{x}")) for x in names)] for run in runs]
        yield Table(["nats", *(Term(name, f"budget.{name}") for name in names)], rows)
        return
    metrics, total = runs[0].metrics, runs[0].value("budget.total") or 0
    rows = [
        [
            Term(name, f"budget.{name}"),
            PARTS.get(name, ""),
            with_margin(metric),
            number(metric.value / total if total >= limits.COLLAPSED_NATS else None, ".0%"),
        ]
        for name in [*names, "total"]
        if (metric := metrics.get(f"budget.{name}"))
    ]
    yield Table(["part", "tells", "nats a document", "share"], rows, text_columns=2)


def method(run: Run) -> str:
    rows = run.metrics["budget.total"].n
    return f"On {rows:,} texts, with 95% intervals, against {PROBE.details_of(run).baseline_name}."


def _meaning(run: Run) -> str:
    if "budget.local_excess" not in run.metrics:
        return f"There is no local excess: {run.why_missing('budget.local_excess')}."
    return (
        "The local excess is 0 where z helps everywhere alike, and 1 where it helps only on the opening and the "
        "length. It looks at no other place: the verdict does."
    )
