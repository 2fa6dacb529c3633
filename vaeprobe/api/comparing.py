"""Compare checkpoints and saved reports."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from vaeprobe.api.best_checkpoint import choose, rules_of
from vaeprobe.api.catalogue import VERDICT, installed, probe_names
from vaeprobe.api.describing import short_names
from vaeprobe.api.job import Job, as_list, plan
from vaeprobe.api.options import Checkpoint, Options
from vaeprobe.api.reports import Comparison, Report, read_report
from vaeprobe.api.runner import run
from vaeprobe.gate.rules import Rules
from vaeprobe.probe.verdict.view import RATE
from vaeprobe.results import Run, report as results
from vaeprobe.results.catalogue import probe_of
from vaeprobe.results.comparison import add_changes, steps_of
from vaeprobe.results.reader import is_report
from vaeprobe.settings.config import Config
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.errors import CheckFailedError, InputError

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
    named, rules = probe_names(probes), rules_of(job.config)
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
        names = [*wanted, *[VERDICT] * verdict] if wanted else None
        reports.append(_over_time(part, names, rules) if _is_one_run(job) else run(part, names))
        by_source |= {at: [each] for at, each in zip(live, reports[-1].standalone_runs(), strict=True)}

    runs, origins = [], []
    for at, source in enumerate(job.checkpoints):
        runs += [in_group(each, job.settings.group[at : at + 1]) for each in by_source[at]]
        origins += [source if isinstance(source, str) and len(by_source[at]) == 1 else None] * len(
            by_source[at]
        )
    shared = [probe for probe in named or reports[0].probes if all(probe in each.probes for each in reports)]
    runs = name_apart(runs, origins)
    if named and VERDICT in named and steps_of(runs):
        named = None  # the rate, the label's F1 and what the gate judged stand beside a run's verdicts
    kept = [_selected(each, named) for each in runs]
    comparison = Comparison(shared, kept, runs[0].settings, runs[0].versions, notes=list(job.notes))
    add_changes(comparison, installed())
    if comparison.steps and (job.config.gate or any(each.reasons for each in runs)):
        whole = {each.checkpoint.name: each for each in runs}
        comparison.gate = choose([whole[each.checkpoint.name] for each in comparison.in_order], rules)
    return comparison


def _is_one_run(job: Job) -> bool:
    """By the names alone, since nothing is loaded yet."""
    if job.settings.group or not all(isinstance(source, str) for source in job.checkpoints):
        return False
    return bool(steps_of([Run(checkpoint=results.Checkpoint(name=x)) for x in short_names(job.checkpoints)]))


def _over_time(job: Job, names: list[str] | None, rules: Rules | str) -> Report:
    """A verdict gets the rate and what the gate needs beside it. A run that diverged keeps its sound steps."""
    from vaeprobe.study.effort import Purpose

    purpose = Purpose(least_rows=rules.min_rows if isinstance(rules, Rules) else 0)
    if names and VERDICT in names:
        gated = [*map(probe_of, rules.metrics)] if isinstance(rules, Rules) else []
        unnamed = [
            name for name in (*installed()[VERDICT].rests_on, probe_of(RATE)) if name not in (*names, *gated)
        ]
        names = [*names, *gated, *unnamed]
        purpose = replace(purpose, brief=unnamed, rate_only=probe_of(RATE) in unnamed)
    try:
        return run(job, names, purpose=purpose)
    except CheckFailedError as error:
        failure = error
    faults = {path: fault for path in job.checkpoints if (fault := _fault(job, path))}
    if not faults or not (sound := [path for path in job.checkpoints if path not in faults]):
        raise failure
    report = run(replace(job, checkpoints=sound), names, purpose=purpose)
    found, like = dict(zip(sound, report.runs, strict=True)), report.runs[0].checkpoint
    for path, fault in faults.items():
        found[path] = Run(checkpoint=replace(like, path=path, sha256=None), warnings=[fault])
        found[path].skip(report.probes, "the model is broken")
    runs = name_apart([found[path] for path in job.checkpoints], job.checkpoints)
    if not steps_of(runs):  # they record different models or seeds
        raise failure
    return replace(report, runs=runs)


def _fault(job: Job, path: str) -> str | None:
    """Loading and the check of fitness show weights or outputs that are not finite."""
    try:
        run(replace(job, checkpoints=[path]), [])
    except CheckFailedError as error:
        return error.cause
    return None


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
