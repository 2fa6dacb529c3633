"""`probe sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from vaeprobe.commands.options import OPTIONS
from vaeprobe.reporting import formats, terminal
from vaeprobe.sweep import run_sweep
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import STANDARD_STREAM, check_writable, write_text


def register(app: typer.Typer) -> None:
    app.command("sweep", rich_help_panel="Reference models")(sweep)


def _option(metavar: str, summary: str) -> Any:
    return typer.Option(metavar=metavar, help=summary, show_default=False)


def sweep(
    grid: Annotated[Path, typer.Argument(help="A TOML file of runs and tables.", show_default=False)],
    data: Annotated[Path | None, _option("FOLDER", "The folder that holds the grid's corpora.")] = None,
    out: Annotated[Path | None, _option("FOLDER", "For checkpoints, whole reports and logs.")] = None,
    results: Annotated[Path | None, _option("FOLDER", "For the numbers (default: OUT/results).")] = None,
    table: Annotated[list[str] | None, _option("NAME", "Only this table; repeat for more.")] = None,
    jobs: Annotated[
        int | None, _option("N", "Jobs at once (default: as many as fit the GPUs, else one a core).")
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the jobs as a Slurm array.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the jobs that are left.")] = False,
    trust_checkpoint: Annotated[
        bool, typer.Option("--trust-checkpoint", help=OPTIONS["trust_checkpoint"].help)
    ] = False,
    markdown: Annotated[Path | None, _option("PATH", "Write the tables as Markdown.")] = None,
    latex: Annotated[Path | None, _option("PATH", "Write the tables as LaTeX.")] = None,
    html: Annotated[Path | None, _option("PATH", "Write one page, with the curves.")] = None,
    figures: Annotated[Path | None, _option("FOLDER", "Write the curves as PNG, SVG and PDF.")] = None,
) -> None:
    """Train and probe a grid of models. Run it again to go on."""
    files = {
        kind: path for kind, path in {"markdown": markdown, "latex": latex, "html": html}.items() if path
    }
    if figures:
        check_writable(figures / "figure")
    outcome = run_sweep(
        grid,
        data=data,
        out=out,
        results=results,
        table=table or (),
        jobs=jobs,
        slurm=slurm,
        dry_run=dry_run,
        trust_checkpoint=trust_checkpoint,
        watch=lambda note: terminal.print_notes([note]),
        outputs=list(files.values()),
    )
    blocks = outcome.blocks()
    for kind, path in files.items():
        write_text(path, formats.blocks_as_text(blocks, outcome.grid.title, kind))
    if figures:
        formats.save_charts(blocks, figures)
    if outcome.finished and all(str(path) != STANDARD_STREAM for path in files.values()):
        terminal.draw(blocks)
    terminal.print_notes(f"Would run: {name}" for name in outcome.waiting)
    if outcome.failed:
        name, why = next(iter(outcome.failed.items()))
        raise InputError(
            f"{len(outcome.failed)} of the jobs failed, first {name}: {why}",
            "The others are kept. The same command tries only the failed ones again.",
        )
