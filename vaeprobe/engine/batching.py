"""Length-sorted batches of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch

Result = TypeVar("Result")

MAX_PADDING = 0.25  # of a batch's longest row
MIN_ROWS_TO_SPLIT = 64  # below this, another call costs more than the padding


def alike(kinds: Sequence[int]) -> list[list[int]]:
    """The indices of each kind, such as a number of slots."""
    return [np.flatnonzero(np.equal(kinds, kind)).tolist() for kind in np.unique(kinds)]


def batches(
    lengths: Sequence[int], max_tokens: int, kinds: Sequence[int] | None = None
) -> Iterator[list[int]]:
    """Indices, longest first, with at most `max_tokens` tokens a batch, padding included. Kinds never mix."""
    if kinds is not None:
        for group in alike(kinds):
            for batch in batches([lengths[index] for index in group], max_tokens):
                yield [group[at] for at in batch]
        return
    sizes = np.maximum(np.asarray(lengths, dtype=np.int64), 1)
    order = np.argsort(-sizes, kind="stable")
    descending = -sizes[order]
    first = 0
    while first < len(order):
        longest = int(sizes[order[first]])
        similar = int(np.searchsorted(descending, -longest * (1 - MAX_PADDING), side="right"))
        last = min(first + max(1, max_tokens // longest), max(similar, first + MIN_ROWS_TO_SPLIT))
        yield order[first:last].tolist()
        first = last


def map_batches(
    function: Callable[[list[int]], Result],
    lengths: Sequence[int],
    max_tokens: int,
    kinds: Sequence[int] | None = None,
) -> Iterator[tuple[list[int], Result]]:
    """Apply `function` to each batch, without gradients. A batch too large for the GPU is halved."""
    most_tokens = max_tokens
    pending = list(batches(lengths, max_tokens, kinds))[::-1]
    while pending:
        batch = pending.pop()
        tokens = len(batch) * lengths[batch[0]]
        if tokens <= most_tokens or len(batch) == 1:
            try:
                with torch.no_grad():
                    result = function(batch)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                most_tokens = tokens // 2
            else:
                yield batch, result
                continue
        half = len(batch) // 2
        pending += [batch[half:], batch[:half]]


def rough_length(text: str) -> int:
    """A token count for batching alone. Scripts without spaces are measured in characters."""
    return max(text.count(" ") + 1, len(text) // 8) + 2
