"""Stands for your own model. It reads characters, and its latent is a matrix.

python char_vae.py sentences.txt char.pt
"""

import string
import sys
from pathlib import Path

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

ALPHABET = ["<bos>", "<eos>", "<unk>", " ", *string.ascii_lowercase, *string.digits, *string.punctuation]
BOS, EOS, UNK = 0, 1, 2
LATENT = (4, 4)


def to_ids(text):
    return [ALPHABET.index(char) if char in ALPHABET else UNK for char in text]


class CharVae(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        size = LATENT[0] * LATENT[1]
        self.embed = nn.Embedding(len(ALPHABET), width)
        self.reader, self.writer = (nn.GRU(width, width, batch_first=True) for _ in range(2))
        self.to_posterior = nn.Linear(width, 2 * size)
        self.to_state = nn.Linear(size, width)
        self.to_logits = nn.Linear(width, len(ALPHABET))

    def posterior(self, rows):
        states, _ = self.reader(
            self.embed(pad_sequence([torch.tensor(row) for row in rows], batch_first=True))
        )
        last = states[range(len(rows)), [len(row) - 1 for row in rows]]
        return self.to_posterior(last).view(-1, 2, *LATENT).unbind(1)

    def first_state(self, z):
        return self.to_state(z.flatten(1)).tanh()

    def write(self, state, ids):
        outputs, state = self.writer(self.embed(ids), state[None].contiguous())
        return self.to_logits(outputs), state[0]


def train(texts, steps=500):
    model = CharVae()
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(steps):
        rows = [[BOS, *to_ids(texts[index]), EOS] for index in torch.randint(len(texts), (32,))]
        ids = pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=-100)
        mean, logvar = model.posterior([row[1:] for row in rows])
        z = mean + (logvar / 2).exp() * torch.randn_like(mean)
        logits, _ = model.write(model.first_state(z), ids[:, :-1].clamp(min=0))
        loss = nn.functional.cross_entropy(logits.transpose(1, 2), ids[:, 1:], reduction="sum")
        optimizer.zero_grad()
        (loss + 0.05 * (mean**2 + logvar.exp() - logvar - 1).sum()).backward()
        optimizer.step()
    return model


if __name__ == "__main__":
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").lower().splitlines()
    torch.save(train(lines).state_dict(), sys.argv[2])
