"""Train and probe a grid of models, on this machine or on Slurm, and gather the results as tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from vaeprobe.api import loading
from vaeprobe.api.catalogue import installed, own_options
from vaeprobe.reporting.blocks import Block, Heading, Paragraph
from vaeprobe.reporting.formats import BY_SUFFIX, blocks_as_text
from vaeprobe.settings import Settings
from vaeprobe.sweep import tables
from vaeprobe.sweep.cells import Work, check_data
from vaeprobe.sweep.grid import Grid, read_grid
from vaeprobe.sweep.inputs import corpus_files, listed_files
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.files import check_outputs, check_writable, write_text


@dataclass
class Sweep:
    grid: Grid
    finished: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)  # only after a dry run
    failed: dict[str, str] = field(default_factory=dict)  # a job's name, and why

    def blocks(self) -> list[Block]:
        """The tables, from whatever results there are."""
        failures = [Paragraph(f"{name}: {why}", "bad", bullet=True) for name, why in self.failed.items()]
        return [*tables.blocks(self.grid), *[Heading("Failed jobs")] * bool(failures), *failures]

    def save(self, path: str | Path) -> None:
        """Write the tables as .html, .tex or, under any other name, Markdown."""
        name = BY_SUFFIX.get(Path(path).suffix.lower(), "markdown")
        write_text(Path(path), blocks_as_text(self.blocks(), self.grid.title, name))


@checked
def run_sweep(
    grid: str | Path,
    *,
    data: str | Path | None = None,
    out: str | Path | None = None,
    results: str | Path | None = None,
    table: Sequence[str] = (),
    jobs: int | None = None,
    slurm: bool = False,
    dry_run: bool = False,
    trust_checkpoint: bool = False,
    watch: Callable[[str], None] = lambda note: None,
    outputs: Sequence[Path] = (),
) -> Sweep:
    """Do whatever the grid file asks for and has no result yet. The arguments are `probe sweep`'s options.

    `outputs` are files that the caller will write afterwards. They are checked before any job starts.
    """
    parsed = read_grid(Path(grid), data_folder=data, out=out, results=results, only=table)
    if trust_checkpoint:
        parsed = replace(parsed, settings={**parsed.settings, "trust_checkpoint": True})
    _protect(parsed, outputs)
    outcome = Sweep(parsed)
    todo: list[Work] = []
    for work in parsed.work():
        if work.is_finished():
            outcome.finished.append(work.cell.name)
        else:
            todo.append(work)
    watch(f"{len(outcome.finished)} of {len(outcome.finished) + len(todo)} jobs are finished.")
    if dry_run or not todo:
        outcome.waiting = [work.cell.name for work in todo]
        return outcome

    installed().require_measurable(name for work in todo for name in work.wanted)
    check_data(work.cell for work in todo)
    for work in todo:
        check_writable(work.result_path)
        check_writable(work.report_path)
    from vaeprobe.sweep.executing import execute

    for work, failure in execute(todo, parsed, jobs=jobs, slurm=slurm, watch=watch):
        watch(f"Failed: {work.cell.name}" if failure else f"Finished: {work.cell.name}")
        if failure:
            outcome.failed[work.cell.name] = failure
        else:
            outcome.finished.append(work.cell.name)
    _protect(parsed, outputs)  # only the jobs have found the checkpoints' vocabularies and logs
    return outcome


def _protect(grid: Grid, outputs: Sequence[Path]) -> None:
    if not outputs:
        return
    works = grid.work()
    files = [*grid.files, *loading.named_files(Settings.parse(grid.settings, own=own_options()))]
    for data in {work.cell.data for work in works}:
        files += corpus_files(data)
    for work in works:
        files += [Path(work.cell.checkpoint or work.trained_path), work.result_path, work.report_path]
        files += listed_files(work.listing_path)
    check_outputs(outputs, files)
