"""The metrics that the user chose, of any probes, as one table and one figure."""

from collections.abc import Iterator, Sequence

from vaeprobe.reporting.blocks import Block, ByModel, Panel, Paragraph, Rich, Table, Term
from vaeprobe.reporting.tables import ENDS, curve_of, form_for, with_ends
from vaeprobe.results import Run

COLUMNS_PER_TABLE = 3


def view(runs: Sequence[Run], chosen: Sequence[str]) -> Iterator[Block]:
    yield from not_measured(runs, chosen)
    names = [name for name in chosen if any(name in run.metrics for run in runs)]
    for terms in in_columns(names):
        rows = [[run.checkpoint.name, *own] for run, own in zip(runs, cells(runs, terms), strict=True)]
        yield Table(["", *terms], rows, title="Metrics by checkpoint", note=ENDS)
    yield from by_checkpoint(runs, names)


def not_measured(runs: Sequence[Run], chosen: Sequence[str]) -> Iterator[Block]:
    for name in (name for name in chosen if not any(name in run.metrics for run in runs)):
        why = next(filter(None, (run.why_missing(name) for run in runs)), "the report does not hold it")
        yield Paragraph(f"{name} cannot be shown: {why.rstrip('.')}.", "warning")


def in_columns(names: Sequence[str]) -> Iterator[list[Term]]:
    """As many as fit one table. The space lets a terminal wrap a key."""
    for start in range(0, len(names), COLUMNS_PER_TABLE):
        yield [Term(name.replace(".", " ", 1), name) for name in names[start : start + COLUMNS_PER_TABLE]]


def cells(runs: Sequence[Run], terms: Sequence[Term], most_digits: int = 3) -> list[list[Rich]]:
    """For each run, its values with their intervals."""
    forms = {x.name: min(form_for([run.value(x.name) for run in runs]), f".{most_digits}f") for x in terms}
    return [[with_ends(run.metrics.get(name), form) for name, form in forms.items()] for run in runs]


def panels(runs: Sequence[Run], names: Sequence[str]) -> list[Panel]:
    return [Panel(curve_of(name, [run.metrics.get(name) for run in runs])) for name in names]


def by_checkpoint(runs: Sequence[Run], names: Sequence[str]) -> Iterator[Block]:
    if names and len(runs) > 1:
        models = [run.checkpoint.name for run in runs]
        yield ByModel("metrics", "Metrics by checkpoint, with 95% intervals", models, panels(runs, names))
