"""Which blocks each kind of report shows."""

from collections.abc import Iterator
from dataclasses import replace

from vaeprobe.reporting import comparison, decision, summary, views
from vaeprobe.reporting.blocks import Block, Chart, Heading, Table
from vaeprobe.reporting.tables import Line, metric_tables
from vaeprobe.results import Report
from vaeprobe.results.comparison import Comparison
from vaeprobe.results.decision import GateReport
from vaeprobe.settings import Settings


def title(report: Report) -> str:
    kind = {GateReport: "gate", Comparison: "comparison"}.get(type(report), "report")
    names = [run.checkpoint.name for run in report.runs if run.checkpoint.family or run.checkpoint.path]
    listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    return f"probe {kind}" + (f": {listed}" if listed else "")


def screen(report: Report) -> list[Block]:
    """What a terminal shows unless the details are asked for."""
    return (
        list(summary.view(report))
        if type(report) is Report and summary.has_summary(report)
        else brief(report)
    )


def brief(report: Report) -> list[Block]:
    """For a terminal or a pull request: a gate shows its decision without the measurements."""
    if isinstance(report, GateReport):
        return list(decision.view(report))
    if isinstance(report, Comparison):
        return list(comparison.view(report))
    return [*views.blocks(report), *_without_a_view(report)]


def full(report: Report) -> list[Block]:
    if isinstance(report, GateReport):
        measured = views.blocks(replace(report, warnings=[], notes=[]))
        return [*decision.view(report, with_remarks_of_runs=False), Heading("Measurements"), *measured]
    if isinstance(report, Comparison) and "position" in report.probes and not report.steps:
        charts = [block for block in views.section(report, "position") if isinstance(block, Chart)]
        return [*brief(report), *[Heading("Position by position")] * bool(charts), *charts]
    return brief(report)


def provenance(report: Report) -> Iterator[Block]:
    """What is needed to repeat the report."""
    yield Heading("To repeat this")
    defaults = vars(Settings())
    for run in report.standalone_runs():
        changed = {
            name: value for name, value in run.settings.items() if value and value != defaults.get(name)
        }
        rows = {
            "checkpoint": run.checkpoint.path,
            "weights (SHA-256)": run.checkpoint.sha256,
            "vocabulary (SHA-256)": run.checkpoint.vocabulary_sha256,
            **{
                f"{split} data (SHA-256)": value
                for split, value in (run.data.sha256 if run.data else {}).items()
            },
            "settings": ", ".join(
                f"{k} = {v}" for k, v in ({"seed": run.settings.get("seed")} | changed).items()
            ),
            "versions": ", ".join(f"{name} {version}" for name, version in run.versions.items()),
        }
        yield Table(["", run.checkpoint.name], [[name, value] for name, value in rows.items() if value], 2)


def _without_a_view(report: Report) -> Iterator[Block]:
    """Metrics that a later release or another program wrote are still shown."""
    names = list(dict.fromkeys(name for run in report.runs for name in run.metrics))
    drawn = {probe for probe in report.probes if next(views.section(report, probe), None)}
    if lines := [Line(name, name, ".4g") for name in names if name.partition(".")[0] not in drawn]:
        yield Heading("Other metrics")
        yield from metric_tables(report.runs, lines)
