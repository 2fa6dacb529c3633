"""`probe demo`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from vaeprobe.api.demo import demo as measure
from vaeprobe.api.reports import Report
from vaeprobe.commands.outputs import OUTPUTS
from vaeprobe.probe.verdict.view import findings
from vaeprobe.reporting import blocks, terminal
from vaeprobe.reporting.blocks import Block, Heading, Paragraph, Table
from vaeprobe.utils.files import STANDARD_STREAM, check_writable

_INTRODUCTION = (
    "Three tiny VAEs ship with this package, and are probed here and now. They were trained on a generated "
    "corpus: review-like sentences from a small grammar, each with a topic, a sentiment label and a first "
    "word that says nothing about either."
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
    details: Annotated[bool, typer.Option("--details", help=OUTPUTS["details"].help)] = False,
) -> None:
    """See three bundled models judged side by side. Needs no data and no network."""
    shown = str(json) != STANDARD_STREAM
    if json is not None:
        check_writable(json)
    if shown:
        terminal.draw([blocks.Paragraph(_INTRODUCTION)])
    report = measure()
    if json is not None:
        report.save(json)
    if shown:
        terminal.draw(report.full_view() if details else _blocks(report))


def _blocks(report: Report) -> Iterator[Block]:
    yield from findings(report.runs)
    yield Paragraph(
        f"Measured on {report.settings['limit']} test sentences. The three were picked to show one verdict "
        "each; other seeds and corpora give other figures.",
        "note",
    )
    yield Heading("Try next")
    yield Table(["command", "for"], _NEXT, text_columns=2)
