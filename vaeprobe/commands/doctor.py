"""`probe doctor`."""

import json
from typing import Any

import typer

from vaeprobe.api.doctor import examine
from vaeprobe.commands.jobs import job_from
from vaeprobe.commands.options import COMMON, Checkpoints, add_command, with_options
from vaeprobe.commands.outputs import OUTPUTS
from vaeprobe.reporting import terminal
from vaeprobe.reporting.diagnosis import describe
from vaeprobe.results.diagnosis import as_json
from vaeprobe.utils.files import STANDARD_STREAM, write_text

_WITHOUT_EFFECT = ("train", "limit", "full", "seed", "no_cache")


def register(app: typer.Typer) -> None:
    add_command(app, "doctor", doctor, "Checkpoints")


@with_options("json", table=OUTPUTS)
@with_options(*(name for name in COMMON if name not in _WITHOUT_EFFECT))
def doctor(checkpoints: Checkpoints = None, **options: Any) -> None:
    """Is the checkpoint read correctly, and which probes can run?"""
    output = options.pop("json")
    diagnoses = examine(job_from("doctor", checkpoints, options, [output] if output else []))
    if output:
        write_text(output, json.dumps(as_json(diagnoses), indent=1, allow_nan=False) + "\n")
    if str(output) != STANDARD_STREAM:
        terminal.draw(block for diagnosis in diagnoses for block in describe(diagnosis))
    raise typer.Exit(max(diagnosis.exit_code for diagnosis in diagnoses))
