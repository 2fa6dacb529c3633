"""Probe a model in the middle of training, and leave no trace on the run."""

import inspect
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

from vaeprobe.adapters.reference import ReferenceAdapter
from vaeprobe.api.comparing import probe_names
from vaeprobe.api.job import plan
from vaeprobe.api.runner import run
from vaeprobe.errors import CannotRunError

DEFAULT_PROBES = ("memorization", "position", "likelihood")
SEARCH_DEPTH = 4


def measure(
    model: Any, data: Any, probes: Sequence[str] | str | None = None, **settings: Any
) -> dict[str, float]:
    """A live adapter's metrics by name, for any logger. Pass `limit` to keep it quick.

    Its networks run in evaluation mode, and get their modes back; so do all random generators. Nothing is
    cached, because the weights change. A probe that is named in `probes` must be able to run.
    """
    named = probe_names(probes)
    with undisturbed(model):
        job = plan("report", model, {**settings, "data": data, "cache": False})
        report = run(job, named or DEFAULT_PROBES)
    for name in named or ():
        if reason := report.runs[0].skipped.get(name):
            raise CannotRunError(f"The probe {name} cannot run: {reason}.")
    return report.flat()


@contextmanager
def undisturbed(model: Any) -> Iterator[None]:
    # Each module's own flag, since parts may be frozen in evaluation mode.
    modes = {
        part: part.training for network in _networks(model, SEARCH_DEPTH, {}) for part in network.modules()
    }
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    on_mps = any(weight.is_mps for part in modes for weight in part.parameters(recurse=False))
    mps_state = torch.mps.get_rng_state() if on_mps else None
    _forget_tables(model)
    try:
        # A trainer's validation hook may run in inference mode, where the label classifier could not learn.
        with torch.random.fork_rng(gpus, device_type="cuda"), torch.inference_mode(False):
            for part in modes:
                part.training = False
            yield
    finally:
        for part, training in modes.items():
            part.training = training
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        if mps_state is not None:
            torch.mps.set_rng_state(mps_state)
        _forget_tables(model)


def _networks(owner: Any, depth: int, seen: dict[int, int]) -> Iterator[nn.Module]:
    """The modules that an adapter is, holds, or names in its methods."""
    if seen.get(id(owner), -1) >= depth or inspect.ismodule(owner) or inspect.isclass(owner):
        return
    seen[id(owner)] = depth
    if isinstance(owner, nn.Module):
        yield owner
    if depth:
        for held in _held(owner, methods=depth == SEARCH_DEPTH):
            yield from _networks(held, depth - 1, seen)


def _held(owner: Any, methods: bool) -> list[Any]:
    if isinstance(owner, Mapping | list | tuple):
        items = owner.values() if isinstance(owner, Mapping) else owner
        return [item for item in items if isinstance(item, nn.Module)]
    if inspect.ismethod(owner):
        return [owner.__self__]
    if inspect.isfunction(owner):
        try:
            names = inspect.getclosurevars(owner)
        except ValueError:  # it names a variable that has no value yet
            return []
        return [*names.nonlocals.values(), *names.globals.values()]
    classes = [kind for kind in type(owner).__mro__ if kind is not nn.Module] if methods else []
    return [
        *getattr(owner, "__dict__", {}).values(),
        *(item for kind in classes for item in vars(kind).values()),
    ]


def _forget_tables(model: Any) -> None:
    """A loaded model that is trained further must not answer from tables made of its old weights."""
    if isinstance(model, ReferenceAdapter):
        for name, _ in inspect.getmembers(type(model), lambda member: isinstance(member, cached_property)):
            vars(model).pop(name, None)
