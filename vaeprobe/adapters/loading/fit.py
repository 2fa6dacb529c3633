"""Does a vocabulary belong to the weights? The right size in the wrong order loads without an error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from vaeprobe.protocols import END, Encoder, Scorer, Targets, info_of
from vaeprobe.protocols.padding import pad
from vaeprobe.utils.errors import InputError

BATCH_SIZE = 16
UNTRAINED_SLACK = 0.1  # nats a word: freshly initialised weights are a hair worse than uniform


@dataclass(frozen=True)
class Fit:
    """Reconstruction losses at the posterior mean, in nats."""

    per_document: torch.Tensor
    per_known_word: float  # the end and unknown tokens keep their ids in any order, so they are left out
    uniform: float

    @property
    def worse_than_uniform(self) -> bool:
        return self.per_known_word > self.uniform + UNTRAINED_SLACK


@torch.no_grad()
def measure_fit(adapter: Scorer, texts: Sequence[str]) -> Fit:
    assert isinstance(adapter, Encoder)
    space, device = adapter.token_space, info_of(adapter).device
    tokenized = sorted(((adapter.tokenize(text), text) for text in texts), key=lambda pair: -len(pair[0].ids))
    totals, known = [], []
    for first in range(0, len(tokenized), BATCH_SIZE):
        tokens, sources = zip(*tokenized[first : first + BATCH_SIZE], strict=True)
        ids, lengths = pad([item.ids for item in tokens])
        word_index, _ = pad([item.word_index for item in tokens], END)
        z = adapter.encode(sources).mean.float()
        losses = adapter.score(z, Targets(ids.to(device), lengths, sources)).float().cpu()
        totals.append(losses.where(torch.arange(ids.shape[1]) < lengths[:, None], 0).sum(1))
        known.append(
            losses[(word_index != END) & (ids != (-1 if space.unknown_id is None else space.unknown_id))]
        )
    return Fit(torch.cat(totals), float(torch.cat(known).mean()), math.log(space.size))


def judge_fit(fit: Fit, name: str, certain: bool) -> None:
    """Refuse a doubtful vocabulary that does not fit. Whether the model itself fits is for `study.fitness`."""
    if not certain and fit.worse_than_uniform:
        raise InputError(
            f"The vocabulary does not fit {name}: its loss is {fit.per_known_word:.1f} nats a word, "
            f"worse than a uniform guess ({fit.uniform:.1f}), so the words are probably in the wrong order.",
            "Give the run's own vocabulary, or its training file in the original line order, with --vocab. "
            "If the vocabulary is right and the model is that poor, add --set trust_vocab=true.",
        )
