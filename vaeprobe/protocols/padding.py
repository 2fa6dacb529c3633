"""Ragged lists of ids as one tensor."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor


def pad(rows: Sequence[Sequence[int]], value: int = 0) -> tuple[Tensor, Tensor]:
    """The rows padded on the right, [batch, longest], and their lengths, both on the CPU."""
    lengths = np.fromiter(map(len, rows), dtype=np.int64, count=len(rows))
    padded = np.full((len(rows), lengths.max(initial=0)), value, dtype=np.int64)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = np.fromiter(chain(*rows), dtype=np.int64)
    return torch.from_numpy(padded), torch.from_numpy(lengths)
