from collections.abc import Iterator

from vaeprobe.probe.memorization import PROBE
from vaeprobe.reporting.blocks import Block, Chart, Curve, Paragraph, Table
from vaeprobe.reporting.tables import Line, about, method_notes, metric_tables, number
from vaeprobe.results import Results, Run


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    lines = []
    for label, name in (("First word", "first_word"), ("Length", "length"), ("Whole text", "exact")):
        beside = {"label only": f"memorization.{name}_label_only", "other text": f"memorization.{name}_other"}
        if len(runs) == 1 or name != "exact":
            lines.append(Line(label, f"memorization.{name}", ".1%", beside))
    yield from metric_tables(runs, lines)

    curves = [
        Curve(run.checkpoint.name if len(runs) > 1 else "own text", run.series["memorization.word_match"])
        for run in runs
    ]
    if len(runs) == 1 and "memorization.word_match_other" in runs[0].series:
        curves.append(Curve("other text", runs[0].series["memorization.word_match_other"]))
    ticks = [str(at + 1) for at in range(max(len(curve.values) for curve in curves))]
    title = "Same word at each position"
    yield Chart(
        "word-match",
        "Reconstructions that keep the source's word",
        "word position",
        "share of texts",
        ticks,
        curves,
        in_terminal=False,
    )
    yield Table(
        ["word", *ticks],
        [[c.label, *(number(value, ".0%") for value in c.values)] for c in curves],
        title=title,
    )

    yield from (about(run, runs, _meaning(run)) for run in runs)
    yield Paragraph(
        "Label only: always answering the label's commonest first word or length, counted on up to 10,000 rows. "
        "Other text: another document's reconstruction.",
        "note",
    )
    yield from method_notes(runs, lambda run: PROBE.details_of(run).decoded)


def _meaning(run: Run) -> str:
    labelled = "memorization.first_word_label_only" in run.metrics
    suffix, source = ("label_only", "the label alone") if labelled else ("other", "chance")
    first, length = (_compared(run, name, suffix) for name in ("first_word", "length"))
    outputs, sources = (
        number(run.value(f"memorization.{name}_length"), ".1f") for name in ("output", "source")
    )
    return (
        f"Compared with {source}, reconstructions keep the first word {first} and the length {length}. They "
        f"average {outputs} words (sources {sources}), and {number(run.value('memorization.distinct'), '.0%')} "
        "are distinct."
    )


def _compared(run: Run, name: str, suffix: str) -> str:
    metric, floor = run.metrics.get(f"memorization.{name}"), run.metrics.get(f"memorization.{name}_{suffix}")
    if metric is None:
        return "at a rate that was not measured"
    if floor is None or (metric.low or 0) <= (floor.high or 0):
        return "not clearly more often"
    return f"{metric.value / floor.value:.1f} times as often" if floor.value else "more often"
