"""Greedy, sampled and beam search over any step function, many documents at a time.

The hypotheses are kept on the CPU. A step then waits for the device once, and not at each choice among them.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vaeprobe.engine import noise
from vaeprobe.engine.checks import require_finite, require_shape
from vaeprobe.protocols import StepDecoder

BLOCK = 64
_BITS = 1 / math.log(2)  # in a nat


class _Following(NamedTuple):
    words: Tensor  # [rows, k], the likeliest first
    log_probs: Tensor  # of those
    odds: Tensor  # [rows, vocabulary], proportional to the probabilities, on the model's device


def walk(
    model: StepDecoder, z: Tensor, sources: Sequence[str], streams: NDArray[np.uint64] | None = None
) -> list[list[int]]:
    """Greedy decoding, or sampling when given each document's stream of random numbers."""
    space = model.token_space
    outputs: list[list[int]] = [[] for _ in sources]
    live = torch.arange(len(z))
    tokens = torch.full_like(live, space.start_id)
    state = model.start(z, sources)
    for step in range(space.max_steps):
        following, state = _next(model, state, tokens.to(z.device), live, sources, 1)
        if streams is None:
            tokens = following.words[:, 0]
        else:
            draws = noise.uniform(streams[live.tolist()], 1, skip=step)[:, 0]
            tokens = _invert_distribution(following.odds, draws)
        if space.end_id is not None and (tokens == space.end_id).any():
            going = (tokens != space.end_id).nonzero()[:, 0]
            if not len(going):
                break
            live, tokens, state = live[going], tokens[going], take_rows(state, going.to(z.device))
        for document, token in zip(live.tolist(), tokens.tolist(), strict=True):
            outputs[document].append(token)
    return outputs


def beam_search(model: StepDecoder, z: Tensor, sources: Sequence[str], width: int) -> list[list[int]]:
    """The rule of He et al.'s code: no length penalty, each finished hypothesis takes one of the
    `width` places for good, and the best finished one wins. At the step limit the live ones compete too.
    """
    space, device, count = model.token_space, z.device, len(z)
    k = min(width, space.size)
    outputs: list[list[int]] = [[] for _ in sources]
    best = torch.full((count,), -math.inf)  # of the finished hypotheses
    places = torch.full((count,), width)

    # One row per live hypothesis, grouped by document; `rank` is its place within the document.
    document = torch.arange(count)
    rank, scores = torch.zeros_like(document), torch.zeros(count)
    history = torch.full((count, 1), space.start_id)
    state = model.start(z, sources)
    for step in range(space.max_steps):
        (words, word_scores, _), state = _next(model, state, history[:, -1].to(device), document, sources, k)

        # Lay each document's candidates side by side and keep as many as it has places.
        active, slot = document.unique_consecutive(return_inverse=True)
        grid = scores.new_full((len(active), width, k), -math.inf)
        grid[slot, rank] = scores[:, None] + word_scores
        row_at = torch.zeros((len(active), width), dtype=torch.long)
        row_at[slot, rank] = torch.arange(len(document))
        totals, picks = grid.flatten(1).topk(width)  # [documents, width], best first
        parents = row_at.gather(1, picks // k)
        tokens = words[parents, picks % k]
        kept = (torch.arange(width) < places[active, None]) & totals.isfinite()

        at_end = tokens == (-1 if space.end_id is None else space.end_id)
        finished = kept if step == space.max_steps - 1 else kept & at_end
        places[active] -= finished.sum(1)
        top, column = totals.where(finished, -math.inf).max(1)
        better = (top > best[active]).nonzero()[:, 0]
        best[active[better]] = top[better]
        winners = (better, column[better])
        texts = torch.cat([history[parents[winners], 1:], tokens[winners][:, None]], dim=1).tolist()
        for index, ids in zip(active[better].tolist(), texts, strict=True):
            outputs[index] = ids[:-1] if ids[-1] == space.end_id else ids

        # Scores only fall, so a document is settled once no live hypothesis beats its best finished one.
        going = kept & ~finished
        going &= (going & (totals > best[active, None])).any(1, keepdim=True)
        slot, rank = going.nonzero(as_tuple=True)
        if not len(slot):
            break
        rows = parents[slot, rank]
        document, scores, state = active[slot], totals[slot, rank], take_rows(state, rows.to(device))
        history = torch.cat([history[rows], tokens[slot, rank, None]], dim=1)
    return outputs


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


def _next(
    model: StepDecoder, state: Any, tokens: Tensor, documents: Tensor, sources: Sequence[str], k: int
) -> tuple[_Following, Any]:
    """The next token's distribution. The unknown token is removed before the softmax."""
    space = model.token_space
    logits, state = model.step(state, tokens)
    logits = require_shape("the logits", logits, (len(tokens), space.size)).float()
    if logits.stride(0) < space.size:  # rows that overlap cannot be changed in place
        logits = logits.contiguous()
    if space.unknown_id is not None:
        logits[:, space.unknown_id] = -math.inf
    best, words = top_k(logits, k)
    peak = best[:, :1]
    odds = logits.sub_(peak).mul_(_BITS).exp2_()  # on a CPU, half the time of log_softmax
    log_probs = (best - peak - odds.sum(1, keepdim=True).log()).cpu()
    if log_probs[:, 0].isnan().any():  # one NaN or +inf spoils its whole row
        require_finite("the logits", log_probs[:, :1], [sources[index] for index in documents.tolist()])
    return _Following(words.cpu(), log_probs, odds), state


def _invert_distribution(odds: Tensor, draws: Tensor) -> Tensor:
    cumulative = odds.cpu().cumsum(1, dtype=torch.float64)
    return torch.searchsorted(cumulative, draws[:, None] * cumulative[:, -1:])[:, 0]
