"""A report in each file format. The libraries behind a format are imported when it is asked for."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from vaeprobe.reporting import junit, latex, layout, markdown, spreadsheet
from vaeprobe.reporting.blocks import Block, Chart, HeatMap
from vaeprobe.results import Report
from vaeprobe.results.decision import GateReport
from vaeprobe.results.storage import to_json
from vaeprobe.utils.errors import InputError, suggest
from vaeprobe.utils.files import atomic_write, write_text

FIGURE_FORMATS = ("png", "svg", "pdf")
_BY_SUFFIX = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".tex": "latex",
    ".csv": "csv",
    ".xml": "junit",
}


def as_text(report: Report, name: str) -> str:
    if name == "html":
        from vaeprobe.reporting import html

        return html.page([*layout.full(report), *layout.provenance(report)], layout.title(report))
    if name == "markdown":
        return markdown.document(layout.brief(report), layout.title(report))
    if name == "latex":
        return latex.document(layout.full(report), layout.title(report))
    if name == "csv":
        return spreadsheet.document(report)
    if name == "junit":
        if not isinstance(report, GateReport):
            raise InputError(
                "JUnit XML holds a gate's decision, and this report has none.", "Use `probe gate`."
            )
        return junit.document(report)
    return to_json(report)


def blocks_as_text(blocks: Sequence[Block], title: str, name: str) -> str:
    if name == "html":
        from vaeprobe.reporting import html

        return html.page(blocks, title)
    return (latex.document if name == "latex" else markdown.document)(blocks, title)


def save_blocks(blocks: Sequence[Block], title: str, path: Path) -> None:
    write_text(path, blocks_as_text(blocks, title, _BY_SUFFIX.get(path.suffix.lower(), "markdown")))


def save(report: Report, path: Path) -> None:
    if path.suffix.lower().removeprefix(".") in FIGURE_FORMATS:
        raise InputError(
            f"A report has several figures, so it cannot be {path}.", "Use `save_figures(folder)`."
        )
    write_text(path, as_text(report, _BY_SUFFIX.get(path.suffix.lower(), "json")))


def notebook(report: Report) -> str:
    from vaeprobe.reporting import html

    return html.fragment(layout.full(report))


def figure_formats(names: Sequence[str] | str) -> list[str]:
    """Checked names, from a list or from text with commas."""
    items = names.split(",") if isinstance(names, str) else names
    formats = list(dict.fromkeys(item.strip().lower().removeprefix(".") for item in items))
    if unknown := [name for name in formats if name not in FIGURE_FORMATS]:
        raise InputError(f"Figures cannot be written as {unknown[0]!r}.", suggest(unknown[0], FIGURE_FORMATS))
    return formats


def save_figures(report: Report, folder: Path, formats: Sequence[str] | str = FIGURE_FORMATS) -> list[Path]:
    return save_charts(layout.full(report), folder, formats)


def save_charts(
    blocks: Sequence[Block], folder: Path, formats: Sequence[str] | str = FIGURE_FORMATS
) -> list[Path]:
    from vaeprobe.reporting import figures

    formats, written, taken = figure_formats(formats), [], Counter[str]()
    for block in (block for block in blocks if isinstance(block, Chart | HeatMap)):
        name = re.sub(r"[^\w-]+", "-", block.name)
        taken[name] += 1
        stem = name if taken[name] == 1 else f"{name}-{taken[name]}"
        for suffix, content in zip(formats, figures.render(block, formats), strict=True):
            written.append(folder / f"{stem}.{suffix}")
            with atomic_write(written[-1]) as file:
                file.write(content)
    return written
