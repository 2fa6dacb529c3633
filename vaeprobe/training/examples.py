"""A split kept on the device, and batches cut from it without waiting for the device."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Batch = dict[str, Tensor]
Indices = NDArray[np.int64]


class Ragged:
    """Lists of ids, stored end to end."""

    def __init__(self, rows: Sequence[Sequence[int]], device: str) -> None:
        self.lengths: Indices = np.fromiter(map(len, rows), dtype=np.int64, count=len(rows))
        self._ids = torch.from_numpy(np.fromiter(chain(chain.from_iterable(rows), [0]), np.int32)).to(device)
        self._lengths = torch.from_numpy(self.lengths).to(device)
        self._starts = self._lengths.cumsum(0) - self._lengths

    def take(self, rows: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """The rows padded with 0, [batch, width], and their lengths."""
        steps = torch.arange(width, device=rows.device)
        lengths = self._lengths[rows]
        places = torch.where(steps < lengths[:, None], self._starts[rows, None] + steps, len(self._ids) - 1)
        return self._ids[places].long(), lengths


@dataclass(frozen=True)
class Examples:
    """Columns with one entry an example. In a batch, a ragged column `x` comes with `x_lengths`."""

    columns: Mapping[str, Ragged | Tensor]
    lengths: Indices  # examples of about the same length share a batch, so hardly any padding is computed
    device: str

    def __len__(self) -> int:
        return len(self.lengths)

    def groups(self, batch_size: int, seed: int | None = None) -> list[Indices]:
        """The examples of each batch: shuffled by `seed`, or without one in order of length."""
        random = np.random.default_rng(seed or 0)
        order = np.arange(len(self)) if seed is None else random.permutation(len(self))
        order = order[np.argsort(self.lengths[order], kind="stable")]
        groups = [order[first : first + batch_size] for first in range(0, len(order), batch_size)]
        return groups if seed is None else [groups[index] for index in random.permutation(len(groups))]

    def batches(self, groups: Sequence[Indices]) -> Iterator[tuple[Batch, int]]:
        """Each group's batch and size."""
        if not groups:
            return
        on_device = torch.from_numpy(np.concatenate(groups)).to(self.device).split(list(map(len, groups)))
        for group, rows in zip(groups, on_device, strict=True):
            batch = {}
            for name, column in self.columns.items():
                if isinstance(column, Ragged):
                    width = max(1, int(column.lengths[group].max()))
                    batch[name], batch[f"{name}_lengths"] = column.take(rows, width)
                else:
                    batch[name] = column[rows]
            yield batch, len(group)
