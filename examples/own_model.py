"""Stands for your own model: it knows nothing of vaeprobe. It trains on a file of `label<TAB>text` lines.

python own_model.py train.tsv    # writes vae.pt and words.txt
"""

import sys
from collections import Counter
from pathlib import Path

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

SPECIALS = ["<pad>", "<s>", "</s>", "<unk>"]
PAD, START, END, UNKNOWN = range(4)


class TextVae(nn.Module):
    def __init__(self, vocab_size, hidden, latent=8):
        super().__init__()
        self.embed = nn.Embedding(vocab_size, hidden)
        self.encoder = nn.GRU(hidden, hidden, batch_first=True)
        self.decoder = nn.GRU(hidden, hidden, batch_first=True)
        self.to_posterior, self.from_z = nn.Linear(hidden, 2 * latent), nn.Linear(latent, hidden)
        self.to_logits = nn.Linear(hidden, vocab_size)

    def forward(self, x):
        states, _ = self.encoder(self.embed(x))
        mean, logvar = self.to_posterior(states[range(len(x)), (x != PAD).sum(1) - 1]).chunk(2, dim=1)
        z = mean + (logvar / 2).exp() * torch.randn_like(mean)
        logits = self.to_logits(self.decoder(self.embed(x[:, :-1]) + self.from_z(z)[:, None])[0])
        loss = nn.functional.cross_entropy(
            logits.transpose(1, 2), x[:, 1:], ignore_index=PAD, reduction="sum"
        )
        return loss, (mean**2 + logvar.exp() - logvar - 1).sum() / 2


def build(texts):
    counts = Counter(word for text in texts for word in text if word not in SPECIALS)
    words = SPECIALS + [word for word, _ in counts.most_common(1000)]
    return TextVae(len(words), hidden=32), words


def fit(model, words, texts, steps=200):
    ids = {word: index for index, word in enumerate(words)}
    rows = [torch.tensor([START, *(ids.get(word, UNKNOWN) for word in text), END]) for text in texts]
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(steps):
        loss, kl = model(pad_sequence([rows[at] for at in torch.randint(len(rows), (32,))], batch_first=True))
        optimizer.zero_grad()
        (loss + kl.clamp(min=8 * 32)).backward()  # 8 free nats for each of the 32 texts
        optimizer.step()


def train(texts, steps=200):
    model, words = build(texts)
    fit(model, words, texts, steps)
    return model, words


if __name__ == "__main__":
    torch.manual_seed(0)
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    model, words = train([line.split("\t")[-1].split() for line in lines])
    torch.save(model.state_dict(), "vae.pt")
    Path("words.txt").write_text("\n".join(words) + "\n", encoding="utf-8")
