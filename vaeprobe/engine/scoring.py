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
from vaeprobe.protocols.capacity import scaled
from vaeprobe.protocols.padding import pad
from vaeprobe.protocols.slots import slot_counts, trimmed
from vaeprobe.utils.errors import CannotRunError

NO_TOKEN = -1
MAX_LOGITS = 2**25  # floats, for an adapter that computes all of a batch's logits at once
MAX_BATCH_TOKENS = 2**14


def score(model: Scorer, tokens: Sequence[Tokens], sources: Sequence[str], z: Tensor) -> Tensor:
    """z [documents, samples, *latent] gives losses [documents, samples, steps] where z is, 0 past each end."""
    device, samples = info_of(model).device, z.shape[1]
    ids, lengths = pad([item.ids for item in tokens])
    ids, real = ids.to(device), (torch.arange(ids.shape[1]) < lengths[:, None]).to(device)
    flat_z = z.flatten(0, 1)
    slots = slot_counts(flat_z)
    result = torch.zeros(len(flat_z), ids.shape[1], dtype=torch.float32, device=device)

    def score_batch(batch: list[int]) -> tuple[Tensor, Tensor]:
        rows = torch.tensor(batch)
        documents, rows_there = rows // samples, rows.to(device)
        steps = max(1, int(lengths[documents[0]]))
        texts = [sources[index] for index in documents.tolist()]
        targets = Targets(ids[rows_there // samples, :steps], lengths[documents], texts)
        latents = flat_z[rows if z.is_cpu else rows_there]
        latents = latents[:, : slots[batch[0]]] if slots else latents  # `trimmed` would wait for a GPU
        losses = model.score(latents.float().to(device), targets)
        return rows_there, require_shape("the token losses", losses, targets.ids.shape)

    sizes = lengths.repeat_interleave(samples).tolist()
    for _, (rows, found) in map_batches(score_batch, sizes, _batch_tokens(model), slots):
        result[rows, : found.shape[1]] = found.to(device, torch.float32)
    losses = result.view(len(tokens), samples, -1).where(real[:, None], 0).to(z.device).double()
    require_finite("the token losses", losses, sources)
    return losses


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
        inputs = functional.pad(ids[batch, : steps - 1], (1, 0), value=model.token_space.start_id)
        for fed in inputs.T.contiguous().to(device):
            logits, state = model.step(state, fed)
            found.append(logits.argmax(1))
        return torch.stack(found, 1).cpu()

    result = torch.full_like(ids, NO_TOKEN)
    for batch, found in map_batches(predict_batch, lengths.tolist(), _batch_tokens(model), slot_counts(z)):
        result[batch, : found.shape[1]] = found
    return result.where(torch.arange(ids.shape[1]) < lengths[:, None], NO_TOKEN)


def _batch_tokens(model: Scorer) -> int:
    info = info_of(model)
    return info.batch_tokens or scaled(
        min(MAX_BATCH_TOKENS, MAX_LOGITS // model.token_space.size), info.device
    )


def by_word(losses: Tensor, tokens: Tokens) -> NDArray[np.float64]:
    """Sum a document's token losses into its n words and then the end token: [n + 1]."""
    count = len(tokens.words)
    index = [count if word == END else word for word in tokens.word_index]
    return np.bincount(index, losses.numpy()[: len(index)], count + 1).astype(np.float64)
