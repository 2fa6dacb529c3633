"""Autoencoders that copy a text of 16 possible words, with codes whose robustness and locality are known."""

import torch
from scipy.linalg import hadamard

from vaeprobe import Corpus, ModelInfo, Posterior, Tokens, TokenSpace

WORDS = "abcdefghijklmnop"
BITS = torch.tensor([[1.0 if word >> bit & 1 else -1.0 for bit in range(4)] for word in range(16)])
STRETCH, SHIFT = torch.tensor([0.01, 1, 5, 40]), torch.tensor([3.0, -2, 0, 7])  # what standardising must undo


def corpus(rows, lengths=(8,), between=" ", training=0):
    random = torch.Generator().manual_seed(0)
    drawn = torch.randint(16, (rows + training, max(lengths)), generator=random).tolist()
    texts = [
        between.join(WORDS[x] for x in row[: lengths[at % len(lengths)]]) for at, row in enumerate(drawn)
    ]
    return Corpus.of(test=texts[:rows], **({"train": texts[rows:]} if training else {}))


class Signs:
    """A slot holds the four bits of each of `width` words as signs. `spread` mixes all the slots evenly.

    The decoder is parallel. Under a share s of noise it reads a bit with probability Φ(√((1 − s) / s)).
    """

    token_space = TokenSpace(16)

    def __init__(self, width=1, spread=False, sharpness=4.0, **info):
        self.width, self.spread, self.sharpness = width, spread, sharpness
        self.info = ModelInfo(prior=None, teacher_forced=False, **info)

    def tokenize(self, text):
        words = text.split()
        return Tokens(words, [max(WORDS.find(word), 0) for word in words], range(len(words)))

    def detokenize(self, ids):
        return " ".join(WORDS[index] for index in ids)

    def encode(self, texts):
        rows = [self._mixed(BITS[self.tokenize(text).ids]) * STRETCH + SHIFT for text in texts]
        rows = [row.view(-1, 4 * self.width) for row in rows]
        mean = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=99)
        return Posterior(mean, mask=torch.arange(mean.shape[1]) < torch.tensor([[len(row)] for row in rows]))

    def logits(self, z):
        return self.sharpness * self._mixed((z.reshape(len(z), -1, 4) - SHIFT) / STRETCH) @ BITS.T

    def score(self, z, targets):
        logits = self.logits(z)
        logits = torch.nn.functional.pad(logits, (0, 0, 0, targets.ids.shape[1] - logits.shape[1]))
        return -logits.log_softmax(2).gather(2, targets.ids[..., None])[..., 0]

    def predict(self, z):
        return self.logits(z).argmax(2)

    def generate(self, z, sources):
        return [self.detokenize(ids) for ids in self.logits(z).argmax(2).tolist()]

    def _mixed(self, values):
        count = values.shape[-2]
        return torch.tensor(hadamard(count)).float() / count**0.5 @ values if self.spread else values


class Stepped:
    """The same code as one vector, for eight words, and a decoder that is stepped."""

    token_space = TokenSpace(16, max_steps=8)

    def __init__(self):
        self.signs = signs = Signs()
        self.tokenize, self.detokenize, self.score = signs.tokenize, signs.detokenize, signs.score

    def encode(self, texts):
        return Posterior(self.signs.encode(texts).mean[:, :8].flatten(1))

    def start(self, z, sources):
        return self.signs.logits(z)

    def step(self, state, tokens):
        return state[:, 0].clone(), state[:, 1:]


class Writer:
    """The same again, for an adapter that gives only whole texts."""

    def __init__(self):
        self.encode, self.generate = Stepped().encode, Signs().generate


class Cramped(Signs):
    """A word is one of 16 levels of a single number, so a little noise makes it another."""

    def encode(self, texts):
        return Posterior(torch.tensor([self.tokenize(text).ids[:8] for text in texts]).float()[..., None])

    def logits(self, z):
        return -8 * (z - torch.arange(16)).square()
