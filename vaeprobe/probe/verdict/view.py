"""The first screen of a report: the verdict, the local share or how a copy is coded, and what to do next."""

from collections.abc import Iterator
from dataclasses import replace

from vaeprobe.probe.budget import PROBE as BUDGET, view as budget
from vaeprobe.probe.locality import PROBE as LOCALITY, view as locality
from vaeprobe.probe.robustness import PROBE as ROBUSTNESS, view as robustness
from vaeprobe.probe.ssl import PROBE as SSL
from vaeprobe.probe.verdict import PROBE
from vaeprobe.reporting import overview
from vaeprobe.reporting.blocks import Bars, Block, Heading, Paragraph, Table
from vaeprobe.reporting.tables import line, merged, method_notes, metric_tables, number, with_margin
from vaeprobe.results import Results, Run
from vaeprobe.results.catalogue import probe_of

SHARE, RATE = "verdict.local_share", "likelihood.rate"
_PARTS = ("the length", "where words stand", "the rest")
_SIDE_BY_SIDE = (
    ("1st word", "memorization.first_word", ".0%"),
    ("length", "memorization.length", ".0%"),
    ("rate", "likelihood.rate", ".2f"),
)


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    yield from _bars(runs)
    yield from metric_tables(
        runs, [line(PROBE, name, ".2f" if name == "swap_cost" else ".0%") for name in PROBE.metrics]
    )
    yield from method_notes(runs, _method)


def has_summary(report: Results) -> bool:
    """A probe that only led to a verdict comes first in `probes`, and shows its own findings."""
    leading = [name for name in report.probes if name not in (ROBUSTNESS.name, LOCALITY.name)][:1]
    return leading in ([PROBE.name], [BUDGET.name]) and any(run.verdict for run in report.runs)


def first_screen(report: Results) -> Iterator[Block]:
    runs = report.runs
    yield from overview.subject(runs)
    yield from findings(runs)
    yield from method_notes(_divided(runs), _method)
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
        yield Heading(PROBE.title)
        yield from _bars(divided)
        if not several:
            yield _parts_table(divided[0])
    # Stored reports without a local share were judged by their budget.
    elif by_budget := [
        run for run in runs if "budget.gross_excess" in run.metrics and run.verdict != "unfit"
    ]:
        yield Heading(BUDGET.title)
        yield from budget.parts(by_budget)
    if several:
        shown = [each for each in _SIDE_BY_SIDE if any(each[1] in run.metrics for run in runs)]
        rows = [
            [
                run.checkpoint.name,
                number(run.value("verdict.local_share"), ".0%"),
                *(number(run.value(name), form) for _, name, form in shown),
                _best_f1(run),
            ]
            for run in runs
        ]
        columns = ["", "local share", *(label for label, _, _ in shown), "F1: z, μ"]
        note = "Reconstructions keep the first word and the length this often."
        yield Table(columns, rows, note=note if "1st word" in columns else "")


def as_codes(runs: list[Run]) -> Iterator[Block]:
    """What matters of a latent that holds the whole text."""
    for probe, its_view in ((ROBUSTNESS, robustness), (LOCALITY, locality)):
        if measured := [run for run in runs if probe.name in map(probe_of, run.metrics)]:
            yield Heading(probe.title)
            if len(measured) == 1 < len(runs):
                yield Paragraph(measured[0].checkpoint.name, "mark")
            yield from its_view.summary(measured)


def followed(runs: list[Run]) -> list[str]:
    """The figures beside the verdicts of a training run. Its F1 is of one regime throughout."""
    if not any(run.verdict for run in runs):
        return []
    held = dict.fromkeys(name for run in runs for name in run.metrics)
    scores = [name for name in held if name.startswith("ssl.z.f1_")]
    label = "ssl.z.f1_500" if "ssl.z.f1_500" in held else scores[-1] if scores else ""
    return [name for name in (SHARE, RATE, label) if name in held]


def _divided(runs: list[Run]) -> list[Run]:
    """All of a copy is tied to places, which says nothing against it."""
    return [run for run in runs if "verdict.local_share" in run.metrics and run.verdict != "copy"]


def _parts(run: Run) -> list[float]:
    """They add up to 1, and the first two to the local share."""
    length, share = (run.metrics[f"verdict.{name}"].value for name in ("length", "local_share"))
    return [length, share - length, 1 - share]


def _bars(runs: list[Run]) -> Iterator[Block]:
    if bars := {run.checkpoint.name: _parts(run) for run in _divided(runs)}:
        yield Bars(_PARTS, bars)


def _parts_table(run: Run) -> Table:
    by_order = run.metrics["verdict.places"].value >= run.metrics["verdict.opening"].value
    found_by = (
        "another text of the same length serves",
        "lost when the words are rotated" if by_order else "piles up on the first three words",
        "holds wherever the words stand",
    )
    rows = [
        [*cells, number(share, ".0%")] for *cells, share in zip(_PARTS, found_by, _parts(run), strict=True)
    ]
    total = ["local share", "the first two", with_margin(run.metrics["verdict.local_share"], ".0%")]
    return Table(["part", "how it shows", "share"], [*rows, total], text_columns=2)


def _method(run: Run) -> str | None:
    if (share := run.metrics.get("verdict.local_share")) is None:
        return None
    if PROBE.route_of(run) == "encoder":
        return (
            f"There is no decoder, so the codes of {share.n:,} texts were compared with those of the same words "
            "rotated, and of other texts."
        )
    return (
        f"{share.n:,} texts were scored under their own z, that of the same words rotated, and those of other "
        f"texts. Another text's z costs the decoder {number(run.value('verdict.swap_cost'), '.1f')} nats."
    )


def _best_f1(run: Run) -> str:
    best = SSL.best_score(run) or ""
    return ", ".join(number(run.value(name)) for name in (best, best.replace(".z.", ".mu.")))
