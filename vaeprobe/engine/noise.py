"""Random numbers that belong to a document, so that no batch size or row order can change them."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vaeprobe.corpus.documents import SPLITS, Row, hash64
from vaeprobe.protocols.distributions import Uniform

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def streams(rows: Sequence[Row], seed: int, purpose: str) -> NDArray[np.uint64]:
    """One stream of random numbers per row, from the seed, its split, its text and its occurrence."""
    salts = {split: hash64(f"{seed}/{purpose}/{split}") for split in {*SPLITS, *(row.split for row in rows)}}
    return _mix(np.fromiter((row.key ^ salts[row.split] for row in rows), dtype=np.uint64, count=len(rows)))


def uniform(sources: NDArray[np.uint64], count: int, skip: int = 0) -> Tensor:
    """`count` numbers of each stream after its first `skip`, [streams, count], in float64 inside (0, 1)."""
    bits = _mix(sources[:, None] + _GOLDEN * np.arange(skip + 1, skip + count + 1, dtype=np.uint64))
    return torch.from_numpy(((bits >> np.uint64(12)) + 0.5) / 2.0**52)


def source(streams: NDArray[np.uint64]) -> Uniform:
    """What a distribution samples with. Each call goes on where the last one stopped."""
    used = 0

    def draw(count: int) -> Tensor:
        nonlocal used
        used += count
        return uniform(streams, count, skip=used - count)

    return draw


def normal(sources: NDArray[np.uint64], shape: Sequence[int]) -> Tensor:
    """Standard normal numbers, [streams, *shape], in float64."""
    values: Tensor = torch.special.ndtri(uniform(sources, math.prod(shape)))
    return values.view(len(sources), *shape)


def _mix(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The output function of SplitMix64 (Steele et al. 2014)."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
