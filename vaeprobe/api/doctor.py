"""`probe doctor`: load a checkpoint, or say why it cannot be loaded, and check it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from vaeprobe.api import loading, options
from vaeprobe.api.catalogue import installed
from vaeprobe.api.describing import PREFLIGHT_ROWS
from vaeprobe.api.job import Job, plan
from vaeprobe.corpus import Split
from vaeprobe.protocols import needs
from vaeprobe.protocols.labels import any_label
from vaeprobe.results import Checkpoint
from vaeprobe.results.diagnosis import Check, Diagnosis
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.errors import InputError, ProbeError


@checked
def doctor(checkpoint: options.Checkpoint, **settings: Unpack[options.Options]) -> Diagnosis:
    """Check one checkpoint or live adapter. A failed check, or a file that will not load, is not raised."""
    if isinstance(checkpoint, list | tuple):
        raise InputError("`doctor` takes one checkpoint.", "Call it once for each.")
    return examine(plan("doctor", checkpoint, settings))[0]


@checked
def check_adapter(model: object, texts: Sequence[str] = ()) -> Diagnosis:
    """For a test suite: raises CheckFailedError unless the adapter keeps its contract."""
    diagnosis = diagnose(model, texts)
    diagnosis.raise_for_failures()
    return diagnosis


def diagnose(model: object, texts: Sequence[str] = (), split: Split | None = None) -> Diagnosis:
    """Every check, and why each probe cannot run. A probe may still find the corpus too small."""
    from vaeprobe import checks
    from vaeprobe.checks.inputs import CheckInputs
    from vaeprobe.engine.devices import true_float32

    with true_float32():
        diagnosis = checks.diagnose(model, texts)
        encodes = diagnosis["outputs"].status == "passed"
        with any_label():
            latent = CheckInputs(model, texts[:2]).posterior.latent if encodes else ()
    failed = diagnosis.failures
    for probe in (probe for probe in installed() if probe.needs_model and probe.metrics):
        reason = needs.first_unmet(model, probe.needs)
        if not all(map(checks.is_decoder_crash, failed)):
            reason = reason or f"the check {failed[0].name!r} failed"
        elif failed and needs.decoder in probe.needs:
            reason = reason or f"decoding fails. {failed[0].message}"
        diagnosis.probes[probe.name] = reason or probe.lacks(latent, split)
    return diagnosis


def examine(job: Job) -> list[Diagnosis]:
    if job.corpus:
        job.corpus[job.settings.split]  # bad data is no fault of a checkpoint
    return [_examine(checkpoint, job) for checkpoint in job.checkpoints]


def _examine(checkpoint: object, job: Job) -> Diagnosis:
    from vaeprobe.api.weight_changes import refresh

    model, notes = checkpoint, list(job.notes)
    if isinstance(checkpoint, str):
        try:
            model = loading.open_model(checkpoint, job.settings, job.corpus)
        except ProbeError as error:
            return _unloadable(checkpoint, job, error)
    else:
        refresh(model)
    job.protect(loading.files_of(model))
    corpus, name = job.corpus, job.settings.split
    if corpus is None:
        with suppress(InputError):  # the checks can do without the run's own data
            if (recorded := loading.recorded_corpus(model, job.settings)) and recorded[name]:
                corpus = recorded
                notes.append(f"Data: {corpus.source}, as the checkpoint records.")
    split = loading.prepared(model, corpus, name)[name] if corpus else None
    diagnosis = diagnose(model, [row.text for row in split.shuffled[:PREFLIGHT_ROWS]] if split else [], split)
    return replace(diagnosis, notes=[*diagnosis.notes, *notes])


def _unloadable(name: str, job: Job, error: ProbeError) -> Diagnosis:
    from vaeprobe.adapters import Source, identify
    from vaeprobe.engine.pickles import trusting

    settings = job.settings
    source = Source(name, Path(name), allow_pickle=settings.allow_pickle, model=settings.model)
    with trusting(settings.trusts_pickles):
        family, notes = identify(source, settings.adapter)
    return Diagnosis(
        Checkpoint(path=name or settings.adapter, family=family),
        loaded=False,
        notes=[*notes, *job.notes],
        checks=[Check("loading", "failed", error.cause, error.fix)],
        exit_code=error.exit_code,
    )
