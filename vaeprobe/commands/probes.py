"""`probe report`, each probe's command from its declaration, and `probe export`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from vaeprobe.api.catalogue import installed, module_of
from vaeprobe.api.runner import run
from vaeprobe.commands.jobs import job_from
from vaeprobe.commands.options import (
    COMMON,
    OPTIONS,
    Checkpoints,
    Command,
    Option,
    add_command,
    options_of,
    with_options,
)
from vaeprobe.commands.outputs import Outputs, with_outputs
from vaeprobe.probe import DECODING, Probe
from vaeprobe.reporting.formats import picture_format
from vaeprobe.reporting.terminal import print_notes
from vaeprobe.settings import Settings

PANEL = "Probes"
_PICTURE = {"out": Option(Path, "PATH", "Draw it as a .png, .svg or .pdf file.", "Output")}


def register(app: typer.Typer) -> None:
    add_command(app, "report", report, PANEL)
    for probe in installed():
        if not probe.tools:
            _add_probe(app, probe, None, [*probe.settings, *options_of(probe.options)])
            continue
        tools = typer.Typer(no_args_is_help=True, help=probe.question)
        for name, tool in probe.tools.items():
            _add_probe(tools, probe, name, tool.options)
        app.add_typer(tools, name=probe.name, rich_help_panel=PANEL)
    add_command(app, "export", export, "Checkpoints")


def with_probe_options(without: Sequence[str] = ()) -> Callable[[Command], Command]:
    """For a command that may run any probe: every setting, and the options of those that a report runs."""
    table = dict(OPTIONS)
    for probe in installed():
        if type(probe).in_report is Probe.in_report:
            table |= options_of(probe.options)
    return with_options(*(name for name in table if name not in ("text", *without)), table=table)


@with_outputs
@with_probe_options()
def report(checkpoints: Checkpoints = None, **options: Any) -> None:
    """Everything that applies, led by a verdict."""
    outputs = Outputs.take(options)
    outputs.emit(run(job_from("report", checkpoints, options, outputs.paths)))


def _add_probe(app: typer.Typer, probe: Probe, tool: str | None, offered: Sequence[str]) -> None:
    table = OPTIONS | options_of(Settings, probe.defaults) | options_of(probe.options) | _PICTURE

    @with_outputs
    @with_options(*COMMON, *offered, table=table)
    def command(checkpoints: Checkpoints = None, **options: Any) -> None:
        outputs, picture = Outputs.take(options), options.pop("out", None)
        if picture:
            picture_format(picture)
        if not probe.needs_model and checkpoints and len(checkpoints) == 1 and _is_corpus(checkpoints[0]):
            options["data"], checkpoints = options["data"] or checkpoints[0], None
        options |= {"tool": tool} if tool else {}
        name = " ".join(filter(None, [probe.name, tool]))
        found = run(
            job_from(name, checkpoints, options, [*outputs.paths, *filter(None, [picture])]), [probe.name]
        )
        outputs.emit(found)
        if picture and (view := module_of(probe, "view")):
            view.save_picture(found, picture)

    question = probe.tools[tool].question if tool else probe.question
    add_command(app, tool or probe.name, command, "Tools" if tool else PANEL, question)


@with_options(*COMMON, *DECODING)
def export(
    checkpoints: Checkpoints = None,
    out: Annotated[
        Path, typer.Option(metavar="PATH", help="A .jsonl or .npz file; `-` is standard output.")
    ] = Path("-"),
    **options: Any,
) -> None:
    """Each document's posterior and token losses, and with --decode its reconstruction."""
    job = job_from("export", checkpoints, options, [out])
    from vaeprobe.api.exporting import export_job

    rows = export_job(job)
    rows.save(out)
    print_notes(
        [*rows.notes, f"Wrote {len(rows.text):,} rows to {'standard output' if str(out) == '-' else out}."]
    )


def _is_corpus(name: str) -> bool:
    """A corpus is natural to type here, but the name may also be a checkpoint that records its data."""
    from vaeprobe.adapters.loading.locating import WEIGHT_SUFFIXES, checkpoints_in

    path = Path(name)
    return not (
        name.startswith("ref:") or path.suffix in WEIGHT_SUFFIXES or (path.is_dir() and checkpoints_in(path))
    )
