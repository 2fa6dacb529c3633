"""Posteriors of many texts."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from vaeprobe.engine import noise
from vaeprobe.engine.batching import map_batches, rough_length
from vaeprobe.engine.checks import require_finite, require_shape
from vaeprobe.protocols import Encoder, LatentSampler, Posterior, info_of
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.progress import stage

BATCH_TOKENS = 2**12


def encoder_batch_tokens(model: object) -> int:
    return info_of(model).batch_tokens or BATCH_TOKENS


def encode(model: Encoder, texts: Sequence[str]) -> Posterior:
    """In the order given, as float32 on the CPU."""

    def encode_batch(batch: list[int]) -> Posterior:
        return model.encode([texts[index] for index in batch])

    order = sorted(range(len(texts)), key=texts.__getitem__)  # equal openings then share a batch
    lengths = [rough_length(texts[index]) for index in order]
    outputs: list[torch.Tensor] = []
    with stage("Encoding", len(texts)) as advance:
        for positions, posterior in map_batches(
            lambda positions: encode_batch([order[at] for at in positions]),
            lengths,
            encoder_batch_tokens(model),
        ):
            if not isinstance(posterior, Posterior):
                raise InputError(
                    f"The adapter's `encode` returned a {type(posterior).__name__}.",
                    "Return vaeprobe.Posterior(mean, logvar).",
                )
            batch = [order[at] for at in positions]
            parts = [posterior.mean] if posterior.logvar is None else [posterior.mean, posterior.logvar]
            if not outputs:
                latent = require_shape("the mean", posterior.mean, (len(batch), None), exact=False).shape[1:]
                outputs = [torch.empty(len(texts), *latent, dtype=torch.float32) for _ in parts]
            for name, output, part in zip(("the mean", "the log-variance"), outputs, parts, strict=False):
                values = require_shape(name, part, (len(batch), *output.shape[1:])).detach().float().cpu()
                require_finite(name, values, [texts[index] for index in batch])
                output[batch] = values
            advance(len(batch))
    return Posterior(*outputs)


def sample_latents(model: LatentSampler, texts: Sequence[str], streams: NDArray[np.uint64]) -> torch.Tensor:
    """One z per text from a model that samples for itself, as float32 on the CPU."""

    def sample_batch(batch: list[int]) -> torch.Tensor:
        chosen = [texts[index] for index in batch]
        z = model.sample_latent(chosen, lambda count: noise.uniform(streams[batch], count))
        z = require_shape("z", z, (len(batch), None), exact=False).float().cpu()
        require_finite("z", z, chosen)
        return z

    result = None
    with stage("Sampling latents", len(texts)) as advance:
        for batch, z in map_batches(
            sample_batch, list(map(rough_length, texts)), encoder_batch_tokens(model)
        ):
            result = z.new_empty(len(texts), *z.shape[1:]) if result is None else result
            result[batch] = z
            advance(len(batch))
    assert result is not None
    return result
