"""A gate's decision as blocks."""

from collections.abc import Iterator

from vaeprobe.reporting.blocks import Banner, Block, Paragraph, Rich, Span, Table, Term, Tone
from vaeprobe.reporting.overview import rows_used
from vaeprobe.reporting.tables import MISSING
from vaeprobe.results.decision import GateResults, Outcome

STATUSES: dict[str, tuple[str, Tone]] = {
    "passed": ("pass", "good"),
    "warning": ("close", "warning"),
    "failed": ("FAIL", "bad"),
}


def view(report: GateResults, with_remarks_of_runs: bool = True) -> Iterator[Block]:
    several = len(report.runs) > 1

    def sentence(outcome: Outcome) -> str:
        return f"{outcome.checkpoint}: {outcome.message}" if several else outcome.message

    lines = [sentence(outcome) for outcome in report.failures]
    yield Banner(report.summary, lines or ["No rule failed."], "good" if report.passed else "bad")
    verdicts = {run.checkpoint.name: run.verdict for run in report.runs}
    for name in dict.fromkeys(outcome.checkpoint for outcome in report.outcomes):
        rows = [_row(each, verdicts.get(name)) for each in report.outcomes if each.checkpoint == name]
        yield Table(["result", "check", "rule", "value", "95% interval"], rows, text_columns=3, title=name)
    warnings = [sentence(outcome) for outcome in report.outcomes if outcome.status == "warning"]
    warnings += report.warnings
    if with_remarks_of_runs:
        warnings += [
            f"{run.checkpoint.name}: " * several + line for run in report.runs for line in run.warnings
        ]
    yield from (Paragraph(warning, "warning") for warning in dict.fromkeys(warnings))

    notes = [f"On {run.data.source} ({run.data.split}, {rows_used(run)})." for run in report.runs if run.data]
    if with_remarks_of_runs:
        notes += [f"{run.checkpoint.name}: " * several + line for run in report.runs for line in run.notes]
    if report.against and any(outcome.rule.startswith("max_") for outcome in report.outcomes):
        notes.append(f"For max_drop and max_rise, the value is the change from {report.against}.")
    notes += report.notes
    notes += [
        f"{model} is the mean of {', '.join(names)}. Its intervals cover training seeds, not documents."
        for model, names in report.seeds.items()
    ]
    if sum(map(len, report.seeds.values())) < len(report.runs):
        notes.append("Intervals of one checkpoint cover the choice of documents, not of training seeds.")
    yield from (Paragraph(note, "note") for note in dict.fromkeys(notes))


def _row(outcome: Outcome, verdict: str | None) -> list[Rich]:
    form = "+.3g" if outcome.rule.startswith("max_") else ".4g"
    value = MISSING if outcome.value is None else format(outcome.value, form)
    if outcome.name == "verdict":
        value = verdict or MISSING
    interval = "" if outcome.low is None else f"{outcome.low:{form}} to {outcome.high:{form}}"
    return [[Span(*STATUSES[outcome.status])], Term(outcome.name), outcome.rule, value, interval]
