from collections.abc import Iterator

from vaeprobe.probe.position import PROBE
from vaeprobe.reporting.blocks import Block, Chart, Curve, Table
from vaeprobe.reporting.tables import about, from_both_edges, line, method_notes, metric_tables, number
from vaeprobe.results import Results, Run

ALIGNED = 5
_CHARTS = {
    "gain": ("Gain from z", "nats a word"),
    "loss": ("Loss", "nats a word"),
    "relative_improvement": ("Relative improvement", "share of the baseline's loss"),
}
_LINES = [
    *(line(PROBE, name) for name in ("total_gain", "first_word_gain", "end_gain", *PROBE.retired)),
    line(PROBE, "total_loss"),
]


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    alone = len(report.probes) == 1
    for length in dict.fromkeys(PROBE.details_of(run).length for run in runs):
        yield from _one_length([run for run in runs if PROBE.details_of(run).length == length], report, alone)
    yield from metric_tables(runs, _LINES if alone else _LINES[:-1])
    if alone:
        yield from _aligned(runs)
    if alone and len(runs) == 1 and PROBE.details_of(runs[0]).by_length:
        yield from _breakdowns(runs[0])
    yield from (about(run, runs, _meaning(run)) for run in runs)
    yield from method_notes(runs, _baseline_note)


def _one_length(runs: list[Run], report: Results, alone: bool) -> Iterator[Block]:
    details = PROBE.details_of(runs[0])
    ticks = [*map(str, range(1, details.length + 1)), "end"]
    scope = f"{details.rows:,} documents of {details.length} words"
    gainless = any("position.gain" not in run.series for run in runs)
    for name, (title, unit) in _CHARTS.items():
        curves = list(_curves(runs, report, f"position.{name}"))
        if name == "loss" and len(runs) == 1 and not gainless:
            curves.append(Curve("baseline", runs[0].series["position.baseline_loss"]))
        if curves:
            drawn = name == "gain" or (name == "loss" and gainless)
            yield Chart(
                f"position-{name.replace('_', '-')}",
                f"{title}, {scope}",
                "word position",
                unit,
                ticks,
                curves,
                drawn,
            )
    if alone and len(runs) == 1 and not gainless:
        series = [
            runs[0].series[f"position.{name}"]
            for name in ("loss", "baseline_loss", "gain", "relative_improvement")
        ]
        rows = [
            [tick, number(loss), number(baseline), number(gain), number(relative, ".0%")]
            for tick, loss, baseline, gain, relative in zip(ticks, *series, strict=True)
        ]
        yield Table(["word", "loss", "baseline", "gain", "improvement"], rows)


def _curves(runs: list[Run], report: Results, name: str) -> Iterator[Curve]:
    """A curve per run, except that seeds of one model make one curve with their range."""
    left = {run.checkpoint.name: run for run in runs if name in run.series}
    for group in report.groups:
        for variant in group["variants"]:
            seeds, ranges = variant["checkpoints"], variant["series"].get(name)
            if ranges and all(seed in left for seed in seeds):
                label = f"{', '.join(seeds)}: mean, lowest and highest of {len(seeds)} seeds"
                yield Curve(label, ranges["mean"], ranges["min"], ranges["max"])
                left = {key: run for key, run in left.items() if key not in seeds}
    for label, run in left.items():
        low, high = (run.series.get(f"{name}_{end}", ()) for end in ("low", "high"))
        yield Curve(label + ", with 95% interval" * bool(low), run.series[name], low, high)


def _aligned(runs: list[Run]) -> Iterator[Block]:
    """The gain, or for a language model the loss."""
    ticks = [*map(str, range(1, ALIGNED + 1)), *map(str, range(1 - ALIGNED, 0)), "end"]
    for name in ("gain", "loss"):
        rows = []
        for run in (run for run in runs if ("position.gain" in run.series) == (name == "gain")):
            values = from_both_edges(run, f"position.{name}", ALIGNED)
            rows.append([run.checkpoint.name if len(runs) > 1 else name, *map(number, values)])
        if rows:
            title = f"{name.capitalize()} over all lengths, from the start and from the end"
            yield Table(["word", *ticks], rows, title=title)


def _breakdowns(run: Run) -> Iterator[Block]:
    details = PROBE.details_of(run)
    rows = [
        [f"{each.shortest}-{each.longest}", f"{each.rows:,}", number(each.gain), number(each.gain_per_word)]
        for each in details.by_length or []
    ]
    yield Table(["words", "documents", "gain", "per word"], rows, title="Gain by document length")
    rows = []
    for each in details.by_frequency or []:
        ranks = f"{each.first_rank}-{each.last_rank}" if each.last_rank else f"{each.first_rank}+"
        rows.append([ranks, f"{each.words:,}", number(each.baseline_loss), number(each.gain_per_word)])
    yield Table(["rank", "words", "baseline", "gain per word"], rows, title="Gain by word frequency")


def _meaning(run: Run) -> str:
    total, first = run.value("position.total_gain"), run.value("position.first_word_gain")
    if total is None:
        return f"Only the loss is shown. {run.skipped['position.total_gain']}"
    return f"The latent saves {number(total)} nats a document, and {number(first)} on the first word."


def _baseline_note(run: Run) -> str | None:
    details = PROBE.details_of(run)
    at_mean = " Losses are at the mean μ." if details.use == "mu" else ""
    return details.baseline and (
        f"Gain is the loss that z saves, in nats, against {details.baseline_name}. "
        f"The end is the last word and the end token.{at_mean}"
    )
