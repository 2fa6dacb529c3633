"""Run probes on each study of a job and gather one report."""

import platform
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from vaeprobe.api import report_cache
from vaeprobe.api.catalogue import VERDICT, installed, module_of, with_foundations
from vaeprobe.api.job import TEXT_SOURCE, Job
from vaeprobe.api.reports import Report
from vaeprobe.probe import Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Checkpoint, Data, Findings, Run, fitness
from vaeprobe.results.catalogue import probe_of
from vaeprobe.results.groups import grouping_warnings, summarise
from vaeprobe.results.methods import baseline_of
from vaeprobe.utils.errors import CannotRunError, InputError
from vaeprobe.utils.version import __version__

if TYPE_CHECKING:
    from vaeprobe.study import Study
    from vaeprobe.study.scope import Scope

PREFLIGHT_ROWS = 256
_LIBRARIES = ("torch", "transformers", "numpy", "scipy", "scikit-learn")


class Purpose(NamedTuple):
    """What a gate asks beyond the probes' names. `Scope` explains each."""

    verdict_only: bool = False
    least_rows: int = 0
    baseline: str | None = None


def run(
    job: Job, names: Sequence[str] | None = None, *, strict: bool = True, purpose: Purpose | None = None
) -> Report:
    """Run the named probes and those that they rest on, or with None everything that applies.

    With `strict`, it is an error when nothing could run on any checkpoint.
    """
    probes = with_foundations([probe.name for probe in installed()] if names is None else names)
    for probe in probes:
        probe.options_of(job.settings)
    purpose = purpose or Purpose()
    return report_cache.fetch(
        job, probes, (names, strict, *purpose), lambda: _run(job, probes, names, strict, purpose)
    )


def _scope(job: Job, probes: Sequence[Probe], names: Sequence[str] | None, purpose: Purpose) -> "Scope":
    from vaeprobe.study.scope import Scope

    overview = any(probe.name == VERDICT for probe in probes)
    # Several checkpoints are set side by side, so they must all get the same rows.
    may_save = overview and len(job.checkpoints) == 1 and not job.settings.full
    brief = [probe.name for probe in probes if may_save and probe.name not in (names or ())]
    baseline = purpose.baseline or (baseline_of(job.earlier) if job.earlier else None)
    return Scope(
        overview, brief, purpose.verdict_only and may_save, job.earlier, purpose.least_rows, baseline
    )


def _run(
    job: Job, probes: Sequence[Probe], names: Sequence[str] | None, strict: bool, purpose: Purpose
) -> Report:
    job.locate(job.checkpoints)  # before the slow imports
    scope = _scope(job, probes, names, purpose)
    runs, outcomes = _measure_each(job, probes, names is None, scope)
    if {"self", "fitted"} <= {*map(baseline_of, runs)}:  # gains side by side need one kind of baseline
        runs, outcomes = _measure_each(job, probes, names is None, replace(scope, baseline="fitted"))
    measuring = {name: None for each in outcomes for name in each if installed()[name].metrics}
    if names is None or VERDICT in names:  # a probe may lead a report although it ran last
        measuring = {probe.name: None for probe in installed() if probe.name in measuring}
    refusals = [each[name] for each in outcomes for name in each if name in measuring]
    if strict and refusals and refusals[0] and all(refusals):
        raise refused(job, refusals[0])

    for result, name in zip(runs, short_names([result.checkpoint.path for result in runs]), strict=True):
        result.checkpoint = replace(result.checkpoint, name=name)
    versions = {"vaeprobe": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in _LIBRARIES}
    groups, warnings = summarise(runs, installed()), _cross_warnings(runs, probes)
    return Report(list(measuring), runs, job.settings.as_dict(), versions, groups, job.notes, warnings)


def _measure_each(
    job: Job, probes: Sequence[Probe], only_if_in_report: bool, scope: "Scope"
) -> tuple[list[Run], list[dict[str, CannotRunError | None]]]:
    from vaeprobe.engine.devices import true_float32
    from vaeprobe.engine.threads import is_small, one_thread

    runs, outcomes = [], []
    for index, study in enumerate(job.studies(scope)):
        result = Run(checkpoint=_identify(study, job.settings.group[index : index + 1]))
        with true_float32(), one_thread(is_small(study.info)):
            outcomes.append(_measure_all(probes, study, result, only_if_in_report))
        result.data, result.notes = describe_data(study), picked(study, job)
        runs.append(result)
    return runs, outcomes


def _measure_all(
    probes: Sequence[Probe], study: "Study", result: Run, only_if_in_report: bool
) -> dict[str, CannotRunError | None]:
    """By the probes that were tried, why each could not run."""
    outcomes: dict[str, CannotRunError | None] = {}

    def in_report(probe: Probe) -> bool:
        resting_on_it = (other for other in probes if probe.name in other.rests_on)
        return probe.in_report(result, study.read()) or any(map(in_report, resting_on_it))

    def wanted(probe: Probe) -> bool:
        unasked = study.scope.only_decides(probe.name) or (only_if_in_report and not in_report(probe))
        return probe.name not in outcomes and not unasked

    _prepare(filter(wanted, probes), study)
    result.warnings += model_warnings(study)
    for probe in (probe for probe in probes if not probe.rests_on and wanted(probe)):
        outcomes[probe.name] = _measure(probe, study, result)
    _add_fitness(result, study)
    if study.scope.verdict_only and (verdict := module_of(installed()[VERDICT], "measure")):
        for name in (name for name in verdict.least_foundations(study, result) if name not in outcomes):
            outcomes[name] = _measure(installed()[name], study, result)
    later = [probe for probe in probes if probe.rests_on]
    for name in [name for name, refusal in outcomes.items() if refusal is None and not study.scope.overview]:
        later += [installed()[each] for each in installed()[name].follow_ups(result)]
    for probe in filter(wanted, sorted(later, key=lambda probe: probe.name == VERDICT)):
        outcomes[probe.name] = _measure(probe, study, result)
    for probe in filter(wanted, probes):  # those that the verdict calls for
        outcomes[probe.name] = _measure(probe, study, result)
    return outcomes


def _prepare(probes: Iterable[Probe], study: "Study") -> None:
    for probe in probes:
        if prepare := getattr(module_of(probe, "measure"), "prepare", None):
            with suppress(CannotRunError):  # its turn will say so
                prepare(study)


def refused(job: Job, refusal: CannotRunError) -> CannotRunError:
    """A probe's reason, as the error of the whole command."""
    return CannotRunError(f"`probe {job.command}` cannot run: {refusal.cause}.", refusal.fix)


def _measure(probe: Probe, study: "Study", result: Run) -> CannotRunError | None:
    module = module_of(probe, "measure")
    assert module is not None
    try:
        needs.require(study.model, *probe.needs)
        findings: Findings = module.measure(study, result) if probe.rests_on else module.measure(study)
    except CannotRunError as refusal:
        result.skipped[probe.name] = refusal.cause
        return refusal
    if strays := [
        name for name in findings.metrics if probe_of(name) != probe.name or not probe.meaning(name)
    ]:
        raise InputError(
            f"The probe {probe.name} gave the metric {strays[0]}.", "Declare it, under that probe's name."
        )
    result.record(probe.name, findings)
    return None


def model_warnings(study: "Study") -> list[str]:
    """The cheap checks, and what the model says of itself that changes how numbers read."""
    if study.adapter is None:
        return []
    from vaeprobe.checks import preflight
    from vaeprobe.checks.overlap import overlap_warnings
    from vaeprobe.checks.unfit_rows import unfit_warnings
    from vaeprobe.study.typical import overlong_warnings

    info = study.info
    warnings = [
        *info.warnings,
        *preflight(study.model, [row.text for row in study.read().shuffled[:PREFLIGHT_ROWS]]),
        *unfit_warnings(study),
        *overlong_warnings(study),
        *overlap_warnings(study),
    ]
    if slots := info.has_latent and needs.encoder(study.model) is None and study.has_slots:
        warnings.append(
            "The number of slots follows the length, so length matches say little about z. Classifiers of the "
            "label and searches for neighbours read the mean of a text's slots."
        )
    if info.sees_source:
        warnings.append("The decoder also sees the source, so what it copies need not have passed through z.")
    if info.told_length and not slots:
        warnings.append(
            "The decoder is told the length, so length matches and the end's loss say nothing about z."
        )
    return list(dict.fromkeys(warnings))


def picked(study: "Study", job: Job) -> list[str]:
    from vaeprobe.checks.overlap import overlap_notes
    from vaeprobe.checks.unfit_rows import unfit_notes

    notes = [*filter(None, [study.unit.note]), *study.info.notes, *unfit_notes(study), *overlap_notes(study)]
    if job.corpus is None and study.corpus.source != TEXT_SOURCE:
        notes.append(f"Data: {study.read().path or study.corpus.source}, as the checkpoint records.")
    return notes + [
        f"{name.capitalize()} split: {note}"
        for name, split in study.splits_read.items()
        for note in split.notes
    ]


def describe_data(study: "Study") -> Data:
    split = study.read()
    hashes = {name: read.sha256 for name, read in sorted(study.splits_read.items())}
    return Data(str(split.path or study.corpus.source), split.name, len(split), hashes)


def short_names(paths: Sequence[str | None]) -> list[str]:
    """What tells the paths apart: runs/a/model.pt and runs/b/model.pt are `a` and `b`."""
    parts = [list(Path(path or "model").parts) or ["."] for path in paths]
    if len(parts) == 1:
        return ["/".join(parts[0][-2:]).replace("//", "/")]
    for side in (0, -1):
        while all(len(each) > 1 for each in parts) and len({each[side] for each in parts}) == 1:
            for each in parts:
                each.pop(side)
    names = [str(Path(*each)) for each in parts]
    return [f"{name} #{at + 1}" if names.count(name) > 1 else name for at, name in enumerate(names)]


def _identify(study: "Study", group: Sequence[str]) -> Checkpoint:
    if study.adapter is None:
        return Checkpoint()
    info, space = study.info, getattr(study.model, "token_space", None)
    model, variant = (
        info.architecture,
        " ".join(f"{key}={value}" for key, value in info.hyperparameters.items()),
    )
    if group:
        model, _, variant = group[0].partition("/")
    return Checkpoint(
        path=info.path,
        sha256=info.sha256,
        family=info.family,
        vocabulary_sha256=getattr(space, "sha256", None),
        model=model,
        variant=variant,
        seed=info.seed,
    )


def _add_fitness(result: Run, study: "Study") -> None:
    """Every run carries it, so that no gate passes an unfit model, whatever was measured."""
    from vaeprobe.study.fitness import measure_fitness

    try:
        found = measure_fitness(study)
    except CannotRunError as refusal:
        found = fitness.Fitness(f"Its decoder cannot be run: {refusal.cause}.")
    result.record(fitness.KEY, Findings(details=found))
    if found and found.fault and not study.scope.overview:  # a verdict says so itself
        result.warnings.append(f"The model does not model this text. {found.fault}")


def _cross_warnings(runs: Sequence[Run], probes: Sequence[Probe]) -> list[str]:
    warnings = grouping_warnings(runs) if any("group" in probe.settings for probe in probes) else []
    if len({run.data.sha256[run.data.split] for run in runs if run.data}) > 1:
        warnings.append("The checkpoints were evaluated on different data. Give --data to compare them.")
    first: dict[str, str] = {}
    for checkpoint in (run.checkpoint for run in runs):
        if checkpoint.sha256 and first.setdefault(checkpoint.sha256, checkpoint.name) != checkpoint.name:
            warnings.append(f"{first[checkpoint.sha256]} and {checkpoint.name} have identical weights.")
    return warnings
