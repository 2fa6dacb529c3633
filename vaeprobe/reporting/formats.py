"""Blocks in each file format. The libraries behind a format are imported when it is asked for."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from vaeprobe.reporting import latex, markdown
from vaeprobe.reporting.blocks import Block, Drawing
from vaeprobe.utils.errors import InputError, suggest
from vaeprobe.utils.files import atomic_write

FIGURE_FORMATS = ("png", "svg", "pdf")
BY_SUFFIX = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".tex": "latex",
    ".csv": "csv",
    ".xml": "junit",
}


def blocks_as_text(blocks: Sequence[Block], title: str, name: str) -> str:
    if name == "html":
        from vaeprobe.reporting import html

        return html.page(blocks, title)
    return (latex.document if name == "latex" else markdown.document)(blocks, title)


def picture_format(path: Path) -> str:
    if (name := path.suffix.lower().removeprefix(".")) not in FIGURE_FORMATS:
        raise InputError(f"A picture cannot be drawn as {path}.", "End the name in .png, .svg or .pdf.")
    return name


def figure_formats(names: Sequence[str] | str) -> list[str]:
    """Checked names, from a list or from text with commas."""
    items = names.split(",") if isinstance(names, str) else names
    formats = list(dict.fromkeys(item.strip().lower().removeprefix(".") for item in items))
    if unknown := [name for name in formats if name not in FIGURE_FORMATS]:
        raise InputError(f"Figures cannot be written as {unknown[0]!r}.", suggest(unknown[0], FIGURE_FORMATS))
    return formats


def save_charts(
    blocks: Sequence[Block], folder: Path, formats: Sequence[str] | str = FIGURE_FORMATS
) -> list[Path]:
    from vaeprobe.reporting import figures

    formats, written, taken = figure_formats(formats), [], Counter[str]()
    for block in (block for block in blocks if isinstance(block, Drawing)):
        name = re.sub(r"[^\w-]+", "-", block.name)
        taken[name] += 1
        stem = name if taken[name] == 1 else f"{name}-{taken[name]}"
        for suffix, content in zip(formats, figures.render(block, formats), strict=True):
            written.append(folder / f"{stem}.{suffix}")
            with atomic_write(written[-1]) as file:
                file.write(content)
    return written
