"""One model, offered in the ways that users bring theirs."""

from dataclasses import replace
from types import SimpleNamespace

import torch

import vaeprobe


def altered(model, **changes):
    names = ("encode", "tokenize", "score", "token_space", "info")
    return SimpleNamespace(**{name: getattr(model, name) for name in names} | changes)


def deterministic(model):
    return altered(
        model,
        encode=lambda texts: vaeprobe.Posterior(model.encode(texts).mean),
        info=replace(model.info, prior=None, fingerprint=None),
    )


def encoder_alone(model):
    return SimpleNamespace(encode=model.encode)


def with_unused_code(model, other):
    """z also holds all that `other` encodes, but the decoder never reads that."""
    size = model.encode(["a"]).mean.shape[1]

    def encode(texts):
        own, extra = model.encode(texts), other.encode(texts)
        return vaeprobe.Posterior(
            torch.cat([own.mean, extra.mean], 1), torch.cat([own.logvar, extra.logvar], 1)
        )

    return altered(model, encode=encode, score=lambda z, targets: model.score(z[:, :size], targets))


def without_labels(corpus):
    return vaeprobe.Corpus.of(**{name: [row.text for row in corpus[name].rows] for name in corpus.readers})
