from collections.abc import Iterator

from vaeprobe.probe.samples import PROBE, Output
from vaeprobe.protocols.units import UNITS, Unit
from vaeprobe.reporting.blocks import Block, Paragraph, Rich, Span, Table
from vaeprobe.reporting.tables import line, metric_tables
from vaeprobe.results import Results, Run

OVERVIEW_EXAMPLES = 3
_LINES = [
    line(PROBE, name, form, sources=f"{name}_sources")
    for name, form in (("distinct", ".0%"), ("self_bleu", ".1f"))
]


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    shown = None if len(report.probes) == 1 else OVERVIEW_EXAMPLES
    by_source: dict[tuple[int, str, str | None], list[list[Rich]]] = {}
    for run in runs:
        unit = UNITS[(run.settings or report.settings).get("unit", "word")]
        for index, example in enumerate(PROBE.details_of(run).examples[:shown]):
            rows = by_source.setdefault((index, example.source, example.label), [])
            for method, output in example.outputs.items():
                rows.append(
                    [
                        f"{run.checkpoint.name} {method}" if len(runs) > 1 else method,
                        _highlighted(output, unit),
                    ]
                )
    table: list[list[Rich]] = []
    for (_, source, label), rows in by_source.items():
        table += [["source" if label is None else f"source ({label})", source], *rows, ["", ""]]
    yield Table(["", "text"], table[:-1], text_columns=2)
    yield from metric_tables(runs, _LINES)
    use = "the mean μ" if PROBE.details_of(runs[0]).use == "mu" else "one sample of z"
    yield Paragraph(
        f"Decoded from {use}. «Marked» openings are the source's. Few distinct outputs, or a self-BLEU far above "
        "the sources', mean that many documents decode to the same sentences.",
        "note",
    )


def _highlighted(output: Output, unit: Unit) -> Rich:
    words, copied = unit.spaced(output.text.split()), output.copied_words
    if not copied:
        return [Span(output.text)] if words else [Span("(empty)", "note")]
    return [Span(f"«{''.join(words[:copied]).strip()}»", "mark"), Span("".join(words[copied:]))]
