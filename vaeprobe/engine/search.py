"""Greedy, sampled and beam search over any step function, many documents at a time.

The hypotheses stay on the model's device. Dropping the finished ones means waiting for a GPU, so there it is done
at a few steps only. In between they are carried along, fed their last word again, and count for nothing.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from vaeprobe.engine import noise
from vaeprobe.engine.checks import require_finite, require_shape
from vaeprobe.protocols import StepDecoder
from vaeprobe.protocols.capacity import with_float64

BLOCK = 64
FIRST_WAIT, WAIT_GROWTH = 8, 1.5  # so a GPU is waited for nine times in 200 steps
UNWRITTEN = -1
_BITS = 1 / math.log(2)  # in a nat


class _Following(NamedTuple):
    words: Tensor  # [rows, k], the likeliest first
    log_probs: Tensor  # of those
    odds: Tensor  # [rows, vocabulary], proportional to the probabilities


def walk(
    model: StepDecoder, z: Tensor, sources: Sequence[str], streams: NDArray[np.uint64] | None = None
) -> list[list[int]]:
    """Greedy decoding, or sampling when given each document's stream of random numbers."""
    space, device = model.token_space, z.device
    uniform = None if streams is None else noise.source(streams, with_float64(device))
    live = torch.arange(len(z), device=device)
    written, faults = live.new_empty(len(z), 0), torch.zeros(len(z), device=device)
    tokens, going = torch.full_like(live, space.start_id), torch.ones_like(live, dtype=torch.bool)
    state = model.start(z, sources)
    for step, may_wait in _steps(space.max_steps, device):
        following, state = _next(model, state, tokens, 1)
        faults[live] += following.log_probs[:, 0].where(going, 0)
        words = following.words[:, 0]
        if uniform is not None:
            words = _invert_distribution(following.odds, uniform(1)[live.to(with_float64(device))])
        going &= (words != _end_id(model)) & faults[live].isfinite()
        written = functional.pad(written, (0, 1), value=UNWRITTEN)
        written[live, step], tokens = words.where(going, UNWRITTEN), words.where(going, tokens)
        if may_wait and len(rows := going.nonzero()[:, 0]) < len(live):
            if not len(rows):
                break
            live, tokens, going, state = live[rows], tokens[rows], going[rows], take_rows(state, rows)
    return _outputs(written, faults, sources)


def beam_search(model: StepDecoder, z: Tensor, sources: Sequence[str], width: int) -> list[list[int]]:
    """The rule of He et al.'s code: no length penalty, each finished hypothesis takes one of the
    `width` places for good, and the best finished one wins. At the step limit the live ones compete too.
    """
    space, device, count = model.token_space, z.device, len(z)
    k, ranks = min(width, space.size), torch.arange(width, device=device)
    written = ranks.new_empty(count, 0)  # the best finished hypothesis
    best, faults = torch.full((count,), -math.inf, device=device), torch.zeros(count, device=device)
    places = torch.full((count,), width, device=device)

    # One row per hypothesis. `slot` is its document among the `active` ones, and `rank` its place there.
    active = slot = torch.arange(count, device=device)
    rank, scores = torch.zeros_like(slot), torch.zeros(count, device=device)
    history = torch.full((count, 1), space.start_id, device=device)
    state = model.start(z, sources)
    for step, may_wait in _steps(space.max_steps, device):
        (words, word_scores, _), state = _next(model, state, history[:, -1], k)

        # Lay each document's candidates side by side and keep as many as it has places.
        grid = scores.new_full((len(active), width, k), -math.inf)
        grid[slot, rank] = (scores[:, None] + word_scores).where(scores[:, None].isfinite(), -math.inf)
        faults[active] += grid.amax((1, 2)).clamp(min=0)
        row_at = slot.new_zeros(len(active), width)
        row_at[slot, rank] = torch.arange(len(slot), device=device)
        totals, picks = grid.flatten(1).topk(width)  # [documents, width], best first
        parents = row_at.gather(1, picks // k)
        tokens = words[parents, picks % k]
        kept = (ranks < places[active, None]) & totals.isfinite()

        at_end = tokens == _end_id(model)
        finished = kept if step == space.max_steps - 1 else kept & at_end
        places[active] -= finished.sum(1)
        top, column = totals.where(finished, -math.inf).max(1, keepdim=True)
        last = tokens.where(~at_end, UNWRITTEN).gather(1, column)
        winners = torch.cat([history[parents.gather(1, column)[:, 0], 1:], last], dim=1)
        written = functional.pad(written, (0, 1), value=UNWRITTEN)
        written[active] = winners.where(top > best[active, None], written[active])
        best[active] = best[active].maximum(top[:, 0])

        # Scores only fall, so a document is settled once no live hypothesis beats its best finished one.
        going = kept & ~finished
        going &= (going & (totals > best[active, None])).any(1, keepdim=True)
        if may_wait:
            before, rank = going.nonzero(as_tuple=True)
            if not len(rank):
                break
            unsettled, slot = before.unique_consecutive(return_inverse=True)
            active = active[unsettled]
        else:
            before = slot = torch.arange(len(active) * width, device=device) // width
            rank = ranks.repeat(len(active))
        rows, scores = parents[before, rank], totals.where(going, -math.inf)[before, rank]
        fed = tokens[before, rank].where(going[before, rank], history[rows, -1])
        history, state = torch.cat([history[rows], fed[:, None]], dim=1), take_rows(state, rows)
    return _outputs(written, faults, sources)


def top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`values.topk(k)` for wide rows. The k best lie in the k blocks with the highest maxima, and on a
    CPU those maxima cost a fraction of a full selection."""
    rows, size = values.shape
    blocks = size // BLOCK
    if values.device.type != "cpu" or blocks < 4 * k:
        return values.topk(k)
    chosen = values[:, : blocks * BLOCK].view(rows, blocks, BLOCK).amax(2).topk(k).indices
    inside = (chosen[:, :, None] * BLOCK + torch.arange(BLOCK)).flatten(1)
    columns = torch.cat([inside, torch.arange(blocks * BLOCK, size).expand(rows, -1)], dim=1)
    best, picks = values.gather(1, columns).topk(k)
    return best, columns.gather(1, picks)


def take_rows(state: Any, rows: Tensor) -> Any:
    if state is None:
        return None
    if isinstance(state, Tensor):
        return state[rows]
    if hasattr(state, "take_rows"):
        return state.take_rows(rows)
    parts = [take_rows(part, rows) for part in state]
    return type(state)(*parts) if hasattr(state, "_fields") else type(state)(parts)


def _steps(limit: int, device: torch.device) -> Iterator[tuple[int, bool]]:
    """Each step, and whether the device may be waited for after it."""
    due = FIRST_WAIT
    for step in range(limit):
        yield step, device.type == "cpu" or step + 1 == due
        due = int(due * WAIT_GROWTH) if step + 1 == due else due


def _end_id(model: StepDecoder) -> int:
    return UNWRITTEN if model.token_space.end_id is None else model.token_space.end_id


def _outputs(written: Tensor, faults: Tensor, sources: Sequence[str]) -> list[list[int]]:
    """`faults` holds NaN for a document whose logits had a NaN or +inf, which spoils a whole row."""
    require_finite("the logits", faults, sources)
    return [[token for token in row if token != UNWRITTEN] for row in written.tolist()]


def _next(model: StepDecoder, state: Any, tokens: Tensor, k: int) -> tuple[_Following, Any]:
    """The next token's distribution. The unknown token is removed before the softmax."""
    space = model.token_space
    logits, state = model.step(state, tokens)
    logits = require_shape("the logits", logits, (len(tokens), space.size)).to(tokens.device, torch.float32)
    if logits.stride(0) < space.size:  # rows that overlap cannot be changed in place
        logits = logits.contiguous()
    if space.unknown_id is not None:
        logits[:, space.unknown_id] = -math.inf
    best, words = top_k(logits, k)
    peak = best[:, :1]
    odds = logits.sub_(peak).mul_(_BITS).exp2_()  # on a CPU, half the time of log_softmax
    return _Following(words, best - peak - odds.sum(1, keepdim=True).log(), odds), state


def _invert_distribution(odds: Tensor, draws: Tensor) -> Tensor:
    """The word at which each row's distribution reaches its draw, for draws [rows, 1]."""
    cumulative = odds.to(draws.device).cumsum(1, dtype=torch.float64)
    return torch.searchsorted(cumulative, draws * cumulative[:, -1:])[:, 0].to(odds.device)
