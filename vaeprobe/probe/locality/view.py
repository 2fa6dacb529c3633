from collections.abc import Iterator

from vaeprobe.probe.locality import PROBE
from vaeprobe.reporting.blocks import Block, HeatMap, Paragraph
from vaeprobe.reporting.tables import about, line, metric_tables
from vaeprobe.results import Results, Run

_LINES = [line(PROBE, "own_share", even="own_share_even"), line(PROBE, "own_tokens", ".1f")]


def summary(runs: list[Run]) -> Iterator[Block]:
    yield from metric_tables(runs, _LINES)
    for run in runs:
        if reason := run.skipped.get("locality.own_share"):
            yield about(run, runs, f"No slot holds any token: {reason}.")
        else:
            yield _heat_map(run, len(runs) > 1)


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    yield from summary(runs)
    yield from metric_tables(runs, [line(PROBE, "swap_loss"), line(PROBE, "slots", ".1f")])
    yield Paragraph(
        "One slot at a time is replaced by another text's. An own share of 1 means that each token depends on one "
        "slot alone. Even: if every slot mattered alike everywhere. Positions count tokens, from 0.",
        "note",
    )


def _heat_map(run: Run, named: bool) -> HeatMap:
    shares = PROBE.details_of(run).shares
    title = "Each slot's share of what swaps cost a token" + f": {run.checkpoint.name}" * named
    slots = [str(slot) for slot in range(len(shares))]
    return HeatMap(
        "slots", title, "slot", "token", slots, list(zip(*shares, strict=True)), "share of the added loss"
    )
