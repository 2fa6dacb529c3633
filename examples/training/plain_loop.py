"""Probe a model between epochs: python examples/training/plain_loop.py"""

import torch
from torch import nn

import vaeprobe

CORPUS = vaeprobe.read_corpus("generated:reviews")
TEXTS = [document.text for document in CORPUS["train"].documents[:2000]]
WORDS = {word: index for index, word in enumerate(sorted({word for text in TEXTS for word in text.split()}))}


def counts(texts):
    bags = torch.zeros(len(texts), len(WORDS))
    for bag, text in zip(bags, texts, strict=True):
        bag[[WORDS[word] for word in text.split() if word in WORDS]] = 1
    return bags


class BagVae(nn.Module):
    """Any model will do. With `encode`, it is its own adapter."""

    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(len(WORDS), 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 16))
        self.decoder = nn.Linear(8, len(WORDS))

    def encode(self, texts):
        return vaeprobe.Posterior(*self.encoder(counts(texts)).chunk(2, dim=1))

    def loss(self, bags):
        mean, logvar = self.encoder(bags).chunk(2, dim=1)
        z = mean + (logvar / 2).exp() * torch.randn_like(mean)
        rate = (mean.square() + logvar.expm1() - logvar).sum(1) / 2
        return (rate.clamp(min=8) - (self.decoder(z).log_softmax(1) * bags).sum(1)).mean()


def train(epochs=3, log=print):
    torch.manual_seed(0)
    model, bags = BagVae(), counts(TEXTS)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(1, epochs + 1):
        for batch in bags.split(32):
            optimizer.zero_grad()
            model.loss(batch).backward()
            optimizer.step()
        if log:
            log(
                {"epoch": epoch, **vaeprobe.measure(model, CORPUS, "likelihood,ssl", limit=200, per_class=50)}
            )
    return model


if __name__ == "__main__":
    train()
