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


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    yield from summary(runs)
    yield from metric_tables(runs, [line(PROBE, "swap_loss"), line(PROBE, "slots", ".1f")])
    yield from heat_maps(runs)
    yield Paragraph(
        "One slot at a time is replaced by another text's. An own share of 1 means that each token depends on one "
        "slot alone. Even: if every slot mattered alike everywhere. Positions count tokens, from 0.",
        "note",
    )


def heat_maps(runs: list[Run]) -> Iterator[HeatMap]:
    for run in (run for run in runs if "locality.own_share" in run.metrics):
        shares = PROBE.details_of(run).shares
        title = "Each slot's share of the loss that swaps add at a token" + f": {run.checkpoint.name}" * (
            len(runs) > 1
        )
        slots = [str(slot) for slot in range(len(shares))]
        yield HeatMap("slots", title, "slot", "token", slots, list(zip(*shares, strict=True)))
