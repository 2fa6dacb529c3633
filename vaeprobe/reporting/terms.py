"""Metrics under their readable names, with what their probes declare that they mean."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from vaeprobe.reporting.blocks import Block, ByModel, Heading, OverTime, Table, Term, spans
from vaeprobe.results.catalogue import Catalogue


def with_labels(blocks: Sequence[Block], probes: Catalogue) -> list[Block]:
    def shown(text: Any) -> Any:
        if not (isinstance(text, Term) and (meaning := probes.find(text.name))):
            return text
        label = meaning.label if text.replace(" ", ".") == text.name else str(text)
        named = f"{meaning.label}. " * (label != meaning.label or not meaning.note)
        return Term(label, text.name, (named + meaning.explanation).strip())

    def axis(name: str) -> str:
        return meaning.axis if (meaning := probes.find(name)) else name

    def labelled(block: Block) -> Block:
        if isinstance(block, Table):
            columns, *rows = ([shown(cell) for cell in row] for row in (block.columns, *block.rows))
            return replace(block, columns=columns, rows=rows)
        if isinstance(block, OverTime | ByModel):
            panels = [replace(x, curve=replace(x.curve, label=axis(x.curve.label))) for x in block.panels]
            return replace(block, panels=panels)
        return block

    return [labelled(block) for block in blocks]


def glossary(blocks: Sequence[Block]) -> Iterator[Block]:
    """Of the terms in tables that went through `with_labels`."""
    rows = (row for block in blocks if isinstance(block, Table) for row in (block.columns, *block.rows))
    texts = (span.text for row in rows for cell in row for span in spans(cell))
    terms = {(x.explanation, x.name): str(x) for x in texts if isinstance(x, Term) and x.explanation}
    if terms:
        yield Heading("Glossary")
        entries = [[text, explanation, name] for (explanation, name), text in terms.items()]
        yield Table(["term", "meaning", "name in JSON and in rules"], entries, text_columns=3)
