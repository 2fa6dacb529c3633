"""A text's loss under the z of another text. It takes only `encode` and `score`: no prior and no baseline."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.engine import noise
from vaeprobe.engine.batching import batches
from vaeprobe.engine.encoding import encode, sample_latents
from vaeprobe.engine.scoring import by_word, score
from vaeprobe.protocols import LatentSampler
from vaeprobe.protocols.capacity import scaled
from vaeprobe.protocols.slots import resized
from vaeprobe.results.statistics import Floats
from vaeprobe.study import Study
from vaeprobe.utils import cache
from vaeprobe.utils.progress import stage

Swap = tuple[Row, str]  # the row that is scored, and the text whose z it gets
STEP_LATENT_FLOATS = 2**23
LEAST_STEP_ROWS = 16


def losses_under(study: Study, swaps: Sequence[Swap], description: str) -> list[Floats]:
    """For each swap, the losses of the row's n words and its end. A row has the same noise under every z."""
    known: dict[Swap, Floats] = study.shared("swaps", dict)
    if missing := [swap for swap in dict.fromkeys(swaps) if swap not in known]:
        rows, sources = [row for row, _ in missing], [source for _, source in missing]
        key = ("swaps", study.use, study.signature(rows), [row.text for row in rows], sources)
        arrays = study.cached(key, lambda: _scored(study, rows, sources, description))
        known.update(zip(missing, np.split(arrays["losses"], arrays["sizes"].cumsum()[:-1]), strict=True))
    return [known[swap] for swap in swaps]


def any_other(study: Study, rows: Sequence[Row], pool: Sequence[Row], count: int = 1) -> list[list[str]]:
    """For each row, `count` draws from the pool's other texts. The first draws do not depend on `count`."""
    places = {row.text: at for at, row in enumerate(pool)}
    draws = noise.uniform(noise.streams(rows, study.settings.seed, "any other"), count).tolist()
    return [
        [pool[(places.get(row.text, 0) + 1 + int(draw * (len(pool) - 1))) % len(pool)].text for draw in own]
        for row, own in zip(rows, draws, strict=True)
    ]


def _scored(study: Study, rows: list[Row], sources: list[str], description: str) -> cache.Arrays:
    tokens, streams = [*map(study.target, rows)], noise.streams(rows, study.settings.seed, "z")
    slots = study.posterior(rows).slot_counts if study.has_slots else None
    fit = STEP_LATENT_FLOATS // max(study.posterior(rows[:1]).latent.numel(), 1)
    wanted = scaled(study.effort.rows_for("progress step"), study.info.device)
    step = max(min(wanted, fit), LEAST_STEP_ROWS) * study.typical_length
    sizes, losses = [len(item.ids) for item in tokens], dict[int, Floats]()
    with stage(description, sum(sizes)) as advance:
        for batch in batches(sizes, int(step), slots):
            texts, targets = [sources[at] for at in batch], [tokens[at] for at in batch]
            z = _latents(study, texts, streams[batch])
            # The number of slots tells the length, so another text's z gets as many as the text's own.
            z = resized(z, slots[batch[0]]) if slots else z
            # A decoder that rebuilds the code from its source needs the other text to come along.
            seen = texts if study.info.latent_is_summary else [rows[at].text for at in batch]
            found = score(study.model, targets, seen, z[:, None])[:, 0]
            losses.update(zip(batch, map(by_word, found, targets), strict=True))
            advance(sum(sizes[at] for at in batch))
    ordered = [losses[index] for index in range(len(rows))]
    return {"losses": np.concatenate(ordered), "sizes": np.array([len(each) for each in ordered])}


def _latents(study: Study, texts: list[str], streams: NDArray[np.uint64]) -> Tensor:
    """[texts, *latent]. They are not kept, since a latent may be large."""
    if study.use == "z" and isinstance(sampler := study.model, LatentSampler) and not study.has_slots:
        return sample_latents(sampler, texts, streams)
    posterior = encode(study.model, texts)
    if study.use == "mu":
        return posterior.mean
    return posterior.double().sample(noise.source(streams), 1).view(posterior.mean.shape)
