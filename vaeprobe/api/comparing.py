"""Compare checkpoints and saved reports."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from vaeprobe.api.catalogue import VERDICT, installed, probe_names
from vaeprobe.api.describing import short_names
from vaeprobe.api.job import Job, as_list, plan
from vaeprobe.api.options import Checkpoint, Options
from vaeprobe.api.reports import Comparison, Report, read_report
from vaeprobe.api.runner import run
from vaeprobe.results import Run
from vaeprobe.results.catalogue import probe_of
from vaeprobe.results.comparison import add_changes
from vaeprobe.results.reader import is_report
from vaeprobe.settings.config import Config
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.errors import InputError

Source = Checkpoint | Report


@checked
def compare(
    *sources: Source | Sequence[Source],
    probes: Sequence[str] | str | None = None,
    **settings: Unpack[Options],
) -> Comparison:
    """Paired changes from the first source to each other one.

    A source is a checkpoint, a live adapter, a `Report` or a saved one. Checkpoints go through `probes`:
    by default those of the reports, or without any, all.
    """
    listed = [item for source in sources for item in as_list(source)]
    return compare_job(plan_with_reports("compare", each_epoch(listed), settings), probes)


def plan_with_reports(
    command: str, sources: Any, settings: Mapping[str, Any], config: Config | None = None
) -> Job:
    """A job in which a `Report` may take a checkpoint's place."""
    given = as_list(sources)
    job = plan(command, ["" if isinstance(item, Report) else item for item in given], settings, config=config)
    for at, item in enumerate(given):
        if isinstance(item, Report):
            job.checkpoints[at] = item
    return job


def each_epoch(sources: list[Any]) -> list[Any]:
    """One folder stands for all the checkpoints in it."""
    if len(sources) != 1 or not isinstance(sources[0], str | Path) or not Path(sources[0]).is_dir():
        return sources
    from vaeprobe.adapters import checkpoints_in

    return [str(path) for path in checkpoints_in(Path(sources[0]))] or sources


def compare_job(job: Job, probes: Sequence[str] | str | None = None) -> Comparison:
    named = probe_names(probes)
    saved = {
        at: report
        for at, source in enumerate(job.checkpoints)
        if (report := as_report(source, job)) is not None
    }
    live = [at for at in range(len(job.checkpoints)) if at not in saved]
    if len(live) + sum(len(report.runs) for report in saved.values()) < 2:
        raise InputError("There is only one run, so nothing to compare.", "Type: probe compare EARLIER LATER")

    reports = list(saved.values())
    by_source = {at: report.standalone_runs() for at, report in saved.items()}
    if live:
        wanted = named or list(dict.fromkeys(probe for report in reports for probe in report.probes))
        settings = replace(job.settings, group=())
        verdict = not named and any(each.reasons for report in reports for each in report.runs)
        part = replace(job, checkpoints=[job.checkpoints[at] for at in live], settings=settings)
        part.earlier = reports[0].runs[0] if reports else None
        reports.append(run(part, [*wanted, *[VERDICT] * verdict] if wanted else None))
        by_source |= {at: [each] for at, each in zip(live, reports[-1].standalone_runs(), strict=True)}

    runs, origins = [], []
    for at, source in enumerate(job.checkpoints):
        runs += [in_group(_selected(each, named), job.settings.group[at : at + 1]) for each in by_source[at]]
        origins += [source if isinstance(source, str) and len(by_source[at]) == 1 else None] * len(
            by_source[at]
        )
    shared = [probe for probe in named or reports[0].probes if all(probe in each.probes for each in reports)]
    comparison = Comparison(
        shared, name_apart(runs, origins), runs[0].settings, runs[0].versions, notes=list(job.notes)
    )
    add_changes(comparison, installed())
    return comparison


def as_report(source: Any, job: Job) -> Report | None:
    """The report that a source is or names, or None for a model."""
    if isinstance(source, Report):
        if not source.runs:
            raise InputError("The report holds no run.", "Give the result of a probe.")
        return source
    own_factory = ":" in (job.settings.adapter or "")  # its checkpoint may be any file
    return read_report(source) if isinstance(source, str) and is_report(source, not own_factory) else None


def name_apart(runs: Sequence[Run], origins: Sequence[str | None]) -> list[Run]:
    """By their checkpoints, or by their reports where every night's checkpoint is called best.pt."""
    paths = [each.checkpoint.path for each in runs]
    if None in paths or len(set(paths)) < len(paths):
        paths = [origin or path for origin, path in zip(origins, paths, strict=True)]
    return [
        replace(each, checkpoint=replace(each.checkpoint, name=name))
        for each, name in zip(runs, short_names(paths), strict=True)
    ]


def _selected(result: Run, probes: list[str] | None) -> Run:
    if probes:
        kept = {name: metric for name, metric in result.metrics.items() if probe_of(name) in probes}
        result = replace(result, metrics=kept)
    return result


def in_group(result: Run, group: tuple[str, ...]) -> Run:
    settings = result.settings | ({"group": list(group)} if group else {})
    return replace(result, checkpoint=result.checkpoint.in_group(group), settings=settings)
