"""The paraphrase models among the native checkpoints. Where there is a bag, z is that bag."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from vaeprobe.adapters.families.common.word_level import WordLevelAdapter
from vaeprobe.protocols import ModelInfo, Posterior, Prior, Targets
from vaeprobe.protocols.capacity import scaled
from vaeprobe.protocols.padding import pad
from vaeprobe.reference_models.native import NativeFile
from vaeprobe.reference_models.paraphrase.bag import Bag, choose
from vaeprobe.reference_models.paraphrase.content import is_content, target_bag
from vaeprobe.reference_models.paraphrase.network import DecoderState, Paraphraser, Reading
from vaeprobe.reference_models.tokenization import SPLITTERS

BATCH_LOGITS = 2**22
CHEATING = (
    "Cheating BOW is an upper bound, not a paraphraser: `paraphrase` hands it the content words of the first "
    "reference. With --text, and in the other probes, it gets those of the source."
)


class ParaphraseAdapter(WordLevelAdapter):
    """Seq2seq, whose z is empty, and the β-VAE."""

    def __init__(self, network: Paraphraser, file: NativeFile, info: ModelInfo) -> None:
        self.network = network.to(info.device).eval()
        self.config = config = network.config
        words = file.words()
        super().__init__(words, SPLITTERS[file.tokenization], config.max_words)
        heads = config.neighbours * config.head_size * len(words) if config.predicts_bag else 0
        lstms = sum(weight.numel() for weight in network.decoder.parameters())
        self.info = replace(
            info,
            paraphraser=True,
            sees_source=config.sees_source,
            has_latent=config.latent != "none",
            prior=Prior() if config.latent == "gaussian" else None,
            regularised=config.latent == "gaussian",
            encoder_parameters=lstms + heads,
            decoder_parameters=lstms + config.hidden_size * len(words),
            batch_tokens=max(1, scaled(BATCH_LOGITS, info.device) // len(words)),
        )

    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> Posterior:
        if self.config.latent == "gaussian":
            return Posterior(*self.network.posterior(self._read(texts)))
        return Posterior(torch.zeros(len(texts), 0, device=self.info.device))

    @torch.no_grad()
    def score(self, z: Tensor, targets: Targets) -> Tensor:
        starts = torch.full_like(targets.ids[:, :1], self.vocabulary.start_id)
        return self.network.losses(self.start(z, targets.sources), torch.cat([starts, targets.ids], dim=1))

    @torch.no_grad()
    def start(self, z: Tensor, sources: Sequence[str]) -> DecoderState:
        latent = Bag.of(z) if self.config.has_bag else z if self.info.has_latent else None
        return self.network.start(self._read(sources) if self.config.sees_source else None, latent)

    @torch.no_grad()
    def step(self, state: DecoderState, tokens: Tensor) -> tuple[Tensor, DecoderState]:
        log_probabilities, state = self.network.advance(state, tokens[:, None])
        return log_probabilities[:, 0], state

    def _read(self, texts: Sequence[str]) -> Reading:
        ids, lengths = pad([self.tokenize(text).ids[:-1] or [self.vocabulary.unknown_id] for text in texts])
        return self.network.read(ids.to(self.info.device), lengths.to(self.info.device))


class BagAdapter(ParaphraseAdapter):
    reads_reference = False

    @cached_property
    def bag_words(self) -> list[str | None]:
        content = self.network.content.tolist()
        return [word if kept else None for word, kept in zip(self.vocabulary.words, content, strict=True)]

    def content_words(self, text: str) -> list[str]:
        known = self.vocabulary.index
        return [
            word
            for word in self.split_words(text)
            if (self.bag_words[known[word]] if word in known else is_content(word))
        ]


class TrueBagAdapter(BagAdapter):
    """Cheating BOW: z is the content words of whatever text is encoded, which should be the reference."""

    reads_reference = True

    def __init__(self, network: Paraphraser, file: NativeFile, info: ModelInfo) -> None:
        super().__init__(network, file, replace(info, warnings=[*info.warnings, CHEATING]))

    def encode(self, texts: Sequence[str]) -> Posterior:
        z = torch.zeros(len(texts), len(self.vocabulary))
        for row, text in zip(z, texts, strict=True):
            ids = [index for index in self.tokenize(text).ids if self.bag_words[index]]
            row[target_bag([ids], self.config.bag_size)] = 1
        return Posterior(z.to(self.info.device))


class PredictedBagAdapter(BagAdapter):
    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> Posterior:
        return Posterior(self._bag(texts, None))

    @torch.no_grad()
    def neighbours(self, text: str) -> list[tuple[str, list[str]]]:
        likeliest = self.network.neighbours(self._read([text])).probabilities[:, 0].argmax(2).T.tolist()
        return [
            (word, [self.vocabulary.words[index] for index in ids])
            for word, ids in zip(self.split_words(text), likeliest, strict=False)
        ]

    @torch.no_grad()
    def confident_words(self, texts: Sequence[str]) -> list[list[str]]:
        neighbours = self.network.neighbours(self._read(texts))
        scores = (neighbours.mixture / neighbours.shares[:, :1]).cpu()
        return [[self.vocabulary.words[at] for at in (row > 0.5).nonzero()[:, 0].tolist()] for row in scores]

    def _bag(self, texts: Sequence[str], uniform: Tensor | None) -> Tensor:
        mixture = self.network.neighbours(self._read(texts)).mixture
        # The noise is float64, which not every device has.
        ids = choose(mixture.cpu(), self.config.bag_size, uniform).to(mixture.device)
        weights = mixture.gather(1, ids)
        bag = Bag(ids, weights if self.config.weighted_bag else torch.ones_like(weights))
        return bag.dense(len(self.vocabulary))


class SampledBagAdapter(PredictedBagAdapter):
    @torch.no_grad()
    def sample_latent(self, texts: Sequence[str], uniform: Callable[[int], Tensor]) -> Tensor:
        return self._bag(texts, uniform(len(self.vocabulary)))


_ADAPTERS = {
    "oracle": TrueBagAdapter,
    "hard": PredictedBagAdapter,
    "topk": PredictedBagAdapter,
    "gumbel": SampledBagAdapter,
}


def paraphrase_adapter(network: Paraphraser, file: NativeFile, info: ModelInfo) -> ParaphraseAdapter:
    return _ADAPTERS.get(network.config.latent, ParaphraseAdapter)(network, file, info)
