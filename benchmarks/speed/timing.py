"""Timing two sides in turn, so that a noisy machine slows both."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from vaeprobe.reference_models.products import product


@dataclass(frozen=True)
class Side:
    run: Callable[[], Any]
    units: int = 1  # rows or steps; a slow baseline gets fewer


@dataclass(frozen=True)
class Job:
    plain: Side
    ours: Side
    agreement: Callable[[Any, Any], str]  # from the two sides' results
    operations: Callable[[], float] | None = None  # floating-point operations in our matrix products


def seconds(function: Callable[[], Any]) -> tuple[float, Any]:
    """On one thread, processor time, which other programs disturb less."""
    on_gpu = torch.cuda.is_initialized()
    clock = time.process_time if torch.get_num_threads() == 1 and not on_gpu else time.perf_counter
    start = clock()
    result = function()
    if on_gpu:
        torch.cuda.synchronize()
    return clock() - start, result


def matrix_product_rate(device: str) -> float:
    """Operations a second of a large float32 product: the best of several."""
    left, right = (torch.randn(2048, 1024, device=device) for _ in range(2))
    return 2 * 2048 * 1024 * 2048 / min(seconds(lambda: product(left, right))[0] for _ in range(4))


def measure(job: Job, repeats: int, device: str) -> dict[str, Any]:
    rounds = []
    for _ in range(repeats):
        plain_time, expected = seconds(job.plain.run)
        limit = matrix_product_rate(device)
        _reset_peak_memory()
        our_time, found = seconds(job.ours.run)
        rounds.append((job.plain.units / plain_time, job.ours.units / our_time, our_time * limit, limit))
    plain, ours, possible, limit = map(statistics.median, zip(*rounds, strict=True))
    return {
        "peak_mb": peak_memory_mb(),
        "plain": plain,
        "ours": ours,
        "ratio": statistics.median(ours / plain for plain, ours, *_ in rounds),
        "share": job.operations() / possible if job.operations else None,
        "limit": limit,
        "agreement": job.agreement(expected, found),
    }


def peak_memory_mb() -> float:
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 1024)


def _reset_peak_memory() -> None:
    """Linux can forget the process's peak; elsewhere it includes the baseline's."""
    reset = Path("/proc/self/clear_refs")
    if reset.exists():
        reset.write_text("5")
