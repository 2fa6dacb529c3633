"""Teacher-forced losses under many latents per document, in bounded memory."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from vaeprobe.engine.batching import batches, map_batches
from vaeprobe.engine.checks import require_finite, require_shape
from vaeprobe.padding import pad
from vaeprobe.progress import stage
from vaeprobe.protocols import END, Scorer, Targets, Tokens, info_of

MAX_LOGITS = 2**25  # floats, for an adapter that computes all of a batch's logits at once
MAX_BATCH_TOKENS = 2**14
CHUNK_TOKENS = 2**16
CHUNK_LATENT_FLOATS = 2**22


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


def chunks(description: str, tokens: Sequence[Tokens], samples: int, latent_size: int) -> Iterator[list[int]]:
    """Groups of documents whose samples and losses fit in memory together, with progress in tokens."""
    lengths = [len(item.ids) for item in tokens]
    least = latent_size * CHUNK_TOKENS // CHUNK_LATENT_FLOATS
    with stage(description, sum(lengths)) as advance:
        for chunk in batches([max(length, least) for length in lengths], CHUNK_TOKENS // samples):
            yield chunk
            advance(sum(lengths[index] for index in chunk))


def by_word(losses: Tensor, tokens: Tokens) -> Tensor:
    """Sum a document's token losses into its n words and then the end token: [n + 1]."""
    count = len(tokens.words)
    index = torch.tensor([count if word == END else word for word in tokens.word_index])
    return losses.new_zeros(count + 1).index_add_(0, index, losses[: len(index)])
