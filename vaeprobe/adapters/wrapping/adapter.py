"""A wrapped module as an ordinary adapter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vaeprobe.adapters.transformer.subwords import MAX_STEPS
from vaeprobe.adapters.weights import require_finite
from vaeprobe.adapters.wrapping import insides
from vaeprobe.adapters.wrapping.decoder import Decoder
from vaeprobe.adapters.wrapping.description import describe
from vaeprobe.adapters.wrapping.keywords import Keywords
from vaeprobe.adapters.wrapping.reading import Reading, read
from vaeprobe.adapters.wrapping.vocabulary import Vocabulary
from vaeprobe.protocols import END, ModelInfo, Posterior, States, Targets, Tokens, TokenSpace
from vaeprobe.protocols.gradients import Traced
from vaeprobe.protocols.padding import pad
from vaeprobe.utils.errors import CannotRunError


class _Search(NamedTuple):
    """A forward pass keeps no state, so each step runs it on all that has been written."""

    z: Tensor
    written: Tensor  # [batch, steps], the start token first
    sources: Tensor  # [batch, longest], padded with -1; empty unless the decoder reads them


@dataclass
class _Proved:
    versions: list[tuple[int, int]]  # of the weights
    reading: Reading
    info: ModelInfo


class WrappedModel:
    """Nothing derived from the weights is kept. When they change the proofs are made again, since a fault
    can be too small to see in an untrained model."""

    def __init__(self, module: nn.Module, vocabulary: Vocabulary, keywords: Keywords) -> None:
        self.module, self.vocabulary, self.keywords = module, vocabulary, keywords
        self._proved: _Proved | None = None
        reading = self._current().reading
        decoder = reading.decoder
        self.step_limit = reading.max_words and reading.max_words + bool(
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
        self._max_words = reading.max_words
        if insides.can_trace(reading.encoder):
            self.encode_traced = self._encode_traced

    @property
    def info(self) -> ModelInfo:
        return self._current().info

    @info.setter
    def info(self, info: ModelInfo) -> None:
        self._current().info = info

    def tokenize(self, text: str) -> Tokens:
        words, ids, index, offsets = self.vocabulary.split(text)
        kept, end = slice(self._max_words), self.token_space.end_id
        truncated = len(ids[kept]) < len(ids)
        if end is None or truncated:  # a text that is cut does not end there
            return Tokens(words, ids[kept], index[kept], truncated, offsets[kept])
        return Tokens(words, [*ids, end], [*index, END], offsets=[*offsets, 0])

    def detokenize(self, ids: Sequence[int]) -> str:
        return self.vocabulary.join(ids)

    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> Posterior:
        return Posterior(*self._current().reading.encoder.posterior(self._framed(texts)).unbind(1))

    def _encode_traced(self, texts: Sequence[str]) -> Traced:
        posterior, embeddings = insides.traced(self._current().reading.encoder, self._framed(texts))
        positions, counts, offsets = self._positions(texts)
        return Traced(
            Posterior(*posterior.unbind(1)),
            embeddings,
            (positions - 1).where(positions <= counts[:, None], -1).clamp(min=-1),
            offsets,
        )

    @torch.no_grad()
    def states(self, texts: Sequence[str]) -> States:
        if (pooling := self._current().reading.pooling) is None:
            raise CannotRunError(self.info.unavailable["states"])
        return States(pooling.states(self._framed(texts)), *self._positions(texts))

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
        sources = list(map(self._words, targets.sources)) if decoder.alignment.sees_source else None
        losses = decoder.losses(z, rows, sources)
        return nn.functional.pad(losses, (0, targets.ids.shape[1] - losses.shape[1]))

    def start(self, z: Tensor, sources: Sequence[str]) -> _Search:
        decoder = self._decoder()
        reads = decoder.alignment.sees_source or decoder.told_length
        words = pad([self._words(text) if reads else [] for text in sources], -1)[0].to(z.device)
        return _Search(z, words[:, :0], words)

    @torch.no_grad()
    def step(self, state: _Search, tokens: Tensor) -> tuple[Tensor, _Search]:
        decoder, vocabulary = self._decoder(), self.vocabulary
        written = torch.cat([state.written, tokens[:, None]], dim=1)
        step, filler = written.shape[1] - 1, vocabulary.ordinary[0]
        sources = [[token for token in row if token >= 0] for row in state.sources.tolist()]
        # Models count their tokens by looking for padding, so none may stand inside a text.
        stand_in = filler if vocabulary.unknown is None else vocabulary.unknown
        prefixes = written[:, 1:].masked_fill(
            written[:, 1:] == (-1 if vocabulary.pad is None else vocabulary.pad), stand_in
        )
        # What follows the prefix is proved not to matter, unless the decoder is told the length.
        least = 1 if decoder.end_id is None or step == 0 else 0
        ahead = [max(least, len(row) - step if decoder.told_length else 0) for row in sources]
        words = [[*prefix, *[filler] * count] for prefix, count in zip(prefixes.tolist(), ahead, strict=True)]
        seen = sources if decoder.alignment.sees_source else None
        return decoder.at_step(step, state.z, decoder.closed(words), seen), state._replace(written=written)

    def _current(self) -> _Proved:
        versions = [(w.data_ptr(), 0 if w.is_inference() else w._version) for w in self.module.parameters()]
        if self._proved is None or self._proved.versions != versions:
            for name, weight in self.module.named_parameters():
                require_finite(type(self.module).__name__, name, weight.detach())
            reading = read(self.module, self.vocabulary, self.keywords)
            self._proved = _Proved(versions, reading, describe(reading))
        return self._proved

    def _decoder(self) -> Decoder:
        if (decoder := self._current().reading.decoder) is None:
            raise CannotRunError(self.info.unavailable["score"])
        return decoder

    def _words(self, text: str) -> list[int]:
        return self.vocabulary.split(text)[1][: self._max_words]

    def _framed(self, texts: Sequence[str]) -> list[list[int]]:
        frame = self._current().reading.frame
        return [self.vocabulary.framed(self._words(text), frame) for text in texts]

    def _positions(self, texts: Sequence[str]) -> tuple[Tensor, Tensor, Tensor]:
        """As in `States`: each of the encoder's tokens' word, from 1, the number of words, and the offsets."""
        frame, vocabulary = self._current().reading.frame, self.vocabulary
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
