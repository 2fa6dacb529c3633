"""`probe show`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from vaeprobe.api.reports import read_report
from vaeprobe.commands.gate import PANEL
from vaeprobe.commands.options import add_command
from vaeprobe.commands.outputs import Outputs, blamed_on_saved, with_gate_outputs
from vaeprobe.utils.files import check_outputs


def register(app: typer.Typer) -> None:
    add_command(app, "show", show, PANEL)


@with_gate_outputs
def show(
    report: Annotated[
        str, typer.Argument(metavar="REPORT", help="A file from --json; `-` is standard input.")
    ],
    **options: Any,
) -> None:
    """Draw a saved report again, or write it in another format. Needs no model."""
    outputs = Outputs.take(options)
    check_outputs(outputs.paths, [Path(report)])
    saved = read_report(report)
    with blamed_on_saved([report]):
        outputs.emit(saved)
