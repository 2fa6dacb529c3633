"""Measure what the rules need, and judge it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from vaeprobe.api.catalogue import installed, read_config
from vaeprobe.api.comparing import Source, as_report, name_apart, plan_with_reports
from vaeprobe.api.job import Job, as_model
from vaeprobe.api.named_metrics import measure_metrics
from vaeprobe.api.options import Options
from vaeprobe.api.reports import GateReport, Report
from vaeprobe.gate.judge import broken, judge
from vaeprobe.gate.rules import KINDS, ROWS_KEY, Rules, parse_rules
from vaeprobe.gate.strays import check_strays
from vaeprobe.results import Checkpoint, Run
from vaeprobe.results.comparable import require_same_settings
from vaeprobe.results.comparison import fairness_warnings
from vaeprobe.results.fitness import fitness_of, unfit_because
from vaeprobe.settings import Settings
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.errors import CheckFailedError, InputError
from vaeprobe.utils.version import __version__

_SHAPES_RESULTS = (
    "split",
    "limit",
    "full",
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
    against: Source | None = None,
    config: str | Path | None = None,
    **settings: Unpack[Options],
) -> GateReport:
    """Judge a checkpoint, a live adapter, a `Report` or a saved one. The result is true if the gate passed.

    `rules` is like the [gate] table, and adds to that of the `config` file. With neither, the defaults apply.
    """
    job = plan_with_reports("gate", checkpoint, settings, None if config is None else read_config(config))
    return gate_job(job, against, rules)


def gate_job(job: Job, against: Any = None, table: Mapping[str, Any] | None = None) -> GateReport:
    probes = installed()
    rules = parse_rules(table, probes, beside=parse_rules(job.config.gate, probes, str(job.config.path)))
    notes = (
        check_strays(job.config, table, rules.defaults, probes.metrics)
        if job.config.path or rules.defaults
        else []
    )
    saved = [as_report(source, job) for source in job.checkpoints]
    live = [source for source, report in zip(job.checkpoints, saved, strict=True) if report is None]
    _check_attainable(job, rules, against, bool(live))
    if rules.defaults:
        _check_no_saved_limits(saved)
    if live:
        job.locate(live)
    against = os.fspath(against) if isinstance(against, os.PathLike) else against
    earlier = None if against is None else _earlier(job, against, rules.relative, bool(live))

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
    for source, report in zip(job.checkpoints, saved, strict=True):
        fault = None
        if report is not None:
            result.warnings += _unused_settings(job, report)
        else:
            try:
                report = _measure(job, source, rules)
            except CheckFailedError as error:
                report, fault = _unmeasured(result, source, rules), str(error)
        if not result.runs:
            result.probes, result.settings, result.versions = report.probes, report.settings, report.versions
        result.probes = [probe for probe in result.probes if probe in report.probes]
        result.runs += report.standalone_runs()
        faults += [fault] * len(report.runs)
        origins += [source if isinstance(source, str) and len(report.runs) == 1 else None] * len(report.runs)
    if len(job.checkpoints) > 1:
        result.runs = name_apart(result.runs, origins)

    for each, fault in zip(result.runs, faults, strict=True):
        if not fault and not fitness_of(each):
            result.warnings.append(f"Fitness was not checked for {each.checkpoint.name}: no decoder was run.")
        result.outcomes += (
            broken(each, rules, probes, fault) if fault else judge(each, rules, probes, earlier)
        )
        result.warnings += (
            fairness_warnings([earlier, each], probes) if earlier and rules.relative.limits else []
        )
    if earlier:
        result.against = against if isinstance(against, str) else earlier.checkpoint.path or "the earlier run"
        if not rules.relative.limits:
            result.warnings.append("No rule has `max_drop` or `max_rise`, so --against decides nothing.")
    return result


def _check_attainable(job: Job, rules: Rules, against: Any, candidate_is_live: bool) -> None:
    if rules.relative.limits and against is None:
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


def _measure(job: Job, model: Any, rules: Rules) -> Report:
    alone = replace(job, checkpoints=[model], settings=replace(job.settings, group=()))
    return measure_metrics(alone, rules.metrics, bool(rules.verdicts))


def _earlier(job: Job, against: Any, rules: Rules, candidate_is_live: bool) -> Run:
    name = against if isinstance(against, str) else "the earlier run"
    if isinstance(against, str):
        job.protect([Path(against)])
    if (report := as_report(against, job)) is None:
        try:
            report = _measure(job, as_model(against), rules)
        except CheckFailedError as error:  # no fault of the checkpoint that is being judged
            raise InputError(
                f"--against {name} is broken. {error.cause}", "Give a good checkpoint."
            ) from error
    if len(report.runs) > 1:
        raise InputError(
            f"{name} holds {len(report.runs)} runs.", "Give --against a report of one checkpoint."
        )
    earlier = report.standalone_runs()[0]
    if rules.limits and (fault := unfit_because(earlier)):  # any model would pass beside it
        raise InputError(f"--against {name} is unfit. {fault}", "Give a good checkpoint.")
    for metric in rules.metrics if candidate_is_live else ():  # refuse before the long work
        require_same_settings(
            metric, {name: earlier.settings, "this run": job.settings.as_dict()}, installed()
        )
    return replace(earlier, checkpoint=replace(earlier.checkpoint, name=f"{name} (--against)"))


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
