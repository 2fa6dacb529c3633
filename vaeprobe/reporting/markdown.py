"""Blocks as GitHub's Markdown. Charts become tables, since a comment cannot hold a picture."""

import re
from collections.abc import Iterable

from vaeprobe.reporting import blocks
from vaeprobe.reporting.tables import number

# An underscore inside a word is no markup, and metric names stay searchable without a backslash.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=[a-z0-9_+-]+:)")
_OPENING = re.compile(r"^(\d*)((?<=\d)[.)]|(?<!\d)[-+=])")
_ICONS = {"good": "✅ ", "bad": "❌ ", "warning": "⚠️ "}


def document(parts: Iterable[blocks.Block], title: str) -> str:
    text, was_bullet = f"## {escape(title)}", False
    for part in parts:
        if piece := _render(part):
            bullet = isinstance(part, blocks.Paragraph) and part.bullet
            text += ("\n" if bullet and was_bullet else "\n\n") + piece
            was_bullet = bullet
    return text + "\n"


def escape(text: blocks.Rich) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", blocks.one_line(text).strip())
    return re.sub(r"@(?=\w)", "@<!---->", escaped)  # a name in a sample must notify nobody


def _line(text: blocks.Rich) -> str:
    return _OPENING.sub(r"\1\\\2", escape(text))


def _render(part: blocks.Block) -> str:
    match part:
        case blocks.Heading():
            return f"### {escape(part.text)}"
        case blocks.Paragraph(tone="warning"):
            return f"> **Warning:** {escape(part.text)}"
        case blocks.Paragraph():
            return "- " * part.bullet + _line(part.text)
        case blocks.Banner():
            heading = f"### {_ICONS.get(part.tone, '')}{escape(part.title)}\n"
            return "\n".join([heading, *(f"- {_line(line)}" for line in part.lines)])
        case blocks.Table():
            return _table(part)
        case blocks.Chart(in_terminal=True):
            rows = [[curve.label, *map(number, curve.values)] for curve in part.curves]
            return _table(
                blocks.Table([part.x_label, *part.ticks], rows, title=f"{part.title} ({part.y_label})")
            )
    return ""


def _table(table: blocks.Table) -> str:
    rule = [":--" if at < table.text_columns else "--:" for at in range(len(table.columns))]
    rows = [map(escape, table.columns), rule, *(map(escape, row) for row in table.rows)]
    title = f"#### {escape(table.title)}\n\n" if table.title else ""
    note = f"\n\n{_line(table.note)}" if table.note else ""
    return title + "\n".join(f"| {' | '.join(row)} |" for row in rows) + note
