"""A VAE over glimpses of the text, built from the reference networks, and its training."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.known.views import View, glimpse
from vaeprobe.corpus import Row
from vaeprobe.protocols import END, ModelInfo, Posterior, Targets, Tokens, TokenSpace
from vaeprobe.protocols.padding import pad
from vaeprobe.reference_models.config import VaeConfig
from vaeprobe.reference_models.decoders import LstmDecoder
from vaeprobe.reference_models.encoders import PoolingEncoder
from vaeprobe.reference_models.inference import shift_right, target_losses
from vaeprobe.reference_models.vocabulary import Vocabulary
from vaeprobe.training.cross_entropy import summed_cross_entropy
from vaeprobe.training.objective import kl_to_prior

WORDS = 1000
WIDTH = 64
PART_SIZE = 8  # latent dimensions for each glimpse
STEPS = 700
BATCH_SIZE = 64
LEARNING_RATE = 0.012
POSITIONS = 128


class TransformerDecoder(nn.Module):
    """One causal layer, with z added to every input. It is called as `LstmDecoder` is."""

    def __init__(self, config: VaeConfig) -> None:
        super().__init__()
        self.embed, self.place = nn.Embedding(config.vocabulary_size, WIDTH), nn.Embedding(POSITIONS, WIDTH)
        self.code = nn.Linear(config.latent_size, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, 0, batch_first=True, norm_first=True)
        self.norm = nn.LayerNorm(WIDTH)
        self.output = nn.Linear(WIDTH, config.vocabulary_size, bias=False)

    def forward(self, z: Tensor, inputs: Tensor, lengths: Tensor) -> Tensor:
        steps = torch.arange(inputs.shape[1])
        states = self.embed(inputs) + self.place(steps.clamp(max=POSITIONS - 1)) + self.code(z)[:, None]
        return self.norm(self.layer(states, steps[:, None] < steps, is_causal=True))


DECODERS = {"LSTM": LstmDecoder, "transformer": TransformerDecoder}


class GlimpseVae(nn.Module):
    """The network, and its own adapter."""

    def __init__(self, view: View, decoder: str, rows: Sequence[Row]) -> None:
        super().__init__()
        texts = [row.text for row in rows]
        self.view, self.glimpses = view, [glimpse(name, rows) for name in view.free_nats]
        self.words = Vocabulary.most_frequent((text.lower().split() for text in texts), WORDS)
        self.seen = [Vocabulary.most_frequent(read(texts), WORDS) for read in self.glimpses]
        config = VaeConfig(
            vocabulary_size=WORDS,
            embedding_size=WIDTH // 2,
            encoder_size=WIDTH // 2,
            decoder_size=WIDTH,
            latent_size=PART_SIZE,
        )
        bag = replace(config, encoder="bow", pooling="avg")
        self.encoders = nn.ModuleList(
            PoolingEncoder(bag if name.endswith("topic") else config) for name in view.free_nats
        )
        self.decoder = DECODERS[decoder](replace(config, latent_size=PART_SIZE * len(self.encoders)))
        self.shortcut = nn.Linear(PART_SIZE * len(self.encoders), WIDTH)
        self.gate = nn.Linear(WIDTH, WIDTH)
        self.token_space = TokenSpace(WORDS, self.words.start_id, self.words.end_id, self.words.unknown_id)
        self.info = ModelInfo(encoder_parameters=10_000, decoder_parameters=100_000, batch_tokens=2**13)

    def encode(self, texts: Sequence[str]) -> Posterior:
        return Posterior(*self._gaussian(self._read(texts)))

    def tokenize(self, text: str) -> Tokens:
        words = text.lower().split()
        return Tokens(words, [*self.words.ids(words), self.words.end_id], [*range(len(words)), END])

    def score(self, z: Tensor, targets: Targets) -> Tensor:
        features = self._features(z, targets.ids, targets.lengths)
        losses = target_losses(self.decoder.output, features, targets.ids.reshape(-1, 1))
        return losses.view_as(targets.ids)

    def fit(self, texts: Sequence[str]) -> None:
        """Each encoder is held to its free nats from both sides, so that none collapses."""
        ids, lengths = pad([self.tokenize(text).ids for text in texts])
        read, free_nats = self._read(texts), torch.tensor([*self.view.free_nats.values()])
        order = (lengths + 6 * torch.rand(len(texts))).argsort()  # similar lengths share a batch
        batches = order.split(BATCH_SIZE)
        optimiser = torch.optim.Adam(self.parameters(), fused=True)
        for step in range(STEPS):
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, 3 * (1 - step / STEPS))
            rows = batches[torch.randint(len(batches), ())]
            targets = ids[rows, : lengths[rows].max()]
            mean, logvar = self._gaussian([(tokens[rows], counts[rows]) for tokens, counts in read])
            # Less noise at first lets the decoder find out that z is worth reading.
            z = mean + min(1, 4 * step / STEPS) * (logvar / 2).exp() * torch.randn_like(mean)
            features = self._features(z, targets, lengths[rows])
            real = torch.arange(targets.shape[1]) < lengths[rows, None]
            loss = summed_cross_entropy(self.decoder.output, features, targets.flatten(), real.flatten())
            rates = kl_to_prior(mean, logvar).view(len(rows), -1, PART_SIZE).sum(2).mean(0)
            optimiser.zero_grad()
            (loss / len(rows) + functional.l1_loss(rates, free_nats.float(), reduction="sum")).backward()
            nn.utils.clip_grad_norm_(self.parameters(), 5)
            optimiser.step()

    def _features(self, z: Tensor, targets: Tensor, lengths: Tensor) -> Tensor:
        """[batch × steps, width]. A gated shortcut from z lets a few hundred steps teach the decoder to use it."""
        states = self.decoder(z, shift_right(targets, self.words.start_id), lengths)
        return (states + self.shortcut(z)[:, None] * (4 * self.gate(states)).sigmoid()).flatten(0, 1)

    def _read(self, texts: Sequence[str]) -> list[tuple[Tensor, Tensor]]:
        return [
            pad([[seen.start_id, *seen.ids(tokens)] for tokens in read(texts)])
            for read, seen in zip(self.glimpses, self.seen, strict=True)
        ]

    def _gaussian(self, read: list[tuple[Tensor, Tensor]]) -> list[Tensor]:
        parts = [encoder(*tokens) for encoder, tokens in zip(self.encoders, read, strict=True)]
        return [torch.cat(each, 1) for each in zip(*parts, strict=True)]


def trained(view: View, decoder: str, rows: Sequence[Row], path: Path) -> GlimpseVae:
    """The weights are kept at `path`, and read from there if they exist."""
    torch.manual_seed(0)
    rows = rows[: view.training_rows]
    model = GlimpseVae(view, decoder, rows)
    if not path.exists():
        model.fit([row.text for row in rows])
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(model.state_dict(), path)
    model.load_state_dict(torch.load(path, weights_only=True))
    return model.eval()
