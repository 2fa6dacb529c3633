"""Posteriors of many texts."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from vaeprobe.engine import noise
from vaeprobe.engine.batching import map_batches, rough_length
from vaeprobe.engine.checks import require_finite, require_shape
from vaeprobe.protocols import Encoder, LatentSampler, Posterior, info_of
from vaeprobe.protocols.distributions import DiagonalGaussian, Distribution, as_distribution
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.progress import stage

BATCH_TOKENS = 2**12


def encoder_batch_tokens(model: object) -> int:
    return info_of(model).batch_tokens or BATCH_TOKENS


def encode(model: Encoder, texts: Sequence[str]) -> Distribution:
    """In the order given, as float32 on the CPU."""
    order = sorted(range(len(texts)), key=texts.__getitem__)  # equal openings then share a batch
    result = None
    with stage("Encoding", len(texts)) as advance:
        for positions, posterior in map_batches(
            lambda positions: model.encode([texts[order[at]] for at in positions]),
            [rough_length(texts[index]) for index in order],
            encoder_batch_tokens(model),
        ):
            batch = [order[at] for at in positions]
            found = _checked(posterior, [texts[index] for index in batch])
            if result is None:
                result = found.map(lambda tensor: tensor.new_empty(len(texts), *tensor.shape[1:]))
            for name, output in result.tensors.items():
                shape = (len(batch), *output.shape[1:])
                output[batch] = require_shape(_spoken(name), found.tensors.get(name), shape)
            advance(len(batch))
    assert result is not None
    return result


def _checked(posterior: object, texts: Sequence[str]) -> Distribution:
    if not isinstance(posterior, Posterior | Distribution):
        raise InputError(
            f"The adapter's `encode` returned a {type(posterior).__name__}.",
            "Return vaeprobe.Posterior(mean, logvar).",
        )
    shape = require_shape("the mean", posterior.mean, (len(texts), None), exact=False).shape
    found = as_distribution(posterior)
    if isinstance(found, DiagonalGaussian):
        require_shape(_spoken("logvar"), found.logvar, shape)
    found = found.map(lambda tensor: tensor.detach().float().cpu())
    for name, tensor in found.tensors.items():
        require_finite(_spoken(name), tensor, texts)
    return found


def _spoken(field: str) -> str:
    return f"the {field.replace('logvar', 'log-variance')}"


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
