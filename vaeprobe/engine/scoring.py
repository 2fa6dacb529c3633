"""Teacher-forced losses under many latents per document, in bounded memory."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from vaeprobe.engine.batching import map_batches
from vaeprobe.engine.checks import require_finite, require_shape
from vaeprobe.protocols import END, ParallelDecoder, Scorer, StepDecoder, Targets, Tokens, info_of
from vaeprobe.protocols.padding import pad
from vaeprobe.protocols.slots import slot_counts, trimmed
from vaeprobe.utils.errors import CannotRunError

NO_TOKEN = -1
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
        losses = model.score(trimmed(flat_z[batch]).float().to(info.device), targets)
        losses = require_shape("the token losses", losses, targets.ids.shape).float().cpu()
        losses = losses.where(torch.arange(steps) < targets.lengths[:, None], 0)
        require_finite("the token losses", losses, texts)
        return losses

    sizes = lengths.repeat_interleave(samples).tolist()
    result = torch.zeros(len(flat_z), ids.shape[1], dtype=torch.float64)
    for batch, losses in map_batches(score_batch, sizes, _batch_tokens(model), slot_counts(flat_z)):
        result[batch, : losses.shape[1]] = losses.double()
    return result.view(len(tokens), samples, -1)


def predictions(model: Scorer, tokens: Sequence[Tokens], sources: Sequence[str], z: Tensor) -> Tensor:
    """The likeliest token at each target's place, [documents, steps], from z [documents, *latent].

    A decoder that is stepped is fed the true tokens. It is NO_TOKEN past each end, and where z has no place.
    """
    device = info_of(model).device
    ids, lengths = pad([item.ids for item in tokens])

    def predict_batch(batch: list[int]) -> Tensor:
        latents, steps = trimmed(z[batch]).float().to(device), max(1, int(lengths[batch[0]]))
        if isinstance(model, ParallelDecoder):
            return require_shape("the predictions", model.predict(latents), (len(batch), None))[
                :, :steps
            ].cpu()
        if not isinstance(model, StepDecoder):
            raise CannotRunError("the adapter cannot predict tokens (it needs `step` or `predict`)")
        state, found = model.start(latents, [sources[index] for index in batch]), []
        for fed in functional.pad(ids[batch, : steps - 1], (1, 0), value=model.token_space.start_id).T:
            logits, state = model.step(state, fed.to(device))
            found.append(logits.argmax(1))
        return torch.stack(found, 1).cpu()

    result = torch.full_like(ids, NO_TOKEN)
    for batch, found in map_batches(predict_batch, lengths.tolist(), _batch_tokens(model), slot_counts(z)):
        result[batch, : found.shape[1]] = found
    return result.where(torch.arange(ids.shape[1]) < lengths[:, None], NO_TOKEN)


def _batch_tokens(model: Scorer) -> int:
    return info_of(model).batch_tokens or min(MAX_BATCH_TOKENS, MAX_LOGITS // model.token_space.size)


def by_word(losses: Tensor, tokens: Tokens) -> NDArray[np.float64]:
    """Sum a document's token losses into its n words and then the end token: [n + 1]."""
    count = len(tokens.words)
    index = [count if word == END else word for word in tokens.word_index]
    return np.bincount(index, losses.numpy()[: len(index)], count + 1).astype(np.float64)
