from collections.abc import Iterator

from vaeprobe.reporting.blocks import Block
from vaeprobe.reporting.tables import about, line, metric_tables
from vaeprobe.results import Results, Run

from . import PROBE


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    yield from metric_tables(runs, [line(PROBE, "norm")])
    for run in runs:
        yield about(run, runs, f"The farthest text: {PROBE.details_of(run).farthest}")
