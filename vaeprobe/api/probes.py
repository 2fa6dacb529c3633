"""One function per probe.

`checkpoints` is a path, a live adapter, or a list of them. The keyword arguments are the command line's options
(the fields of `Settings`); `data` may also be a `Corpus` or a list of texts. No config file is read.
"""

from typing import TYPE_CHECKING, Any

from vaeprobe.api.job import Job, plan
from vaeprobe.api.runner import model_warnings, picked, refused, run
from vaeprobe.results import Report
from vaeprobe.utils.errors import CannotRunError, InputError

if TYPE_CHECKING:
    from vaeprobe.api.exporting import Export


def report(checkpoints: Any = None, **settings: Any) -> Report:
    """Everything that applies, led by a verdict."""
    return run(plan("report", checkpoints, settings))


def budget(checkpoints: Any = None, **settings: Any) -> Report:
    """Of the nats that z gives the decoder, how many go to the label, the opening, the length and the rest?"""
    return run_one("budget", checkpoints, settings)


def memorization(checkpoints: Any = None, **settings: Any) -> Report:
    """How often do reconstructions keep the first word and the length?"""
    return run_one("memorization", checkpoints, settings)


def position(checkpoints: Any = None, **settings: Any) -> Report:
    """Where in the sentence does the latent lower the loss?"""
    return run_one("position", checkpoints, settings)


def ssl(checkpoints: Any = None, **settings: Any) -> Report:
    """How well do μ and z predict the label, from 5 labels a class to all?"""
    return run_one("ssl", checkpoints, settings)


def pooling(checkpoints: Any = None, **settings: Any) -> Report:
    """Which max-pooled components are tied to one position?"""
    return run_one("pooling", checkpoints, settings)


def agreement(checkpoints: Any = None, **settings: Any) -> Report:
    """Does a classifier give the reconstruction the source's label?"""
    return run_one("agreement", checkpoints, settings)


def likelihood(checkpoints: Any = None, **settings: Any) -> Report:
    """Rate, distortion, importance-weighted perplexity, active units and mutual information."""
    return run_one("likelihood", checkpoints, settings)


def samples(checkpoints: Any = None, **settings: Any) -> Report:
    """Sources beside reconstructions."""
    return run_one("samples", checkpoints, settings)


def dataset(data: Any, **settings: Any) -> Report:
    """Would the first three words give the label away on this corpus?"""
    return run_one("dataset", None, {"data": data, **settings})


def export(checkpoint: Any = None, **settings: Any) -> "Export":
    """Each document's posterior and token losses, and with `decode` its reconstruction."""
    return export_rows(plan("export", checkpoint, settings))


def run_one(probe: str, checkpoints: Any, settings: dict[str, Any]) -> Report:
    return run(plan(probe, checkpoints, settings), [probe])


def export_rows(job: Job) -> "Export":
    from vaeprobe.api.exporting import collect

    if len(job.checkpoints) > 1:
        raise InputError("An export holds the numbers of one checkpoint.", "Name one.")
    study = next(job.studies())
    try:
        return collect(study, [*model_warnings(study), *job.notes, *picked(study, job)])
    except CannotRunError as refusal:
        raise refused(job, refusal) from None
