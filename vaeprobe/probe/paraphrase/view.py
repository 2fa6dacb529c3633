from collections.abc import Collection, Iterator, Sequence

from vaeprobe.probe.paraphrase import PROBE, Example
from vaeprobe.reporting.blocks import Block, Paragraph, Rich, Span, Table
from vaeprobe.reporting.tables import about, line, method_notes, metric_tables, number, with_margin
from vaeprobe.results import Results, Run

OVERVIEW_EXAMPLES = 1
_SCORES = (("bleu1", "bleu2", "bleu3", "bleu4"), ("rouge1", "rouge2", "rougeL"), ("source_bleu4", "ibleu"))
_REWORDING = [
    *(line(PROBE, name, ".1%") for name in ("unchanged", "new_words", "samples_differ")),
    line(PROBE, "samples_bleu4", ".1f"),
]
_BAG = [
    *(line(PROBE, name, ".1%", copy=f"copy_{name}") for name in ("bag_precision", "bag_recall")),
    *(line(PROBE, name, ".1%") for name in ("confident_precision", "confident_recall")),
    *(line(PROBE, name, ".1%") for name in ("bag_recall_new", "bag_use", "bag_written")),
    *(line(PROBE, name, ".1%") for name in ("samples_bag_overlap", "swap_changed")),
    line(PROBE, "swap_bleu4_drop", ".1f"),
    line(PROBE, "swap_loss"),
]


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    if scored := [run for run in runs if "paraphrase.bleu4" in run.metrics]:
        yield from _scores(scored)
        yield from (about(run, runs, _against_copy(run)) for run in scored)
        yield from metric_tables([run for run in runs if "paraphrase.bag_recall" in run.metrics], _BAG)
        yield from _edits(runs)
    shown = None if len(report.probes) == 1 else OVERVIEW_EXAMPLES
    for run in runs:
        examples = PROBE.details_of(run).examples[:shown]
        rows: list[Sequence[Rich]] = []
        for example in examples:
            rows += [*_example(example), ["", ""]]
        yield Table(["", run.checkpoint.name if len(runs) > 1 else "text"], rows[:-1], text_columns=2)
    if any(example.bag is not None for run in runs for example in PROBE.details_of(run).examples):
        yield Paragraph("«Marked» words are in the bag, or after an edit were put there.", "note")
    yield from method_notes(runs, lambda run: PROBE.details_of(run).decoded)


def _scores(runs: list[Run]) -> Iterator[Block]:
    if len(runs) == 1:
        scores = [line(PROBE, name, ".1f", copy=f"copy_{name}") for names in _SCORES for name in names]
        yield from metric_tables(runs, [*scores, *_REWORDING])
        return
    for names in _SCORES:
        owners: dict[tuple[str, ...], list[str]] = {}  # runs on the same rows share one line for the copy
        for run in runs:
            owners.setdefault(_cells(run, "copy_", names), []).append(run.checkpoint.name)
        rows = [[run.checkpoint.name, *_cells(run, "", names)] for run in runs]
        for cells, own in owners.items():
            rows.append(["copy of the source" + (f" ({', '.join(own)})" if len(owners) > 1 else ""), *cells])
        yield Table(["", *(line(PROBE, name).term for name in names)], rows)
    yield from metric_tables(runs, _REWORDING)


def _cells(run: Run, prefix: str, names: Collection[str]) -> tuple[str, ...]:
    return tuple(with_margin(run.metrics.get(f"paraphrase.{prefix}{name}"), ".1f") for name in names)


def _against_copy(run: Run) -> str:
    lead = run.metrics["paraphrase.bleu4_over_copy"]
    if lead.low is None or lead.high is None or lead.low <= 0 <= lead.high:
        return "These rows do not tell the model's BLEU-4 from that of copying the source."
    side = "above" if lead.value > 0 else "below"
    return f"The model's BLEU-4 is {number(abs(lead.value), '.1f')} {side} that of copying the source."


def _edits(runs: list[Run]) -> Iterator[Block]:
    rows = []
    for run in runs:
        for kind in ("add", "remove", "replace"):
            metrics = [run.metrics.get(f"paraphrase.follows_{kind}_{size}") for size in (1, 2, 3)]
            if any(metrics):
                label = f"{run.checkpoint.name}: {kind}" if len(runs) > 1 else kind
                counts = " / ".join(f"{metric.n if metric else 0:,}" for metric in metrics)
                rows.append([label, *(with_margin(metric, ".1%") for metric in metrics), counts])
    if rows:
        title = "How often the output follows an edit of the bag"
        yield Table(["", "1 word", "2 words", "3 words", "rows"], rows, title=title)
        yield Paragraph(
            "Removed words were in the output; added ones come from other sentences' bags. An edit counts if "
            "every word follows, so a decoder that ignores its bag scores 0.",
            "note",
        )


def _example(example: Example) -> Iterator[list[Rich]]:
    """The layout of the appendix's Figures 1 to 3."""
    yield ["input", example.source]
    for at, (word, neighbours) in enumerate(example.neighbours or ()):
        yield ["" if at else "neighbours", [Span(f"{word}: ", "note"), Span(" ".join(neighbours))]]
    if example.bag is not None:
        yield ["bag", " ".join(example.bag) or "(empty)"]
    yield ["output", _marked(example.output, example.bag or ())]
    if edit := example.edit:
        yield ["edited bag", _marked(list(edit.bag), edit.entering)]
        yield ["new output", _marked(edit.output, edit.entering)]
        missed = [f"lacks {word}" for word in edit.entering if word not in edit.output]
        missed += [f"still has {word}" for word in edit.leaving if word in edit.output]
        yield [
            "followed",
            [Span(f"no: it {', '.join(missed)}", "warning") if missed else Span("yes", "good")],
        ]
    for at, reference in enumerate(example.references):
        yield ["" if at else "reference", reference]


def _marked(words: Sequence[str], marked: Collection[str]) -> Rich:
    parts = [Span(f"«{word}»", "mark") if word in marked else Span(word) for word in words]
    return [span for part in parts for span in (Span(" "), part)][1:] or [Span("(empty)", "note")]
