"""Choosing where tensors live, and how exactly they are multiplied there."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from vaeprobe.utils.errors import InputError

_SWITCHES = (
    ("cuda", "matmul"),
    *(("cudnn", name) for name in ("conv", "rnn")),
    *(("mkldnn", name) for name in ("matmul", "conv", "rnn")),
)


def pick_device(name: str) -> str:
    """`auto` takes CUDA where there is one. Apple's `mps` is used only on request."""
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if not (number or "0").isdecimal() or int(number or 0) >= counts.get(kind, 0):
        raise InputError(f"The device {name} is not available here.", "Use --device cpu or --device auto.")
    return name


@contextmanager
def true_float32() -> Iterator[None]:
    """Without TF32, which cuDNN's layers use by default and which moves a token's loss by more than 1e-3.

    torch 2.9 added a second set of switches. Both are set, since it refuses to read one that the other contradicts.
    """
    backends: Any = torch.backends
    newer = [
        getattr(getattr(backends, owner), name)
        for owner, name in _SWITCHES * hasattr(backends, "fp32_precision")
    ]
    with ExitStack() as restore:
        for switch in newer:
            restore.callback(_put_back, switch, _state_of(switch))
        with suppress(RuntimeError):
            restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        with suppress(RuntimeError):
            restore.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
            backends.cudnn.allow_tf32 = False
        for switch in newer:
            if switch.fp32_precision != "ieee":
                switch.fp32_precision = "ieee"
        yield


@contextmanager
def without_cudnn() -> Iterator[None]:
    """Not by `cudnn.flags`, which also sets TF32, and raises where torch's two sets of switches differ."""
    with ExitStack() as restore:
        restore.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
        torch.backends.cudnn.enabled = False
        yield


def _state_of(switch: Any) -> tuple[str, bool]:
    """Its value, and whether that is inherited, which shows only when the switches above it are turned."""
    backends: Any = torch.backends
    value, seen = switch.fp32_precision, set()
    top, backends.fp32_precision = backends.fp32_precision, "none"
    cuda = backends.cudnn.fp32_precision
    for trial in ("ieee", "tf32"):
        backends.fp32_precision = backends.cudnn.fp32_precision = trial
        seen.add(switch.fp32_precision)
    backends.fp32_precision, backends.cudnn.fp32_precision = top, cuda
    return value, len(seen) > 1


def _put_back(switch: Any, state: tuple[str, bool]) -> None:
    for value in ("none", state[0]):  # the first makes it inherit
        if _state_of(switch) != state:
            switch.fp32_precision = value
