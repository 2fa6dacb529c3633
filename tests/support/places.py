"""A VAE over texts of random digits whose z holds the words at any places. Every loss has a closed form."""

import math

import numpy as np
import torch

import vaeprobe

KINDS = 20  # of words
SURE = 0.99
_QUANTILES = torch.special.ndtri(torch.arange(2 * KINDS + 3).double() / (2 * KINDS + 2))
EDGES, CENTRES = (
    _QUANTILES[2:-1:2].clone(),
    _QUANTILES[1::2],
)  # the last bin stands for a place that the text lacks


def random_texts(count, lengths=range(8, 17), seed=0):
    random = np.random.default_rng(seed)
    return [" ".join(map(str, random.integers(KINDS, size=random.choice(lengths)))) for _ in range(count)]


class Places:
    """`places` maps a text's number of words to those that z holds, each in a dimension of its own.

    With `counts_tokens`, an odd word takes two tokens, and z holds only the number of tokens.
    """

    token_space = vaeprobe.TokenSpace(10 * KINDS, end_id=KINDS)
    info = vaeprobe.ModelInfo(encoder_parameters=1, decoder_parameters=1)

    def __init__(self, places=lambda words: [], counts_tokens=False):
        self.places, self.counts_tokens = places, counts_tokens

    def tokenize(self, text):
        words = text.split()
        parts = [[int(word)] + [KINDS + 1] * self.counts_tokens * (int(word) % 2) for word in words]
        index = [at for at, ids in enumerate(parts) for _ in ids]
        return vaeprobe.Tokens(words, [*(x for ids in parts for x in ids), KINDS], [*index, vaeprobe.END])

    def encode(self, texts):
        rows = [text.split() for text in texts]
        held = [[int(row[at]) if at < len(row) else KINDS for at in self.places(len(row))] for row in rows]
        mean = CENTRES[torch.tensor(held, dtype=torch.long)].float()
        if self.counts_tokens:
            mean = torch.tensor([[float(len(self.tokenize(text).ids))] for text in texts])
        return vaeprobe.Posterior(mean, torch.full_like(mean, 2 * math.log(0.02)))

    def score(self, z, targets):
        ids, go_on = targets.ids, 0.9
        chances = torch.where(ids == KINDS, 1 - go_on, go_on / KINDS)
        if self.counts_tokens:
            ends = torch.arange(1, ids.shape[1] + 1) == z.round()
            first = torch.where(ends == (ids == KINDS), SURE, 1 - SURE) / torch.where(ids == KINDS, 1, KINDS)
            before = torch.nn.functional.pad(ids[:, :-1], (1, 0))
            second = (before < KINDS) & (before % 2 == 1)
            return -torch.where(second == (ids > KINDS), torch.where(second, 1, first), 1e-6).log()
        held = torch.bucketize(z.double().contiguous(), EDGES)
        for row, length in enumerate(targets.lengths.tolist()):
            for word, at in zip(held[row].tolist(), self.places(length - 1), strict=True):
                if at < length - 1 and word < KINDS:
                    chances[row, at] = go_on * (SURE if ids[row, at] == word else (1 - SURE) / (KINDS - 1))
        return -chances.log()
