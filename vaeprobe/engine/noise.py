"""Random numbers that belong to a document, so that no batch size, row order or device can change them."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vaeprobe.corpus.documents import SPLITS, Row, hash64
from vaeprobe.protocols.capacity import Device
from vaeprobe.protocols.distributions import Uniform

# SplitMix64 (Steele et al. 2014), in torch's signed integers, whose sums and products have the same bits.
_GOLDEN, _FIRST, _SECOND = (
    number - 2**64 for number in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def streams(rows: Sequence[Row], seed: int, purpose: str) -> NDArray[np.uint64]:
    """One stream of random numbers per row, from the seed, its split, its text and its occurrence."""
    salts = {split: hash64(f"{seed}/{purpose}/{split}") for split in {*SPLITS, *(row.split for row in rows)}}
    keys = np.fromiter((row.key ^ salts[row.split] for row in rows), dtype=np.uint64, count=len(rows))
    return _mix(_states(keys, "cpu")).numpy().view(np.uint64)


def uniform(sources: NDArray[np.uint64], count: int) -> Tensor:
    """The first `count` numbers of each stream, [streams, count], in float64 inside (0, 1)."""
    return source(sources)(count)


def source(streams: NDArray[np.uint64], device: Device = "cpu") -> Uniform:
    """What a distribution samples with. Each call goes on where the last one stopped."""
    states, used = _states(streams, device), 0

    def draw(count: int) -> Tensor:
        nonlocal used
        steps = torch.arange(used + 1, used + count + 1, device=states.device)
        used += count
        return _shifted(_mix(states[:, None] + _GOLDEN * steps), 12).double().add_(0.5).div_(2.0**52)

    return draw


def normal(sources: NDArray[np.uint64], shape: Sequence[int]) -> Tensor:
    """Standard normal numbers, [streams, *shape], in float64."""
    values: Tensor = torch.special.ndtri(uniform(sources, math.prod(shape)))
    return values.view(len(sources), *shape)


def _states(streams: NDArray[np.uint64], device: Device) -> Tensor:
    return torch.from_numpy(streams.astype(np.int64)).to(device)


def _mix(state: Tensor) -> Tensor:
    for bits, factor in ((30, _FIRST), (27, _SECOND)):
        state = _shifted(state, bits).bitwise_xor_(state).mul_(factor)
    return _shifted(state, 31).bitwise_xor_(state)


def _shifted(state: Tensor, bits: int) -> Tensor:
    """To the right, as if it had no sign."""
    return (state >> bits).bitwise_and_(2 ** (64 - bits) - 1)
