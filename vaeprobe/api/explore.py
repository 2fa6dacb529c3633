"""What lies between and around codes: one function per subcommand of `probe explore`.

Each takes checkpoints and settings as the probes do, and `text` for sentences of your own. Texts and
coordinates are in `report.runs[0].details["explore"][NAME]`.
"""

from collections.abc import Sequence
from typing import Any

from vaeprobe.api.job import Job, plan
from vaeprobe.api.runner import run
from vaeprobe.api.sentences import SentenceJob
from vaeprobe.probe.explore import REQUEST, Request
from vaeprobe.results import Report
from vaeprobe.utils.arguments import checked

__all__ = [
    "arithmetic",
    "disentanglement",
    "interpolate",
    "map",
    "neighbours",
    "prior",
    "sample",
    "transfer",
    "traverse",
]


@checked
def interpolate(checkpoints: Any = None, *, steps: int = Request.steps, **settings: Any) -> Report:
    """Texts on the line between two codes, and how smoothly they change."""
    return _explore(Request("interpolate", steps=steps), checkpoints, settings)


@checked
def traverse(
    checkpoints: Any = None,
    *,
    dimension: int | Sequence[int] = (),
    count: int = Request.count,
    steps: int = Request.steps,
    **settings: Any,
) -> Report:
    """Sweep one dimension at a time: those named, or the `count` most active."""
    dimensions = tuple(dimension) if isinstance(dimension, list | tuple | range) else (dimension,)
    return _explore(Request("traverse", steps, count, dimensions), checkpoints, settings)  # type: ignore[arg-type]


@checked
def arithmetic(checkpoints: Any = None, **settings: Any) -> Report:
    """Decode sums and differences of two or three sentences' codes."""
    return _explore(Request("arithmetic"), checkpoints, settings)


@checked
def neighbours(checkpoints: Any = None, *, count: int = Request.count, **settings: Any) -> Report:
    """The documents with the nearest codes, and what they have in common."""
    return _explore(Request("neighbours", count=count), checkpoints, settings)


@checked
def sample(checkpoints: Any = None, *, count: int = Request.count, **settings: Any) -> Report:
    """Texts from the prior, and how varied they are."""
    return _explore(Request("sample", count=count), checkpoints, settings)


@checked
def transfer(
    checkpoints: Any = None,
    *,
    to: str | int | None = None,
    strength: float = Request.strength,
    count: int = Request.count,
    **settings: Any,
) -> Report:
    """Change the label by adding an attribute vector: how often it works, and what it keeps."""
    request = Request("transfer", count=count, to=None if to is None else str(to), strength=strength)
    return _explore(request, checkpoints, settings)


@checked
def map(checkpoints: Any = None, *, method: str = Request.method, **settings: Any) -> Report:
    """The codes in two dimensions, coloured by label, first word and length."""
    return _explore(Request("map", method=method), checkpoints, settings)


@checked
def prior(checkpoints: Any = None, **settings: Any) -> Report:
    """How far the aggregate posterior is from the prior."""
    return _explore(Request("prior"), checkpoints, settings)


@checked
def disentanglement(checkpoints: Any = None, **settings: Any) -> Report:
    """MIG and DCI over the label, the first word and the length."""
    return _explore(Request("disentanglement"), checkpoints, settings)


def run_request(job: Job, request: Request) -> Report:
    return run(SentenceJob.of(job, {REQUEST: request}), ["explore"])


def _explore(request: Request, checkpoints: Any, settings: dict[str, Any]) -> Report:
    return run_request(plan(f"explore {request.tool}", checkpoints, settings), request)
