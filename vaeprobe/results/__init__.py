"""Report types, what probes declare, and statistics. Nothing here needs torch."""

from vaeprobe.results.report import VERDICTS, Checkpoint, Data, Findings, Metric, Results, Run

__all__ = ["VERDICTS", "Checkpoint", "Data", "Findings", "Metric", "Results", "Run"]
