from collections.abc import Iterator, Sequence

from vaeprobe.probe.saliency import MEASURES, PLACES, PROBE
from vaeprobe.reporting.blocks import Block, Chart, Curve, Paragraph, Rich, Span, Table
from vaeprobe.reporting.tables import about, from_both_edges, line, metric_tables, number
from vaeprobe.results import Results, Run

ALIGNED = 5
STRONG, FAINT = 1.5, 0.5  # of the sentence's mean


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    names = [(f"{name}_{place}", f"even_{place}") for place in PLACES for name in MEASURES]
    lines = [line(PROBE, name, ".1%", even=even) for name, even in names]
    if len(runs) > 1:
        lines = [line(PROBE, name, ".1%") for name in (*dict(names), "even_first_word")]
    yield from metric_tables(runs, lines)
    if not PROBE.details_of(runs[0]).typed:
        yield from _curves(runs)
    yield _examples(runs)
    yield from (about(run, runs, _meaning(run)) for run in runs)
    yield Paragraph(
        "Shift: how far the posterior moves when the word is replaced. Input gradient: of z's norm, by "
        "the word's embedding. Output gradient: of the word's loss, by z. In the texts, each word has its "
        f"share of the total, and «marked» words have over {STRONG} times the mean.",
        "note",
    )


def _curves(runs: list[Run]) -> Iterator[Block]:
    ticks = [*map(str, range(1, ALIGNED + 1)), *(str(-at) for at in range(ALIGNED, 0, -1))]
    rows = []
    for name, label in MEASURES.items():
        curves = [
            Curve(run.checkpoint.name, from_both_edges(run, f"saliency.{name}", ALIGNED))
            for run in runs
            if f"saliency.{name}_from_start" in run.series
        ]
        if curves:
            yield Chart(
                f"saliency-{name}",
                f"{label} by position",
                "word position; -1 is the last",
                f"mean {label.lower()}",
                ticks,
                curves,
                False,
            )
        for curve in curves:
            cells = (number(value, ".2g" if 0 < (value or 0) < 0.01 else ".2f") for value in curve.values)
            rows.append([f"{label}, {curve.label}" if len(runs) > 1 else label, *cells])
    if rows:
        yield Table(["word", *ticks], rows, title="Mean at each position; -1 is the last word")


def _examples(runs: list[Run]) -> Table:
    rows: list[list[Rich]] = []
    for run in runs:
        for example in PROBE.details_of(run).examples:
            for name, label in MEASURES.items():
                if (values := getattr(example, name)) is not None:
                    title = f"{run.checkpoint.name}, {name}" if len(runs) > 1 else label
                    rows.append([title, _highlighted(example.words, values)])
            rows.append(["", ""])
    return Table(["", "text"], rows[:-1], text_columns=2)


def _highlighted(words: Sequence[str], values: Sequence[float]) -> Rich:
    total, spans = sum(values) or 1, []
    for word, value in zip(words, values, strict=True):
        weight = value / total * len(words)
        faint = Span(word, "note" if weight < FAINT else "plain")
        spans.append(Span(f"«{word}»", "mark") if weight > STRONG else faint)
        spans.append(Span(f"({value / total:.0%}) ", "note"))
    return spans


def _meaning(run: Run) -> str:
    unit = PROBE.details_of(run).unit
    word, apart = run.value("saliency.word_distance"), run.value("saliency.document_distance")
    compared = "" if apart is None else f"; two documents are {number(apart, '.3g')} apart"
    return f"One replaced word moves the posterior by {number(word, '.3g')} ({unit}){compared}."
