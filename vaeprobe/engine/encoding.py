"""Posteriors of many texts."""

from collections.abc import Sequence

import torch

from vaeprobe.engine.batching import map_batches, rough_length
from vaeprobe.engine.checks import require_finite, require_shape
from vaeprobe.errors import InputError
from vaeprobe.progress import stage
from vaeprobe.protocols import Encoder, Posterior, info_of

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
