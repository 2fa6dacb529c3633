"""The input and output saliency of Kim et al. (2018), summed or joined over each word's subwords."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.engine import noise
from vaeprobe.engine.batching import map_batches, rough_length
from vaeprobe.engine.checks import require_shape
from vaeprobe.engine.devices import without_cudnn
from vaeprobe.protocols import END, Targets
from vaeprobe.protocols.distributions import Distribution, as_distribution
from vaeprobe.protocols.gradients import TracedEncoder, TracedScorer
from vaeprobe.protocols.padding import pad
from vaeprobe.results.statistics import Floats
from vaeprobe.study import Study
from vaeprobe.utils.errors import AdapterError
from vaeprobe.utils.progress import stage

INPUT_SAMPLES = 5
ENCODER_BATCH_TOKENS = 2**10
DECODER_BATCH_LOGITS = 2**22


def input_saliency(study: Study, tracer: TracedEncoder, rows: Sequence[Row]) -> list[Floats]:
    """‖E_q d‖z‖ / d embedding‖ for each row's words."""

    def measure(batch: list[Row]) -> list[Floats]:
        traced = tracer.encode_traced([row.text for row in batch])
        z = _samples(study, as_distribution(traced.posterior), batch, INPUT_SAMPLES).flatten(2)
        norms = z.masked_fill(z.isnan(), 0).norm(dim=2)  # without the slots that fill up the batch
        squares = _gradient(norms.mean(1).sum(), traced.embeddings, "encode_traced").square().sum(2)
        given = require_shape("the word indices", traced.word_index, squares.shape)
        index = study.unit.batch_index([row.text.split() for row in batch], given, traced.offsets).numpy()
        sizes = [len(study.unit.split(row.text)) for row in batch]
        return [
            np.sqrt(np.bincount(words[words >= 0], values[words >= 0], size)[:size])
            for words, values, size in zip(index, squares.numpy(), sizes, strict=True)
        ]

    lengths = [rough_length(row.text) for row in rows]
    return _in_batches("Differentiating the encoder", measure, rows, lengths, ENCODER_BATCH_TOKENS)


def output_saliency(study: Study, tracer: TracedScorer, rows: Sequence[Row], samples: int) -> list[Floats]:
    """E_q ‖d log p(word | earlier words, z) / dz‖ for each row's words, and then its end token."""
    device = study.info.device

    def measure(batch: list[Row]) -> list[Floats]:
        tokens = [study.tokens(row.text) for row in batch]
        ids, lengths = pad([item.ids for item in tokens])
        slots = [[len(item.words) if word == END else word for word in item.word_index] for item in tokens]
        slot_of = pad(slots, -1)[0].to(device)
        targets = Targets(ids.to(device), lengths, [row.text for row in batch])
        norms = torch.zeros(len(batch), max(len(item.words) for item in tokens) + 1, dtype=torch.float64)
        draws = _samples(study, study.posterior(batch), batch, samples).unbind(1)
        for draw in draws:
            z = draw.to(device).clone().requires_grad_()
            losses = require_shape("the token losses", tracer.score_traced(z, targets), ids.shape)
            for slot in range(norms.shape[1]):  # rows do not interact, so one pass serves them all
                norms[:, slot] += (
                    _gradient(losses[slot_of == slot].sum(), z, "score_traced").flatten(1).norm(dim=1)
                )
        return [
            row[: len(item.words) + 1] for row, item in zip((norms / len(draws)).numpy(), tokens, strict=True)
        ]

    lengths = [len(study.tokens(row.text).ids) for row in rows]
    most = DECODER_BATCH_LOGITS // study.model.token_space.size
    kinds = study.posterior(rows).slot_counts
    return _in_batches("Differentiating the decoder", measure, rows, lengths, most, kinds)


def _samples(study: Study, posterior: Distribution, rows: Sequence[Row], count: int) -> Tensor:
    """[rows, samples, *latent], differentiable by the posterior."""
    posterior = posterior.map(Tensor.float)
    if not posterior.has_density or study.use == "mu":
        return posterior.mean[:, None]
    z = posterior.sample(noise.source(noise.streams(rows, study.settings.seed, "z")), count)
    return z.view(len(rows), count, *posterior.latent)


def _gradient(value: Tensor, leaf: Tensor, method: str) -> Tensor:
    if not value.requires_grad or not leaf.requires_grad:
        raise AdapterError(
            f"The adapter's `{method}` gave a result without gradients.",
            "Remove torch.no_grad and detach from it.",
        )
    (gradient,) = torch.autograd.grad(value, leaf, retain_graph=True, materialize_grads=True)
    return gradient.cpu().double()


def _in_batches(
    description: str,
    measure: Callable[[list[Row]], list[Floats]],
    rows: Sequence[Row],
    lengths: list[int],
    max_tokens: int,
    kinds: list[int] | None = None,
) -> list[Floats]:
    def with_gradients(batch: list[int]) -> list[Floats]:
        # cuDNN cannot differentiate an RNN that is in evaluation mode.
        with torch.enable_grad(), without_cudnn():
            return measure([rows[index] for index in batch])

    found: dict[int, Floats] = {}
    with stage(description, len(rows)) as advance:
        for batch, values in map_batches(with_gradients, lengths, max_tokens, kinds):
            found.update(zip(batch, values, strict=True))
            advance(len(batch))
    return [found[index] for index in range(len(rows))]
