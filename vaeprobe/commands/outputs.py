"""Where a command's report goes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from vaeprobe.api.catalogue import metric_names
from vaeprobe.api.reports import Report
from vaeprobe.commands.options import Option, with_options
from vaeprobe.reporting import terminal
from vaeprobe.reporting.formats import FIGURE_FORMATS, figure_formats
from vaeprobe.results.reader import damaged, first_fault, is_report
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import STANDARD_STREAM, check_writable, write_text

# In the order of writing: what holds the numbers comes first, so that no fault in drawing loses them.
_FILES = {
    "json": "Write the report as JSON; `-` is standard output.",
    "junit": "Write the gate's decision as JUnit XML.",
    "csv": "Write every number as CSV.",
    "markdown": "Write Markdown, for a pull request.",
    "latex": "Write the tables as LaTeX.",
    "html": "Write one self-contained page, with figures.",
}
OUTPUTS = {
    "details": Option(bool, None, "Show every measurement, not only the first screen.", "Output"),
    "metric": Option(list[str], "NAME,...", "Show only these metrics in tables and figures.", "Output"),
    **{name: Option(Path, "PATH", summary, "Output") for name, summary in _FILES.items()},
    "figures": Option(Path, "FOLDER", "Write each chart into this folder.", "Output"),
    "figure_format": Option(str, "png,svg,pdf", "The formats of --figures (default: all three).", "Output"),
}
with_outputs = with_options(*(name for name in OUTPUTS if name != "junit"), table=OUTPUTS)
with_gate_outputs = with_options(*OUTPUTS, table=OUTPUTS)


@dataclass(frozen=True)
class Outputs:
    files: dict[str, Path]
    details: bool = False
    metrics: Sequence[str] = ()
    figures: Path | None = None
    figure_formats: Sequence[str] = ()

    @classmethod
    def take(cls, options: dict[str, Any]) -> "Outputs":
        """Remove the output options from a command's `**options`."""
        files = {name: path for name in _FILES if (path := options.pop(name, None)) is not None}
        folder, wanted = options.pop("figures", None), options.pop("figure_format", None)
        details, metrics = options.pop("details", False), metric_names(options.pop("metric", None))
        if folder is None:
            if wanted is not None:
                raise InputError("--figure-format has no figures to apply to.", "Add --figures FOLDER.")
            return cls(files, details, metrics)
        if str(folder) == STANDARD_STREAM:
            raise InputError("Figures cannot go to standard output.", "Give --figures a folder.")
        check_writable(folder / "figure")
        return cls(files, details, metrics, folder, figure_formats(wanted or FIGURE_FORMATS))

    @property
    def paths(self) -> list[Path]:
        return list(self.files.values())

    def emit(self, report: Report) -> None:
        report = report.select(self.metrics)
        for name, path in self.files.items():
            write_text(path, report.as_text(name))
        if all(str(path) != STANDARD_STREAM for path in self.paths):
            terminal.draw(report.full_view() if self.details else report.first_screen())
        if self.figures and not report.save_figures(self.figures, self.figure_formats):
            terminal.print_notes(["This report has no chart, so no figure was written."])


@contextmanager
def blamed_on_saved(sources: Sequence[Any]) -> Iterator[None]:
    """The schema leaves `details` open, so a fault there shows only when a saved report is drawn."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError) as error:
        if not (saved := [name for name in sources if isinstance(name, str) and is_report(name)]):
            raise
        if isinstance(error, ValidationError):
            raise damaged(" or ".join(saved), f"in its details, {first_fault(error)}") from error
        fault = (
            f"it lacks {error}" if isinstance(error, KeyError) else f"its details cannot be drawn ({error})"
        )
        raise damaged(" or ".join(saved), fault) from error
