from collections.abc import Iterator
from itertools import zip_longest

from vaeprobe.probe.position import PROBE
from vaeprobe.reporting.blocks import Block, Chart, Curve, Table
from vaeprobe.reporting.tables import Line, about, method_notes, metric_tables, number
from vaeprobe.results import Results, Run, thresholds as limits

ALIGNED = 5
_CHARTS = {
    "gain": ("Gain from z", "nats"),
    "loss": ("Loss", "nats"),
    "relative_improvement": ("Relative improvement", "share of the baseline's loss"),
}
_LINES = [
    Line("Total gain", "position.total_gain"),
    Line("First word gain", "position.first_word_gain"),
    Line("End gain", "position.end_gain"),
    Line("Edge excess", "position.edge_excess"),
    Line("Share on words 1-3", "position.budget_opening", ".0%"),
    Line("Share on the end", "position.budget_length", ".0%"),
    Line("Share on the rest", "position.budget_rest", ".0%"),
    Line("Total loss", "position.total_loss"),
]


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    alone = len(report.probes) == 1
    for length in dict.fromkeys(PROBE.details_of(run).length for run in runs):
        yield from _one_length([run for run in runs if PROBE.details_of(run).length == length], report, alone)
    yield from metric_tables(runs, _LINES if alone else _LINES[:4])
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
                f"position-{name.replace('_', '-')}", f"{title}, {scope}", "word", unit, ticks, curves, drawn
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
        yield Curve(label, run.series[name])


def _aligned(runs: list[Run]) -> Iterator[Block]:
    for name in ("gain", "loss"):
        rows = []
        for run in runs:
            if f"position.{name}_from_start" in run.series and (
                name == "gain" or "position.gain" not in run.series
            ):
                start, end = (
                    [
                        number(value)
                        for value, _ in zip_longest(
                            run.series[f"position.{name}_from_{edge}"][:ALIGNED], range(ALIGNED)
                        )
                    ]
                    for edge in ("start", "end")
                )
                rows.append([run.checkpoint.name if len(runs) > 1 else name, *start, *reversed(end)])
        if rows:
            ticks = [*map(str, range(1, ALIGNED + 1)), *map(str, range(1 - ALIGNED, 0)), "end"]
            yield Table(
                ["word", *ticks],
                rows,
                title=f"{name.capitalize()} over all lengths, from the start and from the end",
            )


def _breakdowns(run: Run) -> Iterator[Block]:
    details = PROBE.details_of(run)
    yield Table(
        ["words", "documents", "gain", "per word"],
        [
            [
                f"{row.shortest}-{row.longest}",
                f"{row.rows:,}",
                number(row.gain),
                number(row.gain_per_word),
            ]
            for row in details.by_length or []
        ],
        title="Gain by document length",
    )
    yield Table(
        ["rank", "words", "baseline", "gain per word"],
        [
            [
                f"{row.first_rank}-{row.last_rank}" if row.last_rank else f"{row.first_rank}+",
                f"{row.words:,}",
                number(row.baseline_loss),
                number(row.gain_per_word),
            ]
            for row in details.by_frequency or []
        ],
        title="Gain by word frequency",
    )


def _meaning(run: Run) -> str:
    total, edge = run.value("position.total_gain"), run.value("position.edge_excess")
    if total is None:
        return f"Only the loss is shown. {run.skipped['position.total_gain']}"
    if edge is None:
        return f"The latent saves {number(total)} nats a document, and {run.why_missing('position.edge_excess')}."
    if edge > limits.LOCAL_EXCESS:
        spread = "piles up on the first word and the end"
    else:
        spread = "does not favour the edges" if edge < limits.GLOBAL_EXCESS else "leans somewhat to the edges"
    return f"The gain {spread} (edge excess {number(edge)}: 0 is even, 1 is edges only)."


def _baseline_note(run: Run) -> str | None:
    details = PROBE.details_of(run)
    at_mean = " Losses are at the mean μ." if details.use == "mu" else ""
    return details.baseline and (
        f"Gain is the loss that z saves, in nats, against {details.baseline_name}. "
        f"The end is the last word and the end token.{at_mean}"
    )
