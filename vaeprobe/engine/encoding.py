"""Posteriors of many texts."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np
import torch
from numpy.typing import NDArray

from vaeprobe.engine import noise
from vaeprobe.engine.batching import map_batches, rough_length
from vaeprobe.engine.checks import require_finite, require_shape
from vaeprobe.protocols import Encoder, LatentSampler, Posterior, info_of
from vaeprobe.protocols.capacity import scaled
from vaeprobe.protocols.distributions import DiagonalGaussian, Distribution, as_distribution
from vaeprobe.utils.errors import AdapterError, InputError
from vaeprobe.utils.progress import stage

BATCH_TOKENS = 2**12


def encoder_batch_tokens(model: object) -> int:
    info = info_of(model)
    return info.batch_tokens or scaled(BATCH_TOKENS, info.device)


def encode(model: Encoder, texts: Sequence[str]) -> Distribution:
    """In the order given, as float32 on the CPU."""
    order = sorted(range(len(texts)), key=texts.__getitem__)  # equal openings then share a batch
    parts: list[Distribution] = []
    encoded: list[int] = []
    with stage("Encoding", len(texts)) as advance:
        for positions, posterior in map_batches(
            lambda positions: model.encode([texts[order[at]] for at in positions]),
            [rough_length(texts[index]) for index in order],
            encoder_batch_tokens(model),
        ):
            batch = [order[at] for at in positions]
            parts.append(_checked(posterior, [texts[index] for index in batch]))
            for name, first in parts[0].tensors.items():
                require_shape(_spoken(name), parts[-1].tensors.get(name), (None, *first.shape[1:]))
            encoded += batch
            advance(len(batch))
    return parts[0].joined(*parts[1:]).take(np.argsort(encoded).tolist())


def _checked(posterior: object, texts: Sequence[str]) -> Distribution:
    if not isinstance(posterior, Posterior | Distribution):
        raise AdapterError(
            f"The adapter's `encode` returned a {type(posterior).__name__}.",
            "Return vaeprobe.Posterior(mean, logvar).",
        )
    shape = require_shape("the mean", posterior.mean, (len(texts), None), exact=False).shape
    if isinstance(posterior, Posterior | DiagonalGaussian) and posterior.logvar is not None:
        require_shape(_spoken("logvar"), posterior.logvar, shape)
    found = as_distribution(posterior).map(lambda tensor: tensor.detach().float().to("cpu", copy=True))
    owners = [
        text for text, count in zip(texts, found.slot_counts or repeat(1), strict=False) for _ in range(count)
    ]
    for name, tensor in found.units.tensors.items():
        require_finite(
            _spoken(name), require_shape(_spoken(name), tensor, (len(owners),), exact=False), owners
        )
    if fault := found.units.fault():
        raise InputError(
            f"In the {type(found.units).__name__} that the adapter's `encode` returned, {fault}.",
            "See the posteriors in docs/adapters.md.",
        )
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
