"""Texts from latents, in batches of bounded size."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from vaeprobe.engine.batching import map_batches, rough_length
from vaeprobe.engine.search import beam_search, walk
from vaeprobe.protocols import StepDecoder, TextGenerator, info_of
from vaeprobe.protocols.capacity import scaled
from vaeprobe.protocols.slots import slot_counts, trimmed
from vaeprobe.utils.errors import AdapterError
from vaeprobe.utils.progress import stage

STEP_LOGITS = 2**23  # under 32 MiB, the allocator reuses memory; above, it asks the kernel each time
MAX_HYPOTHESES = 4096
GENERATOR_BATCH = 32


def decode(
    model: object,
    z: Tensor,
    sources: Sequence[str],
    *,
    method: str = "beam",
    width: int = 5,
    streams: NDArray[np.uint64] | None = None,
) -> list[str]:
    """One text per latent. `streams` seeds sampling. A model that cannot be stepped uses its own search."""
    info = info_of(model)

    def decode_batch(batch: list[int]) -> Sequence[str]:
        latents, texts = trimmed(z[batch]).float().to(info.device), [sources[index] for index in batch]
        if not isinstance(model, StepDecoder):
            assert isinstance(model, TextGenerator)
            return model.generate(latents, texts)
        if method == "beam":
            outputs = beam_search(model, latents, texts, width)
        elif method == "sample":
            assert streams is not None
            outputs = walk(model, latents, texts, streams[batch])
        else:
            outputs = walk(model, latents, texts)
        return [model.detokenize(ids) for ids in outputs]

    documents = GENERATOR_BATCH
    if isinstance(model, StepDecoder):
        hypotheses = scaled(min(MAX_HYPOTHESES, (STEP_LOGITS - 2**16) // model.token_space.size), info.device)
        documents = max(1, hypotheses // (width if method == "beam" else 1))

    # A decoder that attends to its source holds a state per source token.
    typical = 32
    holds_source = info.sees_source or info.latent_is_summary
    lengths = [max(typical, rough_length(text)) if holds_source else typical for text in sources]
    results = [""] * len(sources)
    with stage("Decoding", len(sources)) as advance:
        for batch, texts in map_batches(decode_batch, lengths, documents * typical, slot_counts(z)):
            if len(texts) != len(batch) or not all(isinstance(text, str) for text in texts):
                raise AdapterError(
                    "The adapter did not return one text per latent.", "Return a list of strings."
                )
            for index, text in zip(batch, texts, strict=True):
                results[index] = text
            advance(len(batch))
    return results
