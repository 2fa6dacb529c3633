"""A wrapped module as an ordinary adapter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vaeprobe.adapters.loading.weights import require_finite
from vaeprobe.adapters.transformer.subwords import MAX_STEPS
from vaeprobe.adapters.wrapping import encoder_internals
from vaeprobe.adapters.wrapping.convention import CallingConvention, find_convention
from vaeprobe.adapters.wrapping.decoder import Decoder, Given
from vaeprobe.adapters.wrapping.description import describe
from vaeprobe.adapters.wrapping.encoder import Encoder
from vaeprobe.adapters.wrapping.keywords import Keywords, MisfitError, line
from vaeprobe.adapters.wrapping.memory import Memory
from vaeprobe.adapters.wrapping.trainable import TrainableEncoder
from vaeprobe.adapters.wrapping.vocabulary import Vocabulary
from vaeprobe.corpus import Corpus
from vaeprobe.corpus.documents import SPLITS
from vaeprobe.protocols import END, ModelInfo, Posterior, States, Targets, Tokens, TokenSpace
from vaeprobe.protocols.codebook import Quantised
from vaeprobe.protocols.distributions import Uniform
from vaeprobe.protocols.gradients import Traced
from vaeprobe.protocols.labels import label_of, labelled
from vaeprobe.protocols.padding import pad
from vaeprobe.utils.errors import CannotRunError, InputError

TRIED_ROWS, USUAL_BATCH, FAR_WORSE = 64, 32, 1.15  # for checking a padding that was given
MEASURED_ROWS = 5000  # whose lengths stand for those of training


class _Search(NamedTuple):
    given: Given
    written: Tensor  # [batch, steps], the start token first
    memory: Memory


@dataclass
class _Proved:
    versions: list[tuple[int, int]]  # of the weights
    convention: CallingConvention
    info: ModelInfo


def _median_width(lengths: Sequence[int], size: int) -> int:
    """Of batches of `size` texts that are padded to their longest. `lengths` are sorted."""
    return lengths[int(len(lengths) * 0.5 ** (1 / size))]


class WrappedModel:
    """Nothing derived from the weights is kept. When they change the proofs are made again, since a fault
    can be too small to see in an untrained model."""

    def __init__(
        self, module: nn.Module, vocabularies: tuple[Vocabulary, Vocabulary], keywords: Keywords
    ) -> None:
        self.module, self.keywords = module, keywords
        self.vocabulary, self.decoder_vocabulary = vocabularies
        self._width: int | None = None  # of training's batches, from the corpus
        self._proved: _Proved | None = None
        convention = self.convention
        decoder, vocabulary = convention.decoder, self.decoder_vocabulary
        self.step_limit = convention.max_targets and convention.max_targets + bool(
            decoder and decoder.end_id is not None
        )
        self.token_space = TokenSpace(
            size=decoder.logits.size if decoder else vocabulary.size,
            start_id=vocabulary.start or 0,
            end_id=decoder.end_id if decoder else vocabulary.end,
            unknown_id=vocabulary.unknown,
            max_steps=min(self.step_limit or MAX_STEPS, MAX_STEPS),
            sha256=vocabulary.sha256,
        )
        self._max_words, self._max_targets = convention.max_words, convention.max_targets
        if convention.encoder.chained:
            self.sample_latent = self._sample_latent
        elif encoder_internals.can_trace(convention.encoder):
            self.encode_traced = self._encode_traced

    @property
    def convention(self) -> CallingConvention:
        return self._current().convention

    @property
    def info(self) -> ModelInfo:
        return self._current().info

    @info.setter
    def info(self, info: ModelInfo) -> None:
        self._current().info = info

    def learn_width(self, corpus: Corpus) -> None:
        """How wide the batches of `pad_batch` texts were."""
        if size := self.keywords.pad_batch:
            rows = corpus[next(name for name in SPLITS if name in corpus)].shuffled[:MEASURED_ROWS]
            lengths = sorted(map(len, self._framed([row.text for row in rows])))
            self._width = _median_width(lengths, size)

    def prepared(self, corpus: Corpus, split: str) -> Corpus:
        """The corpus as the model needs it."""
        self.learn_width(corpus)
        corpus = self._labelled(corpus, split) if self.info.told_label else corpus
        if self.convention.reads_padding and self.convention.decoder:
            self._check_padding([row.text for row in corpus[split].shuffled[:TRIED_ROWS]])
        return corpus

    @torch.no_grad()
    def _check_padding(self, texts: list[str]) -> None:
        """A model does best under the padding that it was trained with."""
        encoder, (rows, labels) = self.convention.encoder, self._read(texts)
        targets = [self.tokenize(text).ids for text in texts]

        def loss(variant: Encoder) -> float:
            z = variant.posterior(rows, labels)[:, 0]
            return float(self._decoder().losses(self._given(z, texts), targets).sum(1).mean())

        def padded_to(width: int) -> Encoder:
            network = replace(encoder.network, pad_to=None, min_width=max(encoder.network.min_width, width))
            return replace(encoder, network=network, padded=False)

        usual = _median_width(sorted(map(len, rows)), USUAL_BATCH)
        others = {line("pad_to", False): 1, line("pad_batch", USUAL_BATCH): usual}
        best, keyword = min((loss(padded_to(width)), keyword) for keyword, width in others.items())
        if (stated := loss(self._encoder())) > FAR_WORSE * best + 1:
            raise InputError(
                f"Training cannot have padded as was given: the loss is then {stated:.1f} nats a text, and "
                f"{best:.1f} with {keyword}.",
                "Give the padding of training.",
            )

    def _labelled(self, corpus: Corpus, split: str) -> Corpus:
        if not corpus[split].labelled:
            raise InputError(
                "The model must be told each text's label, and the data has none.", "Give --data with labels."
            )
        corpus = labelled(corpus)
        for text in {row.label: row.text for row in corpus[split].rows}.values():
            try:
                z = self.encode([text]).mean.to(self.info.device)
                if self.convention.decoder:
                    self.step(self.start(z, [text]), z.new_zeros(1).long())
            except MisfitError as error:
                raise self._unknown_label(str(label_of(text))) from error
        return corpus

    def tokenize(self, text: str) -> Tokens:
        words, ids, index, offsets = self.decoder_vocabulary.split(text)
        kept, end = slice(self._max_targets), self.token_space.end_id
        truncated = len(ids[kept]) < len(ids)
        if self.vocabulary is not self.decoder_vocabulary and self._max_words:
            truncated |= len(self.vocabulary.split(text)[1]) > self._max_words
        if end is None or truncated:  # a text that is cut does not end there
            return Tokens(words, ids[kept], index[kept], truncated, offsets[kept])
        return Tokens(words, [*ids, end], [*index, END], offsets=[*offsets, 0])

    def detokenize(self, ids: Sequence[int]) -> str:
        return self.decoder_vocabulary.join(ids)

    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> Posterior | Quantised:
        encoder, codebook = self._encoder(), self.convention.codebook
        if codebook:
            return replace(codebook, encoder=encoder).posterior(*self._read(texts))
        parts = encoder.posterior(*self._read(texts)).unbind(1)
        return Posterior(parts[0]) if encoder.chained else Posterior(*parts)

    @torch.no_grad()
    def _sample_latent(self, texts: Sequence[str], uniform: Uniform) -> Tensor:
        encoder = self._encoder()
        size = sum(torch.Size(layout.kept).numel() for layout in encoder.layouts)
        return encoder.sample(*self._read(texts), torch.special.ndtri(uniform(size)))

    def _encode_traced(self, texts: Sequence[str]) -> Traced:
        posterior, embeddings = encoder_internals.traced(self._encoder(), *self._read(texts))
        positions, counts, offsets = self._positions(texts)
        return Traced(
            Posterior(*posterior.unbind(1)),
            embeddings,
            (positions - 1).where(positions <= counts[:, None], -1).clamp(min=-1),
            offsets,
        )

    def trainable(self, texts: Sequence[str]) -> TrainableEncoder:
        convention = self.convention
        if not self.info.design.wrapped_with:
            is_open = convention.objective and not convention.objective.has_flow and not self.info.prior
            raise InputError(
                "Pretraining holds z to a rate, so it needs a Gaussian posterior and a known Gaussian prior.",
                "If the prior is N(0, I), add prior=vaeprobe.Prior()."
                if is_open and not convention.encoder.chained
                else "Train the encoder in your own loop, with one softmax from z for all the words of a text.",
            )
        return TrainableEncoder(self._encoder(), *self._read(texts))

    @torch.no_grad()
    def states(self, texts: Sequence[str]) -> States:
        if (pooling := self.convention.pooling) is None:
            raise CannotRunError(self.info.unavailable["states"])
        return States(pooling.states(*self._read(texts)), *self._positions(texts))

    @torch.no_grad()
    def score(self, z: Tensor, targets: Targets) -> Tensor:
        return self.score_traced(z, targets)

    def score_traced(self, z: Tensor, targets: Targets) -> Tensor:
        decoder = self._decoder()
        rows = [
            row[:length] for row, length in zip(targets.ids.tolist(), targets.lengths.tolist(), strict=True)
        ]
        # The model is given whole texts, also where the targets stop early.
        rows = [row if row[-1:] == [decoder.end_id] else decoder.closed([row])[0] for row in rows]
        losses = decoder.losses(self._given(z, targets.sources), rows)
        return nn.functional.pad(losses, (0, targets.ids.shape[1] - losses.shape[1]))

    def start(self, z: Tensor, sources: Sequence[str]) -> _Search:
        given = Given(*(part.to(z.device) for part in self._given(z, sources)))
        return _Search(given, given.sources[:, :0], Memory())

    @torch.no_grad()
    def step(self, state: _Search, tokens: Tensor) -> tuple[Tensor, _Search]:
        vocabulary, written = self.decoder_vocabulary, torch.cat([state.written, tokens[:, None]], dim=1)
        # Models count their tokens by looking for padding, so none may stand inside a text.
        stand_in = vocabulary.ordinary[0] if vocabulary.unknown is None else vocabulary.unknown
        prefixes = [
            [stand_in if token == vocabulary.pad else token for token in row[1:]] for row in written.tolist()
        ]
        return self._decoder().following(state.given, prefixes, state.memory), state._replace(written=written)

    def _current(self) -> _Proved:
        versions = [(w.data_ptr(), 0 if w.is_inference() else w._version) for w in self.module.parameters()]
        if self._proved is None or self._proved.versions != versions:
            for name, weight in self.module.named_parameters():
                require_finite(type(self.module).__name__, name, weight.detach())
            convention = find_convention(
                self.module, (self.vocabulary, self.decoder_vocabulary), self.keywords
            )
            self._proved = _Proved(versions, convention, describe(convention))
        return self._proved

    def _decoder(self) -> Decoder:
        if (decoder := self.convention.decoder) is None:
            raise CannotRunError(self.info.unavailable["score"])
        return decoder

    def _encoder(self) -> Encoder:
        convention = self.convention
        if not (self.keywords.pad_batch and convention.reads_padding):
            return convention.encoder
        if self._width is None:
            raise CannotRunError("only a corpus can show how wide training's batches were", "Give --data.")
        network = convention.encoder.network
        return replace(
            convention.encoder, network=replace(network, min_width=max(network.min_width, self._width))
        )

    def _read(self, texts: Sequence[str]) -> tuple[list[list[int]], Tensor]:
        return self._framed(texts), self._labels(texts, self.convention.labels_encoder)

    def _given(self, z: Tensor, sources: Sequence[str]) -> Given:
        decoder, convention = self._decoder(), self.convention
        words = [self._words(text) if decoder.needs_source or decoder.told_length else [] for text in sources]
        return Given(z, self._labels(sources, convention.labels_decoder), pad(words, -1)[0])

    def _labels(self, texts: Sequence[str], matter: bool) -> Tensor:
        order, numbers = [*map(str, self.keywords.label_order or ())], []
        for label in (label_of(text) if matter else None for text in texts):
            if label is not None and not (label in order if order else label.isdecimal()):
                raise self._unknown_label(label)
            numbers.append(0 if label is None else order.index(label) if order else int(label))
        return torch.tensor(numbers)

    def _unknown_label(self, label: str) -> InputError:
        return InputError(
            f"Cannot tell which of the model's classes the label {label!r} is.",
            f"List the labels as training numbered them, as in {line('label_order', ['FIRST', 'SECOND'])}.",
        )

    def _words(self, text: str) -> list[int]:
        return self.vocabulary.split(text)[1][: self._max_words]

    def _framed(self, texts: Sequence[str]) -> list[list[int]]:
        frame = self.convention.frame
        return [self.vocabulary.framed(self._words(text), frame) for text in texts]

    def _positions(self, texts: Sequence[str]) -> tuple[Tensor, Tensor, Tensor]:
        """As in `States`: each of the encoder's tokens' word, from 1, the number of words, and the offsets."""
        frame, vocabulary = self.convention.frame, self.vocabulary
        start, end = frame.start and vocabulary.start is not None, frame.end and vocabulary.end is not None
        splits, kept = list(map(vocabulary.split, texts)), slice(self._max_words)
        indices, offsets = [split[2][kept] for split in splits], [split[3][kept] for split in splits]
        counts = [max(index, default=-1) + 1 for index in indices]
        rows = [
            [0] * start + [word + 1 for word in index] + [count + 1] * end or [-1]
            for index, count in zip(indices, counts, strict=True)
        ]
        framed = [[0] * start + own + [0] * end or [0] for own in offsets]
        return pad(rows, -1)[0], torch.tensor(counts), pad(framed)[0]
