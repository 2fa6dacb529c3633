"""Where a command's report goes."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vaeprobe.commands.options import Option, with_options
from vaeprobe.files import STANDARD_STREAM

if TYPE_CHECKING:
    from vaeprobe.results import Report

OUTPUTS = {"json": Option(Path, "PATH", "Write the report as JSON; `-` is standard output.", "Output")}
with_outputs = with_options(*OUTPUTS, table=OUTPUTS)


@dataclass(frozen=True)
class Outputs:
    files: dict[str, Path]

    @classmethod
    def take(cls, options: dict[str, Any]) -> "Outputs":
        """Remove the output options from a command's `**options`."""
        return cls({name: path for name in OUTPUTS if (path := options.pop(name, None)) is not None})

    @property
    def paths(self) -> list[Path]:
        return list(self.files.values())

    def emit(self, report: "Report") -> None:
        from vaeprobe.reporting import terminal, views

        if "json" in self.files:
            report.save(self.files["json"])
        if all(str(path) != STANDARD_STREAM for path in self.paths):
            terminal.draw(views.blocks(report))
