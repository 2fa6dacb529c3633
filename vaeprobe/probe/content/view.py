from collections.abc import Iterator

from vaeprobe.probe.content import PROBE
from vaeprobe.reporting.blocks import Block, Chart, Curve, HeatMap, Paragraph, Table
from vaeprobe.reporting.tables import Line, about, method_notes, metric_tables, number, with_margin
from vaeprobe.results import Results, Run

SHOWN_DIMENSIONS = 3
MIN_DIMENSION_NATS = 0.01
_TARGETS = {
    "first_word": "First word",
    "length": "Length",
    "last_word": "Last word",
    "bag": "Bag of words",
    "label": "Label",
}
_SUMMARY = [
    Line(
        "Label left, nats",
        "content.label_left",
        ".3f",
        {"control": "content.label_left_control", "most": "content.label_left_ceiling"},
    ),
    Line(
        "Label from opening and z",
        "content.label_left_accuracy",
        ".1%",
        {
            "control": "content.label_left_control_accuracy",
            "without z": "content.label_left_opening_accuracy",
        },
    ),
    Line("Of first word and length", "content.edge_share", ".0%"),
    Line("Of the other words", "content.inner_share", ".0%"),
    Line("Edge lean", "content.edge_lean"),
    Line("Rate: upper bound, nats", "content.upper_bound"),
]


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    alone = len(report.probes) == 1
    if len(runs) == 1:
        yield _targets(runs[0])
        yield from metric_tables(runs, _SUMMARY)
    else:
        for measure, unit, form in (("lower_bound", "at least", ".2f"), ("accuracy", "accuracy", ".1%")):
            lines = [
                Line(f"{label}, {unit}", f"content.{name}_{measure}", form)
                for name, label in _TARGETS.items()
            ]
            yield from metric_tables(runs, [line for line in lines if "last_word" not in line.name])
        yield from metric_tables(runs, [Line(line.label, line.name, line.format) for line in _SUMMARY])
    curves = [Curve(run.checkpoint.name, run.series["content.word_lower_bound"]) for run in runs]
    if ticks := [str(at + 1) for at in range(max(len(curve.values) for curve in curves))]:
        title = "What z tells about each word"
        yield Chart("content-words", title, "word", "nats, at least", ticks, curves, alone and len(runs) > 1)
    if alone and len(runs) == 1:
        yield from _positions(runs[0])
        yield from _dimension_map(runs[0])
    yield from (about(run, runs, line) for run in runs if (line := _meaning(run)))
    yield from method_notes(runs, _method)
    yield Paragraph(
        "Nats are lower bounds: z may hold more than they find. "
        "Control: the same task with a random row's answer for each text. Bag of words: a random word after "
        "the first. Label left is a difference of two bounds; its control keeps each opening and length, and "
        "takes the other words from another row.",
        "note",
    )


def _method(run: Run) -> str:
    details = PROBE.details_of(run)
    code = "μ" if details.use == "mu" else "one sample of z"
    return f"Classifiers of {code}, trained on {details.training_rows:,} rows."


def _targets(run: Run) -> Table:
    rows = [
        [
            label,
            _carriers(run, name),
            with_margin(run.metrics[f"content.{name}_lower_bound"]),
            *(
                number(run.value(f"content.{name}_{measure}"), form)
                for measure, form in (
                    ("control", ".2f"),
                    ("share", ".0%"),
                    ("accuracy", ".1%"),
                    ("control_accuracy", ".1%"),
                )
            ),
        ]
        for name, label in _TARGETS.items()
        if f"content.{name}_lower_bound" in run.metrics
    ]
    return Table(["", "dimensions", "nats, at least", "control", "of all", "accuracy", "control"], rows, 2)


def _positions(run: Run) -> Iterator[Block]:
    forms = {
        "lower_bound": ".2f",
        "control": ".2f",
        "share": ".0%",
        "accuracy": ".1%",
        "control_accuracy": ".1%",
    }
    columns = [
        [number(value, form) for value in run.series[f"content.word_{name}"]] for name, form in forms.items()
    ]
    rows = [
        [f"Word {at}", _carriers(run, f"word_{at}"), *cells]
        for at, cells in enumerate(zip(*columns, strict=True), 1)
        if at > 1
    ]
    if rows:
        yield Table(["", "dimensions", "nats, at least", "control", "of all", "accuracy", "control"], rows, 2)


def _by_dimension(run: Run, name: str) -> list[float]:
    return [value or 0.0 for value in run.series.get(f"content.{name}_by_dimension", [])]


def _carriers(run: Run, name: str) -> str:
    """The dimensions that tell most on their own, best first."""
    nats = _by_dimension(run, name)
    best = sorted(range(len(nats)), key=lambda dimension: -nats[dimension])[:SHOWN_DIMENSIONS]
    return ", ".join(str(dimension) for dimension in best if nats[dimension] >= MIN_DIMENSION_NATS) or "none"


def _dimension_map(run: Run) -> Iterator[Block]:
    columns = {label: nats for name, label in _TARGETS.items() if (nats := _by_dimension(run, name))}
    scaled = [[value / max(*nats, 10 * MIN_DIMENSION_NATS) for value in nats] for nats in columns.values()]
    if columns:
        title = "What each dimension tells, as a share of the best one"
        yield HeatMap(
            "content-dimensions", title, "", "dimensions from 0", [*columns], [*zip(*scaled, strict=True)]
        )


def _meaning(run: Run) -> str | None:
    left, control = run.metrics.get("content.label_left"), run.value("content.label_left_control")
    if left is None:
        return None
    if (left.low or 0) <= max(control or 0, 0):
        return "Once the first three words and the length are known, z shows nothing more about the label."
    return (
        f"The first three words and the length leave {number(run.value('content.label_left_ceiling'))} "
        f"nats of the label open, and z tells {number(left.value)} of them."
    )
