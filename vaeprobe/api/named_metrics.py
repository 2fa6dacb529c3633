"""Run only what some named metrics need: for the gate and for sweeps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from vaeprobe.api.catalogue import VERDICT, installed
from vaeprobe.api.job import Job
from vaeprobe.api.reports import Report
from vaeprobe.api.runner import run
from vaeprobe.results import Run
from vaeprobe.results.catalogue import probe_of

if TYPE_CHECKING:
    from vaeprobe.study.effort import Purpose


def measure_metrics(
    job: Job, metrics: Sequence[str], verdict: bool, purpose: "Purpose | None" = None
) -> Report:
    """For a job of one checkpoint. What cannot be measured is in the run's `skipped`."""
    installed().require_measurable(metrics)
    probes = [installed()[name] for name in dict.fromkeys(map(probe_of, metrics))]
    settings = job.settings
    for probe in () if verdict else probes:  # a verdict must be that of `probe report`, so its settings stay
        settings = probe.settings_for(metrics, settings, alone=False)
    names = [*(probe.name for probe in probes), *[VERDICT] * verdict]
    report = run(replace(job, settings=settings), names, strict=False, purpose=purpose)

    measured = report.runs[0]
    for probe in (probe for probe in probes if probe.name not in measured.skipped):
        left = [name for name in metrics if probe_of(name) == probe.name and name not in measured.metrics]
        if (own := probe.settings_for(left, job.settings, alone=True)) not in (job.settings, settings):
            more = run(replace(job, settings=own), [probe.name], strict=False).runs[0]
            if reason := more.skipped.get(probe.name):
                measured.skip(left, reason)
            else:
                _absorb(measured, more)
    return report


def _absorb(result: Run, more: Run) -> None:
    result.merge(more)
    result.details = _united(result.details, more.details)
    result.skipped = {name: why for name, why in result.skipped.items() if name not in result.metrics}
    if result.data and more.data:
        result.data = replace(result.data, sha256=result.data.sha256 | more.data.sha256)


def _united(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: _united(first.get(key), value) for key, value in second.items()}
    if isinstance(first, list) and isinstance(second, list):
        return first + [item for item in second if item not in first]
    return second if first is None else first
