"""A typed function for each built-in probe. `run_probe` runs any by its name. No config file is read."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from vaeprobe.api.job import plan
from vaeprobe.api.options import Checkpoint, Checkpoints, Data, Options, OptionsButData
from vaeprobe.api.reports import Report
from vaeprobe.api.runner import run
from vaeprobe.utils.arguments import checked

if TYPE_CHECKING:
    from vaeprobe.api.exporting import Export


@checked
def report(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """Everything that applies, led by a verdict."""
    return run(plan("report", checkpoints, settings))


@checked
def run_probe(name: str, checkpoints: Checkpoints = None, **settings: Any) -> Report:
    """One probe, built in or from another package. It takes the common options and the probe's own."""
    return run(plan(name, checkpoints, settings), [name])


@checked
def verdict(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """Local, global, a copy or collapsed?"""
    return run_probe("verdict", checkpoints, **settings)


@checked
def budget(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """Of the nats that z gives the decoder, how many go to the label, the opening, the length and the rest?"""
    return run_probe("budget", checkpoints, **settings)


@checked
def memorization(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """How often do reconstructions keep the first word and the length?"""
    return run_probe("memorization", checkpoints, **settings)


@checked
def position(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """Where in the sentence does the latent lower the loss?"""
    return run_probe("position", checkpoints, **settings)


@checked
def ssl(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """How well do μ and z predict the label, from 5 labels a class to all?"""
    return run_probe("ssl", checkpoints, **settings)


@checked
def pooling(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """Which max-pooled components are tied to one position?"""
    return run_probe("pooling", checkpoints, **settings)


@checked
def agreement(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """Does a classifier give the reconstruction the source's label?"""
    return run_probe("agreement", checkpoints, **settings)


@checked
def likelihood(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """Rate, distortion, importance-weighted perplexity, active units and mutual information."""
    return run_probe("likelihood", checkpoints, **settings)


@checked
def samples(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """Sources beside reconstructions."""
    return run_probe("samples", checkpoints, **settings)


@checked
def content(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """How much does z tell about the first word, the length, the other words and the label?"""
    return run_probe("content", checkpoints, **settings)


@checked
def saliency(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """Which words move the posterior, and which does z move? `text` shows sentences of your own."""
    return run_probe("saliency", checkpoints, **settings)


@checked
def robustness(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """How much noise does decoding survive?"""
    return run_probe("robustness", checkpoints, **settings)


@checked
def locality(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """Which words does each latent vector hold?"""
    return run_probe("locality", checkpoints, **settings)


@checked
def dataset(data: Data, **settings: Unpack[OptionsButData]) -> Report:
    """Would the first three words give the label away on this corpus?"""
    return run_probe("dataset", data=data, **settings)


@checked
def paraphrase(
    checkpoints: Checkpoints = None,
    *,
    add: Sequence[str] | None = None,
    remove: Sequence[str] | None = None,
    replace: Sequence[str] | Mapping[str, str] | None = None,
    **settings: Unpack[Options],
) -> Report:
    """Quality, bag use and control of a paraphrase model.

    With `text`, shows those sentences alone. `add`, `remove` and `replace` ({old: new}) then edit their bags.
    """
    return run_probe("paraphrase", checkpoints, add=add, remove=remove, replace=replace, **settings)


@checked
def export(checkpoint: Checkpoint | None = None, **settings: Unpack[Options]) -> "Export":
    """Each document's posterior and token losses, and with `decode` its reconstruction."""
    from vaeprobe.api.exporting import export_job

    return export_job(plan("export", checkpoint, settings))
