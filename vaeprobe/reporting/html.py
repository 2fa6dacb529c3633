"""One self-contained page: no script, and nothing that is fetched."""

import base64
from collections.abc import Iterable
from functools import cache
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from vaeprobe.reporting import blocks, figures


def page(parts: Iterable[blocks.Block], title: str) -> str:
    parts = list(parts)
    headings = [part for part in parts if isinstance(part, blocks.Heading)]
    anchors = {id(part): f"section-{at}" for at, part in enumerate(headings, 1)}
    contents = [(anchors[id(part)], part.text) for part in headings]
    return _template("page.html").render(
        groups=_grouped(parts), title=title, contents=contents, anchors=anchors
    )


def fragment(parts: Iterable[blocks.Block]) -> str:
    """For a notebook. Its styles reach nothing outside it."""
    return _template("report.html").render(groups=_grouped(parts), anchors={})


def _grouped(parts: Iterable[blocks.Block]) -> list[tuple[str, list[blocks.Block]]]:
    """Neighbours of one kind, so that figures share a row and bullets a list."""

    def kind(part: blocks.Block) -> str:
        if isinstance(part, blocks.Drawing):
            return "Figure"
        return "Bullet" if isinstance(part, blocks.Paragraph) and part.bullet else type(part).__name__

    return [(name, list(group)) for name, group in groupby(parts, kind)]


def _image(part: blocks.Drawing) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(figures.render(part, ['svg'])[0]).decode()}"


@cache
def _template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("vaeprobe.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: blocks.visible(value) if type(value) in (str, blocks.Term) else value,
    )
    environment.filters |= {"spans": blocks.spans, "image": _image, "identity": id}
    return environment.get_template(name)
