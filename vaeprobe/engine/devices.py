"""Choosing where tensors live, and how exactly they are multiplied there."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from vaeprobe.utils.errors import InputError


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
    parts = [
        (backends.cuda, "matmul"),
        (backends.mkldnn, "matmul"),
        (backends.cudnn, "conv"),
        (backends.cudnn, "rnn"),
    ]
    newer = [getattr(owner, name) for owner, name in parts] if hasattr(backends, "fp32_precision") else []
    with ExitStack() as restore:
        for switch in newer:
            restore.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
        with suppress(RuntimeError):
            restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        with suppress(RuntimeError):
            restore.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
            backends.cudnn.allow_tf32 = False
        for switch in newer:
            switch.fp32_precision = "ieee"
        yield
