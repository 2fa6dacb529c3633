"""Every number of a report as CSV, one a line."""

import csv
import io
from collections.abc import Iterator, Mapping

from vaeprobe.reporting.blocks import one_line
from vaeprobe.results import Metric, Results
from vaeprobe.results.comparison import ComparedResults
from vaeprobe.results.decision import GateResults
from vaeprobe.results.paired import Change

COLUMNS = ("checkpoint", "kind", "name", "index", "value", "low", "high", "n", "note")
Cells = Mapping[str, str | float | None]


def document(report: Results) -> str:
    file = io.StringIO()
    writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
    writer.writeheader()
    for checkpoint, kind, name, cells in _rows(report):
        row = {"checkpoint": checkpoint, "kind": kind, "name": name, **cells}
        writer.writerow({key: as_text(cell) if isinstance(cell, str) else cell for key, cell in row.items()})
    return file.getvalue()


def as_text(cell: str) -> str:
    """The apostrophe stops a spreadsheet from running the text as a formula."""
    line = one_line(cell)
    return f"'{line}" if line.lstrip().startswith(("=", "+", "-", "@")) else line


def _rows(report: Results) -> Iterator[tuple[str, str, str, Cells]]:
    for run in report.runs:
        own = run.checkpoint.name
        yield from ((own, "metric", name, _numbers(metric)) for name, metric in run.metrics.items())
        for name, values in run.series.items():
            yield from ((own, "series", name, {"index": at, "value": x}) for at, x in enumerate(values, 1))
        yield from ((own, "skipped", name, {"note": reason}) for name, reason in run.skipped.items())
        if run.verdict:
            yield own, "verdict", "verdict", {"note": run.verdict}
    if isinstance(report, GateResults):
        for each in report.outcomes:
            cells = {"value": each.value, "low": each.low, "high": each.high}
            yield each.checkpoint, "rule", each.name, {**cells, "note": f"{each.status}: {each.rule}"}
    if isinstance(report, ComparedResults):
        origin = {"note": f"from {report.runs[0].checkpoint.name}"}
        for own, changes in report.changes.items():
            yield from (
                (own, "change", name, {**_numbers(change), **origin}) for name, change in changes.items()
            )
        for model, spreads in report.spreads.items():
            for name, spread in spreads.items():
                yield model, "seed_mean", name, {"value": spread.mean, "n": spread.seeds}
                yield model, "seed_sd", name, {"value": spread.sd, "n": spread.seeds}
                if spread.change:
                    yield model, "seed_change", name, _numbers(spread.change)


def _numbers(found: Metric | Change) -> Cells:
    return {"value": found.value, "low": found.low, "high": found.high, "n": found.n}
