"""Working out the pooling of a checkpoint that has no log."""

import math
from collections.abc import Callable, Sequence

from vaeprobe.adapters.loading.fit import judge_fit, measure_fit
from vaeprobe.protocols import Scorer
from vaeprobe.reference_models.config import Pooling
from vaeprobe.utils.errors import InputError

MIN_MARGIN = 0.1  # nats a document; trained models showed 0.7 or more, a collapsed one about 0
MIN_STANDARD_ERRORS = 3


def infer_pooling(
    name: str,
    candidates: Sequence[Pooling],
    adapter_with: Callable[[Pooling], Scorer],
    texts: Sequence[str],
    vocabulary_certain: bool,
) -> tuple[Pooling, str]:
    """The pooling that reconstructs best from the mean, and a note. (The ELBO can pick the wrong one.)"""
    ask = f"Say which it was trained with: --set pooling={'|'.join(candidates)}."
    if len(texts) < 2:
        raise InputError(
            f"{name} has no log, and its weights do not show the pooling.",
            f"{ask} Or give --data, and each is tried.",
        )
    fits = {pooling: measure_fit(adapter_with(pooling), texts) for pooling in candidates}
    losses = {pooling: float(fit.per_document.mean()) for pooling, fit in fits.items()}
    best, *others = sorted(candidates, key=losses.__getitem__)
    judge_fit(fits[best], name, vocabulary_certain)
    scores = ", ".join(f"{pooling} {losses[pooling]:.2f}" for pooling in (best, *others))
    for other in others:
        margin = fits[other].per_document - fits[best].per_document
        if margin.mean() < max(
            MIN_MARGIN, MIN_STANDARD_ERRORS * float(margin.std()) / math.sqrt(len(margin))
        ):
            raise InputError(
                f"{name} has no log, and the poolings tie on reconstruction loss ({scores} nats a document), "
                "as they do when the latent has collapsed or the rows are few.",
                ask,
            )
    return best, f"Pooling: {best}, inferred from the lowest reconstruction loss ({scores} nats a document)."
