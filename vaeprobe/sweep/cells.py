"""One cell of a grid, its files, and the job that fills them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from vaeprobe.api.catalogue import VERDICT, installed
from vaeprobe.api.reports import Report, read_report
from vaeprobe.corpus import NAMED_CORPORA, read_corpus
from vaeprobe.results import Run
from vaeprobe.results.catalogue import probe_of
from vaeprobe.sweep import inputs
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import digest

CURVE = "position.loss"
SMALL_CHECKPOINT_BYTES = 2**28


@dataclass(frozen=True)
class Cell:
    """A preset to train, a checkpoint that exists, or a corpus alone."""

    name: str  # a relative path without a suffix; equal names are the same work
    data: str | None
    preset: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # of `train`
    checkpoint: str | None = None

    @property
    def is_small(self) -> bool:
        """Too small to fill a GPU. A folder or a model's name gives no size, and may stand for a large model."""
        if self.checkpoint is None or self.checkpoint.startswith("ref:"):
            return True
        file = Path(self.checkpoint)
        return file.is_file() and file.stat().st_size <= SMALL_CHECKPOINT_BYTES


@dataclass(frozen=True)
class Work:
    cell: Cell
    wanted: tuple[str, ...]  # metrics, VERDICT or CURVE
    settings: Mapping[str, Any]  # of the probes
    out: Path
    results: Path
    origin: Mapping[str, Any] = field(default_factory=dict)  # the settings as the grid spells them

    @property
    def result_path(self) -> Path:
        return self.results / f"{self.cell.name}.json"

    @property
    def report_path(self) -> Path:
        return self.out / f"{self.cell.name}.report.json"

    @property
    def trained_path(self) -> Path:
        return self.out / f"{self.cell.name}.pt"

    @property
    def listing_path(self) -> Path:
        return self.out / f"{self.cell.name}.inputs.json"

    @property
    def key(self) -> str:
        """What decides the numbers, apart from the data and this program's version."""
        cell = self.cell
        weights = inputs.contents(cell.checkpoint) if cell.checkpoint else None
        neutral = ("device", "cache", "trust_checkpoint")
        settings = {name: value for name, value in self.origin.items() if name not in neutral}
        return digest(cell.preset, dict(cell.options), weights, settings)

    def result(self) -> Run | None:
        """The saved numbers, unless they answer another question. Without the data at hand they stand."""
        if not self.result_path.is_file():
            return None
        try:
            run = read_report(self.result_path).runs[0]
        except InputError as error:
            raise InputError(error.cause, "Delete it, and its job will run again.") from error
        record = run.details.get("sweep")
        if not isinstance(record, dict) or record.get("key") != self.key:
            return None
        same_data = inputs.data_hash(self.cell.data) in (None, record.get("data"))
        return run if same_data and inputs.unchanged(self.listing_path, record.get("read", ())) else None

    def finished_result(self) -> Run | None:
        run = self.result()
        return run if run and set(self.wanted) <= set(run.details["sweep"]["wanted"]) else None

    def is_finished(self) -> bool:
        return self.finished_result() is not None

    def run(self) -> None:
        """Train if need be, probe, and save the whole report and its numbers."""
        from vaeprobe.api.job import plan
        from vaeprobe.api.named_metrics import measure_metrics

        cell, earlier = self.cell, self.result()
        # One table's job must not drop what another table asked for.
        before = earlier.details["sweep"]["wanted"] if earlier else ()
        wanted = sorted({*self.wanted, *(name for name in before if not installed().successor(name))})
        checkpoint = self._train() if cell.preset else cell.checkpoint
        # A trained checkpoint records its data, with the rows that were held out from one file.
        settings = {**self.settings, "data": None if cell.preset else cell.data}
        job = plan("sweep" if checkpoint else probe_of(wanted[0]), checkpoint, settings)
        report = measure_metrics(job, [name for name in wanted if name != VERDICT], VERDICT in wanted)
        report.save(self.report_path)
        self.save_numbers(report, wanted, inputs.write_listing(self.listing_path, job.inputs))

    def _train(self) -> str:
        from vaeprobe.api.training import train

        assert self.cell.preset is not None
        shared: dict[str, Any] = {
            name: self.settings.get(name)
            for name in ("device", "text_column", "label_column", "trust_checkpoint")
        }
        trained = train(
            self.cell.preset, out=self.trained_path, data=self.cell.data, **shared, **self.cell.options
        )
        return str(trained.path)

    def save_numbers(self, report: Report, wanted: list[str], marks: Sequence[str] = ()) -> None:
        """A report with no text of the corpus and no path of this machine, fit to be committed."""
        full, name = report.runs[0], self.cell.name
        position = full.details.get("position", {})
        record = {
            "key": self.key,
            "data": inputs.data_hash(self.cell.data),
            "read": list(marks),
            "wanted": wanted,
            "options": dict(self.cell.options),
            "warnings": len(full.warnings),
            "curve": {name: position.get(name) for name in ("length", "rows")},
        }
        slim = Run(
            metrics=full.metrics,
            series=full.series,
            skipped=full.skipped,
            details={"sweep": record},
            checkpoint=replace(full.checkpoint, path=name, name=name),
            data=full.data and replace(full.data, source=name.partition("/")[0]),
            verdict=full.verdict,
        )
        settings = report.settings | {"data": None, **self.origin}
        Report([], [slim], settings, report.versions).save(self.result_path)


class Ending(NamedTuple):
    """How a job's process ended."""

    log: Path
    failure: str | None = None  # what it said
    killed: bool = False  # from outside, and not by its owner's wish
    crowded: bool = False  # it ran out of memory beside other jobs on its GPU


def check_data(cells: Iterable[Cell]) -> None:
    """Each corpus is opened once. A missing one is reported for the first cell that needs it."""
    opened = set()
    for cell in cells:
        if cell.data is None or cell.data.startswith(NAMED_CORPORA) or cell.data in opened:
            continue
        if not Path(cell.data).exists():
            raise InputError(
                f"{cell.name} needs the corpus {cell.data}, which does not exist.",
                "Give the folder that holds the corpora as --data.",
            )
        read_corpus(cell.data)
        opened.add(cell.data)
