from collections.abc import Iterator
from dataclasses import replace

from vaeprobe.probe.content import PROBE
from vaeprobe.reporting.blocks import Block, Chart, Curve, HeatMap, Paragraph, Table, Term
from vaeprobe.reporting.tables import about, line, method_notes, metric_tables, number, with_margin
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
_FORMS = {
    "lower_bound": ".2f",
    "control": ".2f",
    "share": ".0%",
    "accuracy": ".1%",
    "control_accuracy": ".1%",
}
_COLUMNS = ("", "dimensions", "nats, at least", "control", "of all", "accuracy", "control")
_SUMMARY = [
    line(PROBE, "label_left", ".3f", control="label_left_control", most="label_left_ceiling"),
    line(PROBE, "label_left_accuracy", ".1%", control="label_left_control_accuracy"),
    line(PROBE, "label_left_opening_accuracy", ".1%"),
    *(line(PROBE, name) for name in (*PROBE.retired, "upper_bound")),
]


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    alone = len(report.probes) == 1
    if len(runs) == 1:
        yield _targets(runs[0])
        yield from metric_tables(runs, _SUMMARY)
    else:
        for measure in ("lower_bound", "accuracy"):
            names = [f"{name}_{measure}" for name in _TARGETS if name != "last_word"]
            yield from metric_tables(runs, [line(PROBE, name, _FORMS[measure]) for name in names])
        yield from metric_tables(runs, [replace(each, beside={}) for each in _SUMMARY])
    curves = [Curve(run.checkpoint.name, run.series["content.word_lower_bound"]) for run in runs]
    if ticks := [str(at + 1) for at in range(max(len(curve.values) for curve in curves))]:
        title = "What z tells about each word"
        yield Chart(
            "content-words", title, "word position", "nats, at least", ticks, curves, alone and len(runs) > 1
        )
    if alone and len(runs) == 1:
        yield from _positions(runs[0])
        yield from _dimension_map(runs[0])
    yield from (about(run, runs, said) for run in runs if (said := _meaning(run)))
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
            Term(label, f"content.{name}_lower_bound"),
            _carriers(run, name),
            with_margin(run.metrics[f"content.{name}_lower_bound"]),
        ]
        + [number(run.value(f"content.{name}_{measure}"), form) for measure, form in list(_FORMS.items())[1:]]
        for name, label in _TARGETS.items()
        if f"content.{name}_lower_bound" in run.metrics
    ]
    return Table(_COLUMNS, rows, 2)


def _positions(run: Run) -> Iterator[Block]:
    columns = [[number(x, form) for x in run.series[f"content.word_{name}"]] for name, form in _FORMS.items()]
    words = enumerate(zip(*columns, strict=True), 1)
    if rows := [[f"Word {at}", _carriers(run, f"word_{at}"), *cells] for at, cells in words if at > 1]:
        yield Table(_COLUMNS, rows, 2)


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
            "content-dimensions",
            title,
            "target",
            "dimensions from 0",
            [*columns],
            [*zip(*scaled, strict=True)],
            "share of the best dimension's nats",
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
