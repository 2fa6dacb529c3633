"""Adapters small enough to solve by hand."""

import torch

from vaeprobe import END, ModelInfo, Posterior, Tokens, TokenSpace


class TableDecoder:
    """Next-word logits from a random table over z[0] and the last two tokens. Word 0 ends, word 1 is unknown."""

    def __init__(self, size=5, max_steps=4, seed=0, spread=1.5):
        self.token_space = TokenSpace(size, start_id=0, end_id=0, unknown_id=1, max_steps=max_steps)
        self.table = spread * torch.randn(40, size, size, size, generator=torch.Generator().manual_seed(seed))

    def tokenize(self, text):
        words = text.split()
        return Tokens(words, [*map(int, words), 0], [*range(len(words)), END])

    def detokenize(self, ids):
        return " ".join(map(str, ids))

    def start(self, z, sources):
        return z[:, 0].long(), torch.zeros(len(z), dtype=torch.long)

    def step(self, state, tokens):
        which, before = state
        return self.table[which, before, tokens], (which, tokens)

    def next_log_probs(self, which, prefix):
        logits = self.table[which, *([0, 0, *prefix][-2:])].clone()
        logits[1] = -torch.inf
        return logits.log_softmax(0).tolist()


class CoinModel:
    """z ~ N(0, 1). Four words, each `heads` with probability 0.9 if z > 0, else 0.1; no end token.

    So p(x) is an even mixture of two coins, whatever the encoder says.
    """

    token_space = TokenSpace(2)

    def __init__(self, **info):
        self.info = ModelInfo(**info)

    def tokenize(self, text):
        words = text.split()
        return Tokens(words, [int(word == "heads") for word in words], range(len(words)))

    def encode(self, texts):
        lead = torch.tensor([[2.0 * text.count("heads") - len(text.split())] for text in texts])
        return Posterior(0.2 * lead, torch.full_like(lead, -0.4))

    def score(self, z, targets):
        heads = torch.where(z > 0, 0.9, 0.1)
        return -torch.where(targets.ids == 1, heads, 1 - heads).log()

    @staticmethod
    def probability(words, positive=0.5):
        heads, tails = words.count("heads"), words.count("tails")
        return positive * 0.9**heads * 0.1**tails + (1 - positive) * 0.1**heads * 0.9**tails


class Vectors:
    """An encoder that looks its answers up: the text is the row's number."""

    def __init__(self, mean, logvar=None, **info):
        self.mean, self.logvar, self.info = mean, logvar, ModelInfo(**info)

    def encode(self, texts):
        rows = [int(text) if text.isdecimal() else 0 for text in texts]
        return Posterior(self.mean[rows], None if self.logvar is None else self.logvar[rows])
