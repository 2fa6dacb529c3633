"""What lies between and around codes: one function per subcommand of `probe explore`.

Each takes checkpoints and settings as the probes do, and `text` for sentences of your own. Texts and
coordinates are in `report.runs[0].details["explore"][NAME]`.
"""

from collections.abc import Sequence
from typing import Literal, Unpack

from vaeprobe.api.job import plan
from vaeprobe.api.options import Checkpoints, Options
from vaeprobe.api.reports import Report
from vaeprobe.api.runner import run
from vaeprobe.probe.explore import Request
from vaeprobe.utils.arguments import checked

__all__ = [
    "arithmetic",
    "disentanglement",
    "erase",
    "interpolate",
    "map",
    "neighbours",
    "prior",
    "sample",
    "transfer",
    "traverse",
]


@checked
def interpolate(
    checkpoints: Checkpoints = None, *, steps: int = Request.steps, **settings: Unpack[Options]
) -> Report:
    """Texts on the line between two codes, and how smoothly they change."""
    return _explore("interpolate", checkpoints, settings, steps=steps)


@checked
def traverse(
    checkpoints: Checkpoints = None,
    *,
    dimension: int | Sequence[int] = (),
    count: int = Request.count,
    steps: int = Request.steps,
    **settings: Unpack[Options],
) -> Report:
    """Sweep one dimension at a time: those named, or the `count` most active."""
    return _explore("traverse", checkpoints, settings, steps=steps, count=count, dimension=dimension)


@checked
def arithmetic(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """Decode sums and differences of two or three sentences' codes."""
    return _explore("arithmetic", checkpoints, settings)


@checked
def neighbours(
    checkpoints: Checkpoints = None, *, count: int = Request.count, **settings: Unpack[Options]
) -> Report:
    """The documents with the nearest codes, and what they have in common."""
    return _explore("neighbours", checkpoints, settings, count=count)


@checked
def sample(
    checkpoints: Checkpoints = None, *, count: int = Request.count, **settings: Unpack[Options]
) -> Report:
    """Texts from the prior, and how varied they are."""
    return _explore("sample", checkpoints, settings, count=count)


@checked
def transfer(
    checkpoints: Checkpoints = None,
    *,
    to: str | int | None = None,
    strength: float = Request.strength,
    count: int = Request.count,
    **settings: Unpack[Options],
) -> Report:
    """Change the label by adding an attribute vector: how often it works, and what it keeps."""
    return _explore("transfer", checkpoints, settings, count=count, to=to, strength=strength)


@checked
def erase(
    checkpoints: Checkpoints = None, *, concept: str | Sequence[str] = (), **settings: Unpack[Options]
) -> Report:
    """Erase `first_word`, `length` or `label` from z, by default each in turn, beside a random subspace."""
    return _explore("erase", checkpoints, settings, concept=concept)


@checked
def map(
    checkpoints: Checkpoints = None,
    *,
    method: Literal["pca", "tsne"] = Request.method,
    **settings: Unpack[Options],
) -> Report:
    """The codes in two dimensions, coloured by label, first word and length."""
    return _explore("map", checkpoints, settings, method=method)


@checked
def prior(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """How far the aggregate posterior is from the prior."""
    return _explore("prior", checkpoints, settings)


@checked
def disentanglement(checkpoints: Checkpoints = None, **settings: Unpack[Options]) -> Report:
    """MIG and DCI over the label, the first word and the length."""
    return _explore("disentanglement", checkpoints, settings)


def _explore(tool: str, checkpoints: Checkpoints, settings: Options, **own: object) -> Report:
    return run(plan(f"explore {tool}", checkpoints, {**settings, **own, "tool": tool}), ["explore"])
