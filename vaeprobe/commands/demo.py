"""`probe demo`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vaeprobe.files import STANDARD_STREAM, check_writable

if TYPE_CHECKING:
    from vaeprobe.reporting.blocks import Block, Rich
    from vaeprobe.results import Report

_INTRODUCTION = (
    "Three tiny VAEs ship with this package, and are probed here and now. They were trained on a generated "
    "corpus: review-like sentences from a small grammar, each with a topic, a sentiment label and a first "
    "word that says nothing about either."
)
_LINES = (
    ("Rate (nats in z)", "likelihood.rate", ".2f"),
    ("Gain in all (nats)", "position.total_gain", ".2f"),
    ("  on the first word", "position.first_word_gain", ".2f"),
    ("Edge excess", "position.edge_excess", ".2f"),
    ("First word kept", "memorization.first_word", ".0%"),
    ("Label F1 from z", "ssl.z.f1_500", ".2f"),
    ("Label F1 from μ", "ssl.mu.f1_500", ".2f"),
)
_NEXT = (
    ("probe report ref:LSTM-max-LSTM-PreAE", "all about one of these"),
    ("probe report model.pt --data FOLDER", "your own checkpoint"),
    ("probe train LSTM-max-LSTM-PreUni --data FOLDER", "the paper's remedy"),
)


def register(app: typer.Typer) -> None:
    app.command("demo", rich_help_panel="Reference models")(demo)


def demo(
    json: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Write the report as JSON; `-` is standard output.")
    ] = None,
) -> None:
    """See three bundled models judged side by side. Needs no data and no network."""
    from vaeprobe.api.demo import demo as measure
    from vaeprobe.reporting import blocks, terminal

    shown = str(json) != STANDARD_STREAM
    if json is not None:
        check_writable(json)
    if shown:
        terminal.draw([blocks.Paragraph(_INTRODUCTION)])
    report = measure()
    if json is not None:
        report.save(json)
    if shown:
        terminal.draw(_blocks(report))


def _blocks(report: "Report") -> Iterator["Block"]:
    from vaeprobe.reporting import views
    from vaeprobe.reporting.blocks import Chart, Heading, Paragraph, Span, Table
    from vaeprobe.reporting.tables import number

    runs = report.runs
    yield from (block for block in views.section(report, "position") if isinstance(block, Heading | Chart))
    yield Heading("Sources beside reconstructions")
    for block in views.section(report, "samples"):
        if isinstance(block, Table) and block.text_columns > 1:
            yield replace(block, rows=[row for row in block.rows if not str(row[0]).endswith(" greedy")])
    yield Heading("Verdicts")
    yield from (views.verdict_banner(run, named=True) for run in runs)
    yield Heading("Side by side")
    rows: list[Sequence[Rich]] = [
        ["Verdict", *([Span(str(run.verdict), views.VERDICTS[run.verdict][1])] for run in runs)],
        *([label, *(number(run.value(name), form) for run in runs)] for label, name, form in _LINES),
    ]
    yield Table(
        ["", *(run.checkpoint.name.removeprefix("ref:").replace("-LSTM-", "-") for run in runs)], rows
    )
    yield Paragraph(
        f"Measured on {report.settings['limit']} test sentences. The three were picked to show one verdict "
        "each; other seeds and corpora give other figures.",
        "note",
    )
    yield Heading("Try next")
    yield Table(["command", "for"], _NEXT, text_columns=2)
