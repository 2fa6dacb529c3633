from collections.abc import Iterator

from vaeprobe.probe.pooling import PROBE
from vaeprobe.reporting.blocks import Block, HeatMap, Paragraph
from vaeprobe.reporting.tables import about, line, metric_tables
from vaeprobe.results import Results, Run

_LINES = [line(PROBE, name, ".0f") for name in PROBE.metrics]
OVERVIEW_POSITIONS = 6


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    yield from metric_tables(runs, _LINES)
    for run in runs:
        details = PROBE.details_of(run)
        for edge, peaks in (("start", details.from_start), ("end", details.from_end)):
            shown = None if len(report.probes) == 1 else OVERVIEW_POSITIONS
            shares = [row[:shown] for row in peaks]
            shares.sort(key=lambda row: (row.index(max(row)), -max(row)))
            ticks = [_position(edge, at, short=True) for at in range(len(shares[0]))]
            title = f"Where each component peaks, from the {edge}" + (
                f": {run.checkpoint.name}" if len(runs) > 1 else ""
            )
            yield HeatMap(
                f"pooling-from-{edge}", title, "word position", "components", ticks, shares, "share of texts"
            )
        yield about(run, runs, _meaning(run))
    yield Paragraph("Fixed: the maximum is at one position in over 80% of rows.", "note")


def _position(edge: str, at: int, short: bool = False) -> str:
    if at == 0:
        return edge if short else f"the {edge} token"
    if short:
        return str(at if edge == "start" else -at)
    return f"word {at}" if edge == "start" else "the last word" if at == 1 else f"word {at} from the end"


def _meaning(run: Run) -> str:
    details = PROBE.details_of(run)
    places = [
        f"{count} on {_position(edge, int(at))}"
        for edge, fixed in (("start", details.fixed_from_start), ("end", details.fixed_from_end))
        for at, count in fixed.items()
    ]
    sentences = [
        f"Components tied to a position: {', '.join(places)}."
        if places
        else "No component is tied to a word's position."
    ]
    if run.value("pooling.start_token_components"):
        sentences.append("Those on the start token see no text there, unless the encoder reads backwards.")
    if details.constant_end_token and "0" in details.fixed_from_end:
        sentences.append("The end token's state is the same for every text, so those on it store nothing.")
    return " ".join(sentences)
