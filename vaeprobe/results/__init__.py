"""Report types, metric names and statistics. Nothing here needs torch."""

from vaeprobe.results.report import (
    FORMAT_VERSION,
    VERDICTS,
    Checkpoint,
    Data,
    Findings,
    Metric,
    PerDocument,
    Report,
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
    "Report",
    "Run",
]
