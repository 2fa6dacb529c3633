"""Measure what the rules need, and judge it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from vaeprobe.api.catalogue import installed, read_config
from vaeprobe.api.comparing import Source, as_report, in_group, name_apart, plan_with_reports
from vaeprobe.api.job import Job, as_list, as_model
from vaeprobe.api.named_metrics import measure_metrics
from vaeprobe.api.options import Options
from vaeprobe.api.reports import GateReport, Report
from vaeprobe.gate.judge import judge
from vaeprobe.gate.misplaced_rules import check_misplaced_rules
from vaeprobe.gate.rules import KINDS, ROWS_KEY, Rules, parse_rules
from vaeprobe.gate.seeds import require_distinct, seed_warnings, subjects
from vaeprobe.results import Checkpoint, Run
from vaeprobe.results.comparable import require_same_settings
from vaeprobe.results.comparison import fairness_warnings, seeds_by_model
from vaeprobe.results.fitness import fitness_of, unfit_because
from vaeprobe.results.methods import baseline_of
from vaeprobe.settings import Settings
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.errors import CheckFailedError, InputError
from vaeprobe.utils.version import __version__

_SHAPES_RESULTS = (
    "split",
    "limit",
    "full",
    "unit",
    "precision",
    "use",
    "decode",
    "beam_width",
    "samples",
    "classifier",
    "seed",
)


@checked
def run_gate(
    checkpoint: Source | Sequence[Source] | None = None,
    rules: Mapping[str, Any] | None = None,
    *,
    against: Source | Sequence[Source] | None = None,
    config: str | Path | None = None,
    **settings: Unpack[Options],
) -> GateReport:
    """Judge a checkpoint, a live adapter, a `Report` or a saved one. The result is true if the gate passed.

    `rules` is like the [gate] table, and adds to that of the `config` file. With neither, the defaults apply.
    Each checkpoint of a list must pass, unless `group` makes them the seeds of one model. A list for `against`
    holds the seeds of the earlier model.
    """
    job = plan_with_reports("gate", checkpoint, settings, None if config is None else read_config(config))
    return gate_job(job, against, rules)


def gate_job(
    job: Job, against: Any = None, table: Mapping[str, Any] | None = None, find_seeds: bool = False
) -> GateReport:
    """With `find_seeds`, runs that differ only in their recorded seed are judged together without a `group`."""
    against = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in as_list(against)]
    probes = installed()
    rules = parse_rules(table, probes, beside=parse_rules(job.config.gate, probes, str(job.config.path)))
    notes = (
        check_misplaced_rules(job.config, table, rules.defaults, probes.metrics)
        if job.config.path or rules.defaults
        else []
    )
    saved = [as_report(source, job) for source in job.checkpoints]
    live = [source for source, report in zip(job.checkpoints, saved, strict=True) if report is None]
    _check_attainable(job, rules, against, bool(live))
    if rules.defaults:
        _check_no_saved_limits(saved)
    if live:
        probes.require_measurable(rules.metrics)
        job.locate(live)
    earlier = _earlier(job, against, rules.relative, bool(live))
    job.earlier = earlier[0] if earlier and rules.relative.limits else None

    result = GateReport([], [], job.settings.as_dict(), {"vaeprobe": __version__}, notes=[*job.notes, *notes])
    if rules.defaults and job.config.gate is None and table is None:
        result.notes.append("No rules are configured, so the defaults apply. `probe init` writes some.")
    elif rules.defaults:
        result.warnings.append("The table of rules holds no limit and no verdict, so the defaults apply.")
    result.warnings += [
        f"No value of {limit.metric} is beyond `{limit}`, so that rule only checks that it was measured."
        for limit in rules.limits
        if limit.is_idle
    ]
    faults, origins = [], []
    for at, (source, report) in enumerate(zip(job.checkpoints, saved, strict=True)):
        fault = None
        if report is not None:
            result.warnings += _unused_settings(job, report)
        else:
            try:
                report = _measure(job, source, rules, [*earlier, *result.runs])
            except CheckFailedError as error:
                report, fault = _unmeasured(result, source, rules), str(error)
        if not result.runs:
            result.probes, result.settings, result.versions = report.probes, report.settings, report.versions
        result.probes = [probe for probe in result.probes if probe in report.probes]
        result.runs += [in_group(each, job.settings.group[at : at + 1]) for each in report.standalone_runs()]
        faults += [fault] * len(report.runs)
        origins += [source if isinstance(source, str) and len(report.runs) == 1 else None] * len(report.runs)
    if len(job.checkpoints) > 1:
        result.runs = name_apart(result.runs, origins)

    broken = {each.checkpoint.name: fault for each, fault in zip(result.runs, faults, strict=True) if fault}
    _decide(result, rules, earlier, broken, find_seeds or bool(job.settings.group) or len(earlier) > 1)
    if earlier:
        typed = [each for each in against if isinstance(each, str)]
        names = typed or [run.checkpoint.path for run in earlier if run.checkpoint.path]
        result.against = ", ".join(names) or "the earlier run"
    return result


def _decide(
    result: GateReport, rules: Rules, earlier: list[Run], broken: dict[str, str], over_seeds: bool
) -> None:
    for subject, seeds in subjects(result.runs, over_seeds):
        result.outcomes += judge(subject, seeds, rules, installed(), earlier, broken)
        result.warnings += [
            f"Fitness was not checked for {each.checkpoint.name}: no decoder was run."
            for each in seeds
            if each.checkpoint.name not in broken and not fitness_of(each)
        ]
        if rules.relative.limits:
            result.warnings += fairness_warnings([*earlier, *seeds], installed())
        if len(seeds) > 1:
            result.seeds[subject] = [each.checkpoint.name for each in seeds]
            result.warnings += seed_warnings(seeds)
    if len(result.runs) > 1 and not result.seeds:
        result.notes.append("Each checkpoint is judged alone. Give the seeds of one model the same --group.")
    if earlier and not rules.relative.limits:
        result.warnings.append("No rule has `max_drop` or `max_rise`, so --against decides nothing.")
    result.warnings += seed_warnings(earlier)


def _check_attainable(job: Job, rules: Rules, against: list[Any], candidate_is_live: bool) -> None:
    if rules.relative.limits and not against:
        limit = rules.relative.limits[0]
        raise InputError(
            f"`{limit.kind}` of {limit.metric} needs something to measure the change from.",
            "Add --against REPORT_OR_CHECKPOINT.",
        )
    if candidate_is_live and (rows := job.settings.limit) and rows < rules.min_rows:
        raise InputError(
            f"--limit {rows} leaves too few rows: a pass needs {rules.min_rows:,} distinct ones.",
            f"Raise --limit, or lower `{ROWS_KEY}` among the rules.",
        )


def _check_no_saved_limits(saved: list[Report | None]) -> None:
    """The defaults must not pass a saved gate that failed by its own rules."""
    outcomes = [outcome for report in saved if isinstance(report, GateReport) for outcome in report.outcomes]
    if limit := next((outcome for outcome in outcomes if outcome.rule.partition(" ")[0] in KINDS), None):
        raise InputError(
            f"The saved gate's rule `{limit.name}: {limit.rule}` would not be applied, as no rules are configured.",
            "Name its config with --config, or see the saved decision with `probe show`.",
        )


def _measure(job: Job, model: Any, rules: Rules, beside: Sequence[Run]) -> Report:
    """Its gains get the kind of baseline that the runs `beside` it have."""
    from vaeprobe.study.effort import Purpose

    alone = replace(job, checkpoints=[model], settings=replace(job.settings, group=()))
    baseline = next(filter(None, map(baseline_of, beside)), None)
    purpose = Purpose(verdict_only=True, least_rows=rules.min_rows, baseline=baseline)
    return measure_metrics(alone, rules.metrics, bool(rules.verdicts), purpose)


def _earlier(job: Job, against: list[Any], rules: Rules, candidate_is_live: bool) -> list[Run]:
    """One run, or the seeds of one model."""
    runs: list[Run] = []
    for number, source in enumerate(against, 1):
        name = source if isinstance(source, str) else "the earlier run" + f" #{number}" * (len(against) > 1)
        own = _runs_of(job, source, name, rules, runs)
        for run in own:
            shown = f"{run.checkpoint.name} in {name}" if len(own) > 1 else name
            if rules.limits and (fault := unfit_because(run)):  # any model would pass beside it
                raise InputError(f"--against {shown} is unfit. {fault}", "Give a good checkpoint.")
            for metric in rules.metrics if candidate_is_live else ():  # refuse before the long work
                sides = {shown: run.settings, "this run": job.settings.as_dict()}
                require_same_settings(metric, sides, installed())
            runs.append(replace(run, checkpoint=replace(run.checkpoint, name=f"{shown} (--against)")))
    if len({(run.checkpoint.model, run.checkpoint.variant) for run in runs}) > 1:
        raise InputError(
            "The runs of --against record different models or settings, so they are not seeds of one model.",
            "Give one run, or a report that `probe report` made of them under one --group.",
        )
    require_distinct(runs)
    return runs


def _runs_of(job: Job, against: Any, name: str, rules: Rules, beside: list[Run]) -> list[Run]:
    if isinstance(against, str):
        job.protect([Path(against)])
    if (report := as_report(against, job)) is None:
        try:
            report = _measure(job, as_model(against), rules, beside)
        except CheckFailedError as error:  # no fault of the checkpoint that is being judged
            raise InputError(
                f"--against {name} is broken. {error.cause}", "Give a good checkpoint."
            ) from error
    runs = report.standalone_runs()
    if len(seeds_by_model(runs)) > 1:
        raise InputError(
            f"{name} holds {len(runs)} runs.",
            "Give --against a report of one checkpoint, or of one model's seeds.",
        )
    return runs


def _unmeasured(result: GateReport, source: Any, rules: Rules) -> Report:
    path = source if isinstance(source, str) else None
    failed = Run(checkpoint=Checkpoint(path, name=path or "model"))
    failed.skip([*rules.metrics, *["verdict"] * bool(rules.verdicts)], "the model is broken")
    return Report([], [failed], result.settings, result.versions)


def _unused_settings(job: Job, report: Report) -> Iterator[str]:
    for name in _SHAPES_RESULTS:
        asked = getattr(job.settings, name)
        if asked != getattr(Settings, name) and report.settings.get(name, asked) != asked:
            yield f"A saved report is judged as it is: its `{name}` is {report.settings[name]}, not {asked}."
