"""`probe compare`."""

from typing import Annotated, Any

import typer

from vaeprobe.api.comparing import compare_job, each_epoch
from vaeprobe.commands.gate import PANEL
from vaeprobe.commands.jobs import job_from
from vaeprobe.commands.options import add_command
from vaeprobe.commands.outputs import Outputs, blamed_on_saved, with_outputs
from vaeprobe.commands.probes import with_probe_options
from vaeprobe.results.catalogue import probe_of


def register(app: typer.Typer) -> None:
    add_command(app, "compare", compare, PANEL)


@with_outputs
@with_probe_options()
def compare(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="A B...", help="Checkpoints or saved reports, or one folder of a run's epochs."
        ),
    ] = None,
    probe: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME,...", help="Only these probes (default: the saved reports', else all)."),
    ] = None,
    **options: Any,
) -> None:
    """Did it get worse? Paired changes from the first, spreads over seeds, curves over training."""
    outputs = Outputs.take(options)
    job = job_from("compare", each_epoch(sources or []), options, outputs.paths)
    report = compare_job(job, probe and [*probe, *map(probe_of, outputs.metrics)])
    with blamed_on_saved(job.checkpoints):
        outputs.emit(report)
