"""Reports as users get them: results that can save and draw themselves."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from vaeprobe.api.catalogue import installed, metric_names, module_of
from vaeprobe.probe import Probe
from vaeprobe.probe.verdict import view as verdict
from vaeprobe.reporting import chosen, comparison, decision, formats, junit, overview, spreadsheet
from vaeprobe.reporting.blocks import Block, Chart, Heading
from vaeprobe.reporting.formats import save_charts
from vaeprobe.reporting.tables import line, metric_tables
from vaeprobe.reporting.terms import glossary, with_labels
from vaeprobe.results import Results, reader
from vaeprobe.results.catalogue import probe_of
from vaeprobe.results.comparison import ComparedResults
from vaeprobe.results.decision import GateResults
from vaeprobe.results.storage import to_json
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import write_text

if TYPE_CHECKING:
    import pandas


@dataclass(repr=False)
class Report(Results):
    _kind: ClassVar[str] = "report"
    _chosen = tuple[str, ...]()  # no field, so it is not saved

    @checked
    def select(self, metrics: Sequence[str] | str) -> Self:
        """A copy whose tables and figures show only these metrics, in this order. JSON and CSV keep all."""
        narrowed = copy(self)
        narrowed._chosen = metric_names(metrics)
        return narrowed

    @checked
    def save(self, path: str | Path) -> None:
        """Write .html, .md, .tex, .csv or a gate's .xml; any other name gets JSON. `-` is standard output."""
        suffix = Path(path).suffix.lower()
        if suffix.removeprefix(".") in formats.FIGURE_FORMATS:
            raise InputError(
                f"A report has several figures, so it cannot be {path}.", "Use `save_figures(folder)`."
            )
        write_text(Path(path), self.as_text(formats.BY_SUFFIX.get(suffix, "json")))

    @checked
    def save_figures(
        self, folder: str | Path, formats: Sequence[str] | str = ("png", "svg", "pdf")
    ) -> list[Path]:
        """Write every chart in each format, and return the files."""
        return save_charts(with_labels(self.full_view(), installed()), Path(folder), formats)

    def to_frame(self) -> "pandas.DataFrame":
        """One row for each number, as in the CSV. It needs the extra `pandas`."""
        return spreadsheet.frame(self, installed())

    def as_text(self, name: str) -> str:
        """In the format json, csv, markdown, latex or html; a gate also has junit."""
        match name:
            case "json":
                return to_json(self)
            case "csv":
                return spreadsheet.document(self)
            case "markdown" | "latex":
                blocks = self.brief_view() if name == "markdown" else self.full_view()
                return formats.blocks_as_text(with_labels(blocks, installed()), self._title, name)
            case "html":
                blocks = with_labels(self.full_view(), installed())
                blocks += [*glossary(blocks), *overview.provenance(self)]
                return formats.blocks_as_text(blocks, self._title, name)
            case "junit":
                raise InputError(
                    "JUnit XML holds a gate's decision, and this report has none.", "Use `probe gate`."
                )
        raise InputError(
            f"A report cannot be written as {name!r}.", "Give json, csv, markdown, latex or html."
        )

    def first_screen(self) -> list[Block]:
        """What a terminal shows unless the details are asked for."""
        summarised = verdict.has_summary(self) and not self._chosen
        return list(verdict.first_screen(self)) if summarised else self.brief_view()

    def brief_view(self) -> list[Block]:
        """For a pull request."""
        return _measurements(self, self._chosen)

    def full_view(self) -> list[Block]:
        return self.brief_view()

    @property
    def _title(self) -> str:
        names = [run.checkpoint.name for run in self.runs if run.checkpoint.family or run.checkpoint.path]
        listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
        return f"probe {self._kind}" + (f": {listed}" if listed else "")

    def _repr_html_(self) -> str:
        from vaeprobe.reporting import html

        return html.fragment(with_labels(self.full_view(), installed()))

    def __repr__(self) -> str:
        return (
            f"<Report of {', '.join(self.probes)} on {', '.join(run.checkpoint.name for run in self.runs)}>"
        )


@dataclass(repr=False)
class GateReport(Report, GateResults):
    """The measurements, and the outcome of each rule. It is true when the gate passed."""

    _kind = "gate"

    def as_text(self, name: str) -> str:
        return junit.document(self) if name == "junit" else super().as_text(name)

    def first_screen(self) -> list[Block]:
        return self.brief_view()

    def brief_view(self) -> list[Block]:
        return list(decision.view(self))

    def full_view(self) -> list[Block]:
        measured = _measurements(replace(self, warnings=[], notes=[]), self._chosen)
        return [*decision.view(self, with_remarks_of_runs=False), Heading("Measurements"), *measured]

    def __repr__(self) -> str:
        return f"<{'. '.join([self.summary, *(outcome.message.rstrip('.') for outcome in self.failures)])}>"


@dataclass(repr=False)
class Comparison(Report, ComparedResults):
    """Several runs, and the paired changes from the first."""

    _kind = "comparison"

    def first_screen(self) -> list[Block]:
        return self.brief_view()

    def brief_view(self) -> list[Block]:
        return self._view(full=False)

    def _view(self, full: bool) -> list[Block]:
        lead = () if self._chosen or (self.steps and not full) else verdict.as_codes(self.runs)
        return list(comparison.view(self, installed(), self._chosen, verdict.followed(self.runs), lead, full))

    def full_view(self) -> list[Block]:
        blocks = self._view(full=True)
        for probe in installed():
            if probe.curves and probe.name in self.probes and not (self.steps or self._chosen):
                section = _section(self, probe)
                if charts := [block for block in section if isinstance(block, Chart)]:
                    blocks += [section[0], *charts]
        return blocks


@checked
def read_report(path: str | Path) -> Report:
    """A report that `--json` or `Report.save` wrote; `-` is standard input. Needs no model."""

    def kind_of(document: dict[str, Any]) -> type[Report]:
        return GateReport if "outcomes" in document else Comparison if "changes" in document else Report

    return reader.read(path, kind_of)


def _measurements(report: Results, metrics: Sequence[str]) -> list[Block]:
    if metrics:
        return [*overview.opening(report), *chosen.view(report.runs, metrics), *overview.notes(report)]
    sections = {name: _section(report, installed()[name]) for name in report.probes if name in installed()}
    return list(overview.view(report, {name: blocks for name, blocks in sections.items() if blocks}))


def _section(report: Results, probe: Probe) -> list[Block]:
    # A report adds some probes only for the runs that need them.
    runs = [
        run
        for run in report.runs
        if probe.name not in run.skipped and probe.name in map(probe_of, (*run.details, *run.metrics))
    ]
    if not runs:
        return []
    heading = Heading(
        probe.title or f"{probe.name.capitalize()}: {probe.question[:1].lower()}{probe.question[1:]}"
    )
    if own := module_of(probe, "view"):
        return [heading, *own.view(runs, report)]
    lines = [line(probe, name, ".3g") for name in probe.metrics]
    return [heading, *metric_tables(runs, lines)]
