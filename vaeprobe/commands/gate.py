"""`probe gate`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from vaeprobe.api.gating import gate_job
from vaeprobe.api.reports import GateReport
from vaeprobe.commands.jobs import job_from
from vaeprobe.commands.options import add_command
from vaeprobe.commands.outputs import Outputs, blamed_on_saved, with_gate_outputs
from vaeprobe.commands.probes import with_probe_options
from vaeprobe.reporting.terminal import print_notes
from vaeprobe.utils.errors import CheckFailedError, InputError

PANEL = "Track and share"
NOT_FOR_RULES = ("length", "per_class", "group")


def register(app: typer.Typer) -> None:
    add_command(app, "gate", gate, PANEL)


@with_gate_outputs
@with_probe_options(without=NOT_FOR_RULES)
def gate(
    checkpoint: Annotated[
        str | None, typer.Argument(metavar="[CHECKPOINT]", help="A checkpoint or a saved report.")
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="REPORT_OR_CHECKPOINT", help="What max_drop and max_rise are measured from."),
    ] = None,
    **options: Any,
) -> None:
    """May it ship? Exits 0 when the config's rules hold, and 1 when one fails."""
    outputs = Outputs.take(options)
    job = job_from("gate", checkpoint, options, outputs.paths)
    try:
        report = gate_job(job, against)
    except SystemExit as stop:  # its code may be 0, which only a gate that passed may give
        raise InputError(
            "The model's code ended the program before the gate decided.", "Remove its call of `sys.exit`."
        ) from stop
    with blamed_on_saved(job.checkpoints):
        outputs.emit(report)
    _add_to_step_summary(report, outputs.paths)
    if not report.passed:
        raise typer.Exit(CheckFailedError.exit_code)


def _add_to_step_summary(report: GateReport, written: list[Path]) -> None:
    """GitHub Actions shows this file on the run's page. It is a courtesy, and never changes the exit code."""
    name = os.environ.get("GITHUB_STEP_SUMMARY")
    if not name or Path(name).resolve() in {path.resolve() for path in written}:
        return
    try:
        with Path(name).open("a", encoding="utf-8") as file:
            file.write(f"\n{report.as_text('markdown')}")
    except OSError as error:
        print_notes([f"Cannot add to GITHUB_STEP_SUMMARY ({name}): {error.strerror}."])
