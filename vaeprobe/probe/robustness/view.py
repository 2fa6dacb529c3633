from collections.abc import Iterator

from vaeprobe.probe.robustness import NOISE_SHARES, PROBE
from vaeprobe.reporting.blocks import Block, Chart, Curve, Paragraph, Table
from vaeprobe.reporting.tables import about, line, method_notes, metric_tables, number
from vaeprobe.results import Results, Run

_TICKS = [f"{share:g}" for share in NOISE_SHARES]
_LINES = [
    line(PROBE, "half_noise"),
    line(PROBE, "half_gain_noise"),
    line(PROBE, "exact", ".1%"),
    line(PROBE, "round_trip"),
]
_FURTHER_LINES = [
    line(PROBE, "clean_accuracy", ".1%"),
    line(PROBE, "clean_loss"),
    line(PROBE, "round_trip_drawn"),
]
_PREDICTIONS = {
    "parallel": "Accuracy is that of the likeliest token at each place.",
    "teacher-forced": "Accuracy is that of the likeliest token after the true ones.",
    "words": "Accuracy is the share of the source's words that the decoded text has at their places.",
}


def summary(runs: list[Run]) -> Iterator[Block]:
    yield _curves(runs, "accuracy", "Token accuracy by the share of noise in z", ".0%")
    yield from metric_tables(runs, _LINES)
    for run in runs:
        if reason := run.skipped.get("robustness.half_noise"):
            yield about(run, runs, f"No share of noise halves the accuracy: {reason}.")


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    yield from summary(runs)
    yield from metric_tables(runs, _FURTHER_LINES)
    yield _chart(runs, "accuracy", "Token accuracy under noise", "share of tokens")
    if scored := [run for run in runs if "robustness.loss" in run.series]:
        yield _curves(scored, "loss", "Nats a token by the share of noise in z", ".1f")
        yield _chart(scored, "loss", "Loss under noise", "nats a token")
    for run in runs:
        rows = [
            [f"{x.shortest} to {x.longest}", number(x.accuracy, ".1%"), number(x.exact, ".1%"), f"{x.rows:,}"]
            for x in PROBE.details_of(run).by_length
        ]
        title = "By length, without noise" + f": {run.checkpoint.name}" * (len(runs) > 1)
        yield Table(["words", "token accuracy", "exact", "rows"], rows, title=title)
    yield Paragraph(
        "Each dimension of z is standardised, and the given share of its variance is replaced by Gaussian noise. "
        "The round trip is the cosine between z and the code of the text that it decodes to.",
        "note",
    )
    yield from method_notes(runs, lambda run: _PREDICTIONS[PROBE.details_of(run).prediction])
    yield from method_notes(runs, lambda run: PROBE.details_of(run).decoded)


def _curves(runs: list[Run], name: str, title: str, form: str) -> Table:
    rows = [
        [
            run.checkpoint.name if len(runs) > 1 else name,
            *(number(x, form) for x in run.series[f"robustness.{name}"]),
        ]
        for run in runs
    ]
    return Table(["noise", *_TICKS], rows, title=title)


def _chart(runs: list[Run], name: str, title: str, unit: str) -> Chart:
    curves = [
        Curve(
            run.checkpoint.name + ", with 95% interval" * (f"robustness.{name}_low" in run.series),
            *(run.series.get(f"robustness.{name}{end}", ()) for end in ("", "_low", "_high")),
        )
        for run in runs
    ]
    return Chart(f"noise-{name}", title, "share of noise in z", unit, _TICKS, curves, in_terminal=False)
