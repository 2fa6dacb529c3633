"""Run only the probes and label regimes that some named metrics need: for the gate and for sweeps."""

from collections.abc import Sequence
from dataclasses import replace

from vaeprobe.api.job import Job
from vaeprobe.api.runner import run
from vaeprobe.results import Report, Run
from vaeprobe.settings import Settings


def measure_metrics(job: Job, metrics: Sequence[str], verdict: bool) -> Report:
    """For a job of one checkpoint. What cannot be measured is in the run's `skipped`."""
    probes = list(dict.fromkeys(name.partition(".")[0] for name in metrics))
    job = replace(job, classifies="agreement" in probes)
    labels = [name for name in metrics if name.startswith("ssl.") and ".f1_" in name]
    if verdict:  # with the settings untouched, so that the verdict is that of `probe report`
        report = run(job, probes, verdict=True, strict=False)
    else:
        settings = _for_labels(job.settings, labels, "mu" if job.settings.use == "mu" else "z")
        report = run(replace(job, settings=settings), probes, strict=False)

    measured = report.runs[0]
    if "ssl" not in measured.skipped and (left := [name for name in labels if name not in measured.metrics]):
        uses = measured.details["ssl"]["uses"]
        if verdict or any(name.split(".")[1] not in uses for name in left if len(uses) == 1):
            more = run(replace(job, settings=_for_labels(job.settings, left, None)), ["ssl"], strict=False)
            if reason := more.runs[0].skipped.get("ssl"):
                measured.skip(left, reason)
            else:
                _add_regimes(measured, more.runs[0])
    return report


def _for_labels(settings: Settings, names: list[str], kept_use: str | None) -> Settings:
    """`kept_use` is what the other probes of the same pass must go on seeing; to them, `both` means z."""
    if not names:
        return settings
    uses = {name.split(".")[1] for name in names}
    use = kept_use if kept_use == "mu" or uses == {kept_use} else "both"
    return replace(
        settings, use=use, per_class=tuple(dict.fromkeys(name.rpartition("_")[2] for name in names))
    )


def _add_regimes(result: Run, more: Run) -> None:
    regimes = {*result.details["ssl"]["regimes"], *more.details["ssl"]["regimes"]}
    result.merge(more)
    result.details["ssl"]["regimes"] = sorted(regimes, key=lambda r: (r == "all", len(r), r))
    result.skipped = {name: why for name, why in result.skipped.items() if name not in result.metrics}
    if result.data and more.data:
        result.data = replace(result.data, sha256=result.data.sha256 | more.data.sha256)
