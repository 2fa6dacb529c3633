"""Teacher-forced losses under many latents per document, in bounded memory."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vaeprobe.engine.batching import map_batches
from vaeprobe.engine.checks import require_finite, require_shape
from vaeprobe.protocols import END, Scorer, Targets, Tokens, info_of
from vaeprobe.protocols.padding import pad

MAX_LOGITS = 2**25  # floats, for an adapter that computes all of a batch's logits at once
MAX_BATCH_TOKENS = 2**14


def score(model: Scorer, tokens: Sequence[Tokens], sources: Sequence[str], z: Tensor) -> Tensor:
    """z [documents, samples, *latent] gives losses [documents, samples, steps], 0 past each end."""
    info = info_of(model)
    samples = z.shape[1]
    ids, lengths = pad([item.ids for item in tokens])
    flat_z = z.flatten(0, 1)

    def score_batch(batch: list[int]) -> Tensor:
        documents = torch.tensor(batch) // samples
        steps = max(1, int(lengths[documents[0]]))
        texts = [sources[index] for index in documents.tolist()]
        targets = Targets(ids[documents, :steps].to(info.device), lengths[documents], texts)
        losses = model.score(flat_z[batch].float().to(info.device), targets)
        losses = require_shape("the token losses", losses, targets.ids.shape).float().cpu()
        losses = losses.where(torch.arange(steps) < targets.lengths[:, None], 0)
        require_finite("the token losses", losses, texts)
        return losses

    max_tokens = info.batch_tokens or min(MAX_BATCH_TOKENS, MAX_LOGITS // model.token_space.size)
    result = torch.zeros(len(flat_z), ids.shape[1], dtype=torch.float64)
    for batch, losses in map_batches(score_batch, lengths.repeat_interleave(samples).tolist(), max_tokens):
        result[batch, : losses.shape[1]] = losses.double()
    return result.view(len(tokens), samples, -1)


def by_word(losses: Tensor, tokens: Tokens) -> NDArray[np.float64]:
    """Sum a document's token losses into its n words and then the end token: [n + 1]."""
    count = len(tokens.words)
    index = [count if word == END else word for word in tokens.word_index]
    return np.bincount(index, losses.numpy()[: len(index)], count + 1).astype(np.float64)
