"""Choosing where tensors live."""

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
