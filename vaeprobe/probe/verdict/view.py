"""The first screen of a report: the verdict, the budget or how a copy is coded, and what to do next."""

from collections.abc import Iterator
from dataclasses import replace

from vaeprobe.probe.budget import PROBE as BUDGET, view as budget
from vaeprobe.probe.locality import PROBE as LOCALITY, view as locality
from vaeprobe.probe.robustness import PROBE as ROBUSTNESS, view as robustness
from vaeprobe.probe.ssl import PROBE as SSL
from vaeprobe.reporting import overview
from vaeprobe.reporting.blocks import Block, Heading, Paragraph, Table
from vaeprobe.reporting.tables import merged, method_notes, number
from vaeprobe.results import Results, Run
from vaeprobe.results.catalogue import probe_of

_SIDE_BY_SIDE = (
    ("local excess", "budget.local_excess", ".2f"),
    ("rate", "likelihood.rate", ".2f"),
    ("first word kept", "memorization.first_word", ".0%"),
)


def has_summary(report: Results) -> bool:
    probes = [name for name in report.probes if name not in (ROBUSTNESS.name, LOCALITY.name)]
    return probes[:1] == ["budget"] and any(
        "budget.total" in run.metrics and run.reasons for run in report.runs
    )


def first_screen(report: Results) -> Iterator[Block]:
    runs = report.runs
    yield from overview.subject(runs)
    yield from findings(runs)
    yield from method_notes(_divided(runs), budget.method)
    yield from overview.warnings(report)
    yield from overview.advice(runs)
    left_out = [name for name in report.probes if any(name in run.skipped for run in runs)]
    notes = [*report.notes, *merged(runs, [run.notes for run in runs])]
    yield Heading("Notes")
    yield from (Paragraph(note, "note") for note in notes)
    yield Paragraph(
        "Intervals cover the choice of documents, not of training seeds. --details shows every probe"
        + (f", and why {', '.join(left_out)} did not run." if left_out else "."),
        "note",
    )


def findings(runs: list[Run]) -> Iterator[Block]:
    """Of several runs, each gives its leading reason, and a table holds the other figures."""
    several = len(runs) > 1
    for run in runs:
        yield overview.verdict_banner(replace(run, reasons=run.reasons[:1]) if several else run, several)
    yield from as_codes(runs)
    if divided := _divided(runs):
        yield Heading(BUDGET.title)
        yield from budget.parts(divided)
    if several:
        rows = [
            [
                run.checkpoint.name,
                *(number(run.value(name), form) for _, name, form in _SIDE_BY_SIDE),
                _best_f1(run),
            ]
            for run in runs
        ]
        yield Table(["", *(label for label, _, _ in _SIDE_BY_SIDE), "F1: z, μ"], rows)


def as_codes(runs: list[Run]) -> Iterator[Block]:
    """What matters of a latent that holds the whole text."""
    for probe, view in ((ROBUSTNESS, robustness), (LOCALITY, locality)):
        if measured := [run for run in runs if probe.name in map(probe_of, run.metrics)]:
            yield Heading(probe.title)
            if len(measured) == 1 < len(runs):
                yield Paragraph(measured[0].checkpoint.name, "mark")
            yield from view.summary(measured)


def _divided(runs: list[Run]) -> list[Run]:
    """The budget of a model that does not model the text would only mislead, and a copy has better figures."""
    return [
        run
        for run in runs
        if "budget.total" in run.metrics and run.verdict != "unfit" and ROBUSTNESS.name not in run.details
    ]


def _best_f1(run: Run) -> str:
    best = SSL.best_score(run) or ""
    return ", ".join(number(run.value(name)) for name in (best, best.replace(".z.", ".mu.")))
