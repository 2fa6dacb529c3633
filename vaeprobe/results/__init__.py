"""Report types, what probes declare, and statistics. Nothing here needs torch."""

from vaeprobe.results.report import (
    FORMAT_VERSION,
    VERDICTS,
    Checkpoint,
    Data,
    Findings,
    Metric,
    PerDocument,
    Results,
    Run,
)

__all__ = [
    "FORMAT_VERSION",
    "VERDICTS",
    "Checkpoint",
    "Data",
    "Findings",
    "Metric",
    "PerDocument",
    "Results",
    "Run",
]
