"""Do Bosc & Vincent's remedies carry over to a transformer VAE? python -m benchmarks.remedies DATA OUT

OUT keeps each model's weights and report, so a run that was stopped goes on. See docs/remedies.md.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import typer
from scipy import stats
from torch import Tensor, nn

import vaeprobe
from benchmarks.known.models import POSITIONS, WIDTH, WORDS, TransformerDecoder
from vaeprobe.adapters.families.common.word_level import WordLevelAdapter
from vaeprobe.api.job import plan
from vaeprobe.api.runner import run
from vaeprobe.protocols import ModelInfo, Posterior, Targets
from vaeprobe.protocols.padding import pad
from vaeprobe.reference_models.config import VaeConfig
from vaeprobe.reference_models.inference import shift_right, target_losses
from vaeprobe.reference_models.vocabulary import Vocabulary
from vaeprobe.training.cross_entropy import summed_cross_entropy
from vaeprobe.training.objective import kl_to_prior

LATENT_SIZE = 16
FREE_NATS = 8
STEPS = 1200
BATCH_SIZE = 64
LEARNING_RATE = 0.005
MAX_WORDS = 30
PROBES = ("verdict", "memorization", "likelihood")
SETTINGS = {"limit": 1000, "per_class": 500, "use": "z", "cache": False}
METRICS = ("verdict.local_share", "memorization.first_word", "ssl.z.f1_500", "likelihood.rate")


class Recipe(NamedTuple):
    pooling: str  # "start" and "first" take the state at the start token, or at the first word
    reads_order: bool = True
    unigram_first: bool = False


RECIPES = {
    "first word": Recipe("first"),
    "start token": Recipe("start"),
    "max pooling": Recipe("max"),
    "bag of words": Recipe("max", reads_order=False),
    "unigram pretraining": Recipe("max", unigram_first=True),
}


class Encoder(nn.Module):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.embed, self.place = nn.Embedding(WORDS, WIDTH), nn.Embedding(POSITIONS, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, 0, batch_first=True)
        self.gaussian = nn.Linear(WIDTH, 2 * LATENT_SIZE)

    def forward(self, ids: Tensor, lengths: Tensor) -> Sequence[Tensor]:
        """The mean and the log-variance. `ids` begin with the start token."""
        steps = torch.arange(ids.shape[1])
        states, padding = self.embed(ids), steps >= lengths[:, None]
        if self.recipe.reads_order:
            states = self.layer(states + self.place(steps), src_key_padding_mask=padding)
        if self.recipe.pooling == "max":
            pooled = states.masked_fill(padding[..., None], -torch.inf).max(1).values
        else:
            pooled = states[:, int(self.recipe.pooling == "first")]
        return self.gaussian(pooled).chunk(2, 1)


class TransformerVae(WordLevelAdapter):
    """The networks, their training and their adapter."""

    info = ModelInfo(encoder_parameters=35_000, decoder_parameters=100_000, batch_tokens=2**13)

    def __init__(self, recipe: Recipe, texts: Sequence[str]) -> None:
        super().__init__(Vocabulary.most_frequent(map(str.split, texts), WORDS), str.split, MAX_WORDS)
        self.encoder = Encoder(recipe)
        self.decoder = TransformerDecoder(VaeConfig(vocabulary_size=WORDS, latent_size=LATENT_SIZE))
        self.networks = nn.ModuleList([self.encoder, self.decoder])

    def encode(self, texts: Sequence[str]) -> Posterior:
        return Posterior(*self.encoder(*self._read(texts)))

    def score(self, z: Tensor, targets: Targets) -> Tensor:
        states = self.decoder(z, shift_right(targets.ids, self.vocabulary.start_id), targets.lengths)
        losses = target_losses(self.decoder.output, states.flatten(0, 1), targets.ids.reshape(-1, 1))
        return losses.view_as(targets.ids)

    def start(self, z: Tensor, sources: Sequence[str]) -> tuple[Tensor, Tensor]:
        return z, torch.zeros(len(z), 0, dtype=torch.long)

    def step(self, state: tuple[Tensor, Tensor], tokens: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        z, prefix = state[0], torch.cat([state[1], tokens[:, None]], 1)
        return self.decoder.output(self.decoder(z, prefix, None)[:, -1]), (z, prefix)

    def fit(self, texts: Sequence[str]) -> None:
        read = self._read(texts)
        if self.encoder.recipe.unigram_first:
            unigram = nn.Linear(LATENT_SIZE, WORDS)

            def unigram_loss(z: Tensor, ids: Tensor, real: Tensor) -> Tensor:
                return -unigram(z).log_softmax(1).gather(1, ids[:, 1:])[real].sum()

            self._train(nn.ModuleList([self.encoder, unigram]), unigram_loss, *read)
            self.encoder.requires_grad_(False)
        self._train(self.networks, self._loss, *read)

    def _loss(self, z: Tensor, ids: Tensor, real: Tensor) -> Tensor:
        states = self.decoder(z, ids[:, :-1], None).flatten(0, 1)
        return summed_cross_entropy(self.decoder.output, states, ids[:, 1:].flatten(), real.flatten())

    def _train(self, networks: nn.Module, loss: Callable[..., Tensor], ids: Tensor, lengths: Tensor) -> None:
        optimiser = torch.optim.Adam(networks.parameters(), fused=True)
        for step, rows in zip(range(STEPS), _batches(lengths), strict=False):
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, 3 * (1 - step / STEPS))
            batch = ids[rows, : lengths[rows].max()]
            mean, logvar = self.encoder(batch, lengths[rows])
            z = mean + (logvar / 2).exp() * torch.randn_like(mean)
            real = torch.arange(1, batch.shape[1]) < lengths[rows, None]
            penalty = kl_to_prior(mean, logvar).sum(1).clamp(min=FREE_NATS).sum()
            optimiser.zero_grad()
            ((loss(z, batch, real) + penalty) / len(rows)).backward()
            nn.utils.clip_grad_norm_(networks.parameters(), 5)
            optimiser.step()

    def _read(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        return pad([[self.vocabulary.start_id, *self.tokenize(text).ids] for text in texts])


def _batches(lengths: Tensor) -> Iterator[Tensor]:
    """Rows of similar lengths share a batch."""
    while True:
        batches = (lengths + 6 * torch.rand(len(lengths))).argsort().split(BATCH_SIZE)
        yield from (batches[index] for index in torch.randperm(len(batches)))


def judged(name: str, seed: int, corpus: vaeprobe.Corpus, out: Path) -> vaeprobe.Run:
    weights, report = (out / f"{name} {seed}.{suffix}" for suffix in ("pt", "json"))
    if not report.exists():
        torch.manual_seed(seed)
        texts = [row.text for row in corpus["train"].rows]
        model = TransformerVae(RECIPES[name], texts)
        if not weights.exists():
            model.fit(texts)
            torch.save(model.networks.state_dict(), weights)
        model.networks.eval().load_state_dict(torch.load(weights, weights_only=True))
        run(plan("report", model, {"data": corpus, **SETTINGS}), PROBES).save(report)
    return vaeprobe.read_report(report).runs[0]


def over_seeds(values: Sequence[float]) -> str:
    """The mean, and half the width of its 95% interval."""
    return f"{np.mean(values):.2f} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.2f}"


def main(data: Path, out: Path, seeds: int = 3) -> None:
    out.mkdir(parents=True, exist_ok=True)
    torch.set_flush_denormal(True)
    corpus = vaeprobe.read_corpus(data)
    found = [{name: judged(name, seed, corpus, out) for name in RECIPES} for seed in range(seeds)]
    print(f"| Encoder | {' | '.join(METRICS)} | Verdicts |\n| --- {'| --: ' * len(METRICS)}| --- |")
    for name in RECIPES:
        runs = [of_seed[name] for of_seed in found]
        cells = [over_seeds([each.metrics[metric].value for each in runs]) for metric in METRICS]
        verdicts = Counter(each.verdict for each in runs).most_common()
        print(f"| {name} | {' | '.join(cells)} | {', '.join(f'{n} {verdict}' for verdict, n in verdicts)} |")


if __name__ == "__main__":
    typer.run(main)
