"""The way from a checkpoint to a report: settings, load, study, probes in dependency order, report.

Whatever needs torch is imported late, so that a mistake in the settings is refused at once.
"""

import platform
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from typing import TYPE_CHECKING

from vaeprobe.api import describing, loading, measured
from vaeprobe.api.catalogue import VERDICT, installed, module_of, with_foundations
from vaeprobe.api.job import TEXT_SOURCE, Job
from vaeprobe.api.measured import Measured
from vaeprobe.api.reports import Report
from vaeprobe.corpus import Corpus
from vaeprobe.probe import Probe
from vaeprobe.protocols import Model, info_of, needs
from vaeprobe.results import Findings, Run, fitness
from vaeprobe.results.catalogue import probe_of
from vaeprobe.results.groups import summarise
from vaeprobe.results.methods import baseline_of
from vaeprobe.utils.errors import CannotRunError, InputError
from vaeprobe.utils.version import __version__

if TYPE_CHECKING:
    from vaeprobe.study import Study
    from vaeprobe.study.effort import Purpose

_LIBRARIES = ("torch", "transformers", "numpy", "scipy", "scikit-learn")


def run(
    job: Job, names: Sequence[str] | None = None, *, strict: bool = True, purpose: "Purpose | None" = None
) -> Report:
    """Run the named probes and those that they rest on, or with None everything that applies.

    With `strict`, it is an error when nothing could run on any checkpoint. A gate gives a `purpose` of its own.
    """
    probes = with_foundations([probe.name for probe in installed()] if names is None else names)
    for probe in probes:
        probe.options_of(job.settings)
    job.locate(job.checkpoints)
    purpose = _purpose(job, probes, names, purpose)

    found = [_measured(job, study, probes, names is None) for study in studies(job, purpose)]
    if {"self", "fitted"} <= {baseline_of(each.run) for each in found}:
        purpose = replace(purpose, baseline="fitted")  # gains side by side need one kind of baseline
        found = [_measured(job, study, probes, names is None) for study in studies(job, purpose)]

    tried = [(name, each) for each in found for name in each.tried if installed()[name].metrics]
    if strict and tried and all(name in each.run.skipped for name, each in tried):
        name, first = tried[0]
        raise refused(job, first.run.skipped[name], first.tried[name])
    shown = list(dict(tried))
    if names is None or VERDICT in names:  # a probe may lead a report although it ran last
        shown = [probe.name for probe in installed() if probe.name in shown]
    return _report(job, shown, [each.run for each in found], probes)


def _purpose(
    job: Job, probes: Sequence[Probe], names: Sequence[str] | None, given: "Purpose | None"
) -> "Purpose":
    from vaeprobe.study.effort import Purpose

    given, overview = given or Purpose(), any(probe.name == VERDICT for probe in probes)
    # Several checkpoints are set side by side, so they must all get the same rows.
    may_save = overview and len(job.checkpoints) == 1 and not job.settings.full
    unnamed = [probe.name for probe in probes if probe.name not in (names or ())]
    brief = unnamed if may_save else given.brief
    baseline = given.baseline or (baseline_of(job.earlier) if job.earlier else None)
    return replace(given, overview=overview, brief=brief, earlier=job.earlier, baseline=baseline)


def studies(job: Job, purpose: "Purpose") -> Iterator["Study"]:
    """Load each checkpoint and its data. One at a time, so that only one model is in memory."""
    from vaeprobe.adapters import FAMILIES
    from vaeprobe.api.weight_changes import refresh
    from vaeprobe.study import Study
    from vaeprobe.study.precision import rounded

    settings, baseline = job.settings, job.given_baseline
    refresh(baseline)
    recorded: dict[str, Corpus] = {}  # seeds of one run share their files
    for checkpoint in job.checkpoints or [None]:
        if isinstance(model := checkpoint, str):
            model = loading.open_model(model, settings, _corpus_for_vocabulary_check(job.corpus))
        else:
            refresh(model)
        corpus = job.corpus_for(checkpoint, model)
        if corpus.files and job.corpus is None:
            corpus = recorded.setdefault(repr((corpus.files, info_of(model).data_columns)), corpus)
        if settings.train and "train" in corpus:
            corpus["train"]  # and not only when a probe needs its labels
        if baseline is None and settings.baseline != "self":
            baseline = loading.open_baseline(settings, _corpus_for_vocabulary_check(corpus))
        job.protect([*corpus.all_files, *loading.files_of(model), *info_of(baseline).files])
        # Only a model that our own code has just read is sure to be what its fingerprint says.
        is_ours = isinstance(checkpoint, str) and settings.adapter in (None, *FAMILIES)
        may_cache = is_ours and job.given_baseline is None
        corpus = loading.prepared(model, corpus, settings.split)
        yield rounded(Study(model, corpus, settings, baseline, purpose, may_cache, _tracer_of))


def _measured(job: Job, study: "Study", probes: Sequence[Probe], overall: bool) -> Measured:
    from vaeprobe.engine.devices import true_float32
    from vaeprobe.engine.threads import is_small, one_thread

    with true_float32(), one_thread(is_small(study.info)):
        request = (overall, job.corpus is None)
        return measured.cached(study, probes, request, lambda: _measure(job, study, probes, overall))


def _measure(job: Job, study: "Study", probes: Sequence[Probe], overall: bool) -> Measured:
    """Check the model, and run the probes. With `overall`, only those that `probe report` finds to apply."""
    from vaeprobe.study.fitness import measure_fitness

    result, tried = Run(checkpoint=describing.identity(study)), dict[str, str]()

    def applies(probe: Probe) -> bool:
        resting_on_it = (other for other in probes if probe.name in other.rests_on)
        return not overall or probe.in_report(result, study.read()) or any(map(applies, resting_on_it))

    def is_due(probe: Probe) -> bool:
        """What was found so far may call for a probe that was passed over."""
        if probe.name in tried or not applies(probe):
            return False
        if study.purpose.only_decides(probe.name) and (verdict := module_of(installed()[VERDICT], "measure")):
            return probe.name in verdict.least_foundations(study, result)
        return not any(is_due(installed()[name]) for name in probe.rests_on)

    for probe in filter(applies, probes):
        if prepare := getattr(module_of(probe, "measure"), "prepare", None):
            with suppress(CannotRunError):  # its turn will say so
                prepare(study)
    result.warnings += describing.model_warnings(study)
    # Every run carries it, so that no gate passes an unfit model, whatever was measured.
    result.record(fitness.KEY, Findings(details=measure_fitness(study)))
    in_turn = sorted(probes, key=lambda probe: probe.name == VERDICT)  # it quotes the others' figures
    while due := next(filter(is_due, in_turn), None):
        tried[due.name] = ""
        try:
            result.record(due.name, _findings(due, study, result))
        except CannotRunError as refusal:
            result.skipped[due.name], tried[due.name] = refusal.cause, refusal.fix
    if not study.purpose.overview:  # a verdict says so itself
        result.warnings += describing.fitness_warnings(study)
    result.data, result.notes = describing.data_of(study), describing.run_notes(study, job)
    return Measured(result, tried)


def _findings(probe: Probe, study: "Study", so_far: Run) -> Findings:
    needs.require(study.model, *probe.needs)
    module = module_of(probe, "measure")
    assert module is not None
    findings: Findings = module.measure(study, so_far) if probe.rests_on else module.measure(study)
    for name in findings.metrics:
        if probe_of(name) != probe.name or not probe.meaning(name):
            raise InputError(
                f"The probe {probe.name} gave the metric {name}.", "Declare it, under that probe's name."
            )
    return findings


def _report(job: Job, shown: list[str], runs: list[Run], probes: Sequence[Probe]) -> Report:
    names = describing.short_names([result.checkpoint.path for result in runs])
    for at, (result, name) in enumerate(zip(runs, names, strict=True)):
        result.checkpoint = replace(result.checkpoint, name=name).in_group(job.settings.group[at : at + 1])
    versions = {"vaeprobe": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in _LIBRARIES}
    groups, warnings = summarise(runs, installed()), describing.cross_warnings(runs, probes)
    return Report(shown, runs, job.settings.as_dict(), versions, groups, job.notes, warnings)


def refused(job: Job, cause: str, fix: str) -> CannotRunError:
    """A probe's reason, as the error of the whole command."""
    return CannotRunError(f"`probe {job.command}` cannot run: {cause}.", fix)


def _corpus_for_vocabulary_check(corpus: Corpus | None) -> Corpus | None:
    """A sentence or two cannot show that a vocabulary is the model's."""
    return None if corpus is None or corpus.source == TEXT_SOURCE else corpus


def _tracer_of(model: Model) -> object:
    from vaeprobe.adapters.gradients import tracer_of  # it imports every family that it traces

    return tracer_of(model)
