"""Run probes on each study of a job and gather one report."""

import platform
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from vaeprobe.api.job import Job
from vaeprobe.results import Checkpoint, Data, Report, Run
from vaeprobe.results.groups import grouping_warnings, summarise
from vaeprobe.utils.errors import CannotRunError
from vaeprobe.utils.version import __version__

if TYPE_CHECKING:
    from vaeprobe.study import Study

OVERVIEW = (
    "budget",
    "position",
    "memorization",
    "ssl",
    "agreement",
    "likelihood",
    "pooling",
    "dataset",
    "samples",
)
VERDICT_PROBES = ("budget", "position", "ssl", "likelihood")
PREFLIGHT_ROWS = 256
_LIBRARIES = ("torch", "transformers", "numpy", "scipy", "scikit-learn")


def run(
    job: Job, probes: Sequence[str] | None = None, *, verdict: bool = False, strict: bool = True
) -> Report:
    """Run the named probes, or with None everything that applies, with a verdict.

    With `strict`, it is an error when nothing could run on any checkpoint.
    """
    verdict = verdict or probes is None
    names = list(
        dict.fromkeys([*(OVERVIEW if probes is None else probes), *(VERDICT_PROBES if verdict else ())])
    )
    runs, refusals = [], []
    extra: list[str] = []
    for index, study in enumerate(job.studies()):
        study.overview = verdict
        if probes is None and study.read().documents[0].references and "paraphrase" not in names:
            names.append("paraphrase")
        result = Run(checkpoint=_identify(study, job.settings.group[index : index + 1]))
        result.warnings += model_warnings(study)
        refusals += [refusal for name in names if (refusal := _measure(name, study, result))]
        _add_fitness(result, study, warn=not verdict)
        stands_alone = not verdict and result.details.get("content", {}).get("gives_verdict")
        # Where the model has no marginal of its own, the budget and the classifiers of z go together.
        partner = (
            "budget" if stands_alone else "content" if probes is None and _lacks_marginal(result) else None
        )
        if partner and partner not in names:
            _measure(partner, study, result)
            extra = [partner]
        if verdict or stands_alone:
            _add_verdict(result, study)
        result.data, result.notes = describe_data(study), picked(study, job)
        runs.append(result)
    if strict and len(refusals) == len(runs) * len(names):
        raise refused(job, refusals[0])

    for result, name in zip(runs, short_names([result.checkpoint.path for result in runs]), strict=True):
        result.checkpoint = replace(result.checkpoint, name=name)
    versions = {"vaeprobe": __version__, "python": platform.python_version()}
    report = Report(
        [*names, *extra], runs, asdict(job.settings), versions | {name: version(name) for name in _LIBRARIES}
    )
    report.groups, report.notes, report.warnings = summarise(runs), job.notes, _cross_warnings(runs, names)
    return report


def refused(job: Job, refusal: CannotRunError) -> CannotRunError:
    """A probe's reason, as the error of the whole command."""
    return CannotRunError(f"`probe {job.command}` cannot run: {refusal.cause}.", refusal.fix)


def _measure(name: str, study: "Study", result: Run) -> CannotRunError | None:
    try:
        result.merge(import_module(f"vaeprobe.probe.{name}").measure(study))
    except CannotRunError as refusal:
        result.skipped[name] = refusal.cause
        return refusal
    return None


def model_warnings(study: "Study") -> list[str]:
    """The cheap checks, and what the model says of itself that changes how numbers read."""
    if study.model is None:
        return []
    from vaeprobe.checks import preflight
    from vaeprobe.checks.overlap import overlap_warnings
    from vaeprobe.checks.unfit_rows import unfit_warnings

    info = study.info
    warnings = [
        *info.warnings,
        *preflight(study.model, [row.text for row in study.read().shuffled[:PREFLIGHT_ROWS]]),
        *unfit_warnings(study),
        *overlap_warnings(study),
    ]
    if info.sees_source:
        warnings.append("The decoder also sees the source, so what it copies need not have passed through z.")
    if info.told_length:
        warnings.append(
            "The decoder is told the length, so length matches and the end's loss say nothing about z."
        )
    return list(dict.fromkeys(warnings))


def picked(study: "Study", job: Job) -> list[str]:
    from vaeprobe.checks.overlap import overlap_notes
    from vaeprobe.checks.unfit_rows import unfit_notes

    notes = [*study.info.notes, *unfit_notes(study), *overlap_notes(study)]
    if job.corpus is None:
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
    if study.model is None:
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


def _lacks_marginal(result: Run) -> bool:
    return result.details.get("budget", {}).get("baseline") in ("fitted", "stand-in")


def _add_fitness(result: Run, study: "Study", warn: bool) -> None:
    """Every run carries it, so that no gate passes an unfit model, whatever was measured."""
    from vaeprobe.study.fitness import fitness

    try:
        found = fitness(study)
    except CannotRunError as refusal:
        found = {"fault": f"Its decoder cannot be run: {refusal.cause}."}
    if found:
        result.details["fitness"] = found
        if warn and found["fault"]:
            result.warnings.append(f"The model does not model this text. {found['fault']}")


def _add_verdict(result: Run, study: "Study") -> None:
    from vaeprobe.probe.verdict import judge

    verdict = judge(result, study.info)
    result.verdict, result.reasons, result.advice = verdict.name, verdict.reasons, verdict.advice


def _cross_warnings(runs: Sequence[Run], probes: Sequence[str]) -> list[str]:
    warnings = grouping_warnings(runs) if {"position", "ssl"} & set(probes) else []
    if len({run.data.sha256[run.data.split] for run in runs if run.data}) > 1:
        warnings.append("The checkpoints were evaluated on different data. Give --data to compare them.")
    first: dict[str, str] = {}
    for checkpoint in (run.checkpoint for run in runs):
        if checkpoint.sha256 and first.setdefault(checkpoint.sha256, checkpoint.name) != checkpoint.name:
            warnings.append(f"{first[checkpoint.sha256]} and {checkpoint.name} have identical weights.")
    return warnings
