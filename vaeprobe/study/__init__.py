"""One model on one corpus: the rows, posteriors and reconstructions that the probes share."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from vaeprobe.corpus import Corpus, Row, Split
from vaeprobe.engine import noise
from vaeprobe.engine.decoding import decode
from vaeprobe.engine.encoding import encode, sample_latents
from vaeprobe.engine.importance import Documents
from vaeprobe.engine.scoring import score
from vaeprobe.protocols import (
    LatentSampler,
    Model,
    ModelInfo,
    StepDecoder,
    Tokenizer,
    Tokens,
    info_of,
    why_not,
)
from vaeprobe.protocols.distributions import Distribution, Point, from_tensors
from vaeprobe.protocols.shortcuts import Shortcuts, shortcuts_of
from vaeprobe.protocols.slots import slot_mean
from vaeprobe.protocols.units import UNITS, Unit
from vaeprobe.results.methods import Decoding
from vaeprobe.settings import Settings
from vaeprobe.study.effort import (
    DECODED_ROWS as DECODED_ROWS,
    ENCODED_ROWS as ENCODED_ROWS,
    Effort,
    Half,
    Purpose,
    Span,
)
from vaeprobe.utils import cache
from vaeprobe.utils.errors import CannotRunError

HELD_LATENT_FLOATS = 2**27
LEAST_HELD_ROWS = 200
BLOCK_ROWS = 256  # that are filled up to the same number of slots

Shared = TypeVar("Shared")


@dataclass
class Study:
    """All that shapes the numbers is given when it is made. Probes only ask it questions."""

    adapter: object | None  # None for a probe of the corpus alone
    corpus: Corpus
    settings: Settings = field(default_factory=Settings)
    baseline: Model | None = None  # the language model that --baseline names
    purpose: Purpose = field(default_factory=Purpose)
    # No fingerprint can cover a live object's code, vocabulary and hooks, so its numbers are never cached.
    may_cache: bool = True
    tracer_of: Callable[[Model], object] = lambda model: model  # what answers the gradient protocols for it

    def __post_init__(self) -> None:
        self.splits_read: dict[str, Split] = {}
        self._slots: dict[str, int] = {}  # a text's row in `_encoded`
        self._encoded: Distribution | None = None
        self._tokens: dict[str, Tokens] = {}
        self._model_words: dict[str, Sequence[str]] = {}  # of those texts
        self._decoded: dict[tuple[str, str, str, int], str] = {}
        self._shared: dict[str, Any] = {}

    @property
    def model(self) -> Model:
        """A probe may call what it has declared that it needs."""
        return cast(Model, self.adapter)

    @property
    def info(self) -> ModelInfo:
        return info_of(self.adapter)

    @property
    def use(self) -> str:
        return "mu" if self.settings.use == "mu" else "z"

    @property
    def unit(self) -> Unit:
        return UNITS[self.settings.unit]

    @cached_property
    def effort(self) -> Effort:
        rows_in_memory = sys.maxsize
        if not (self.adapter is None or self.info.recorded or why_not(self.model, "encode")):
            size = self.first_posterior.latent.numel()  # some latents take megabytes each
            rows_in_memory = max(HELD_LATENT_FLOATS // max(size, 1), LEAST_HELD_ROWS)
        return Effort(self.purpose, self.settings, self.info, self.typical_length, rows_in_memory)

    @cached_property
    def shortcuts(self) -> Shortcuts | None:
        return shortcuts_of(self.adapter)

    def read(self, name: str | None = None) -> Split:
        """A split, by default the evaluated one."""
        split = self.corpus[name or self.settings.split]
        self.splits_read[split.name] = split
        return split

    def rows(self, default: int | None = None) -> list[Row]:
        """The rows to evaluate: --limit of them, all with --full, else `default`. Smaller sets nest."""
        return self.read().shuffled[: self.effort.evaluated(default)]

    def given_rows(self) -> list[Row]:
        """The sentences given with --text, in order."""
        return Corpus.of(test=self.settings.text)["test"].rows if self.settings.text else []

    def affordable(
        self, operations: float, half: Half, passes: int = 1, within: Span = (0, sys.maxsize)
    ) -> int:
        """For a probe from elsewhere: how many rows `operations` take `passes` times through a half."""
        return self.effort.affordable(operations, half, passes, within)

    def shared(self, name: str, compute: Callable[[], Shared]) -> Shared:
        """Something that several probes need, computed once."""
        if name not in self._shared:
            self._shared[name] = compute()
        return cast(Shared, self._shared[name])

    def stored(self, key: object, compute: Callable[[], cache.Arrays]) -> cache.Arrays:
        """Arrays from the disk cache, for work that does not involve the model."""
        return cache.fetch((self.settings.unit, key), compute) if self.settings.cache else compute()

    @property
    def is_cached(self) -> bool:
        return self.settings.cache and self.may_cache and self.info.fingerprint is not None

    def cached(self, key: object, compute: Callable[[], cache.Arrays]) -> cache.Arrays:
        """Arrays that depend on the model and on `key`. A model without a fingerprint is never cached."""
        if not self.is_cached:
            return compute()
        return self.stored((self.info.fingerprint, self.info.device, torch.__version__, key), compute)

    def signature(self, rows: Sequence[Row]) -> object:
        """The part of a cache key that stands for these rows and their noise."""
        return self.settings.seed, [(row.split, row.key, row.references[:1]) for row in rows]

    def tokens(self, text: str) -> Tokens:
        """Its words and their indices are those of --unit."""
        if text not in self._tokens:
            given = self.model.tokenize(text)
            self._tokens[text], self._model_words[text] = self.unit.tokens(given), given.words
        return self._tokens[text]

    def words(self, text: str) -> Sequence[str]:
        """What probes count: the model's words, or their characters."""
        return self.unit.of(self.model_words(text))

    def model_words(self, text: str) -> Sequence[str]:
        """A text's words as the decoder would write them, so that sources and outputs can be compared."""
        if not self.tokenizes or not text.strip():
            return text.split()
        if self.shortcuts is not None:
            return self.shortcuts.words(text)
        return self._model_words.get(text) or self.model.tokenize(text).words

    def target(self, row: Row) -> Tokens:
        """What the decoder is scored on: the text, or a paraphraser's first reference."""
        return self.tokens(row.references[0] if self.info.paraphraser and row.references else row.text)

    def posterior(self, rows: Sequence[Row]) -> Distribution:
        """Each distinct text is encoded once. The cache is keyed on the whole request, not on what is missing,
        so that it does not depend on which probes ran before."""
        texts = [row.text for row in rows]

        def compute() -> cache.Arrays:
            if missing := [text for text in dict.fromkeys(texts) if text not in self._slots]:
                self._remember(missing, encode(self.model, missing))
            assert self._encoded is not None
            found = self._encoded.take([self._slots[text] for text in texts])
            arrays = {name: tensor.numpy() for name, tensor in found.tensors.items()}
            return {"kind": np.array(type(found.units).__name__), **arrays}

        arrays = dict(self.cached(("posterior", texts), compute))
        kind = str(arrays.pop("kind"))
        posterior = from_tensors(kind, {name: torch.from_numpy(values) for name, values in arrays.items()})
        self._remember(texts, posterior)
        return posterior

    def _remember(self, texts: list[str], posterior: Distribution) -> None:
        if new := {text: row for row, text in enumerate(texts) if text not in self._slots}:
            self._slots.update({text: len(self._slots) + offset for offset, text in enumerate(new)})
            added = posterior.take(list(new.values()))
            self._encoded = added if self._encoded is None else self._encoded.joined(added)

    @cached_property
    def first_posterior(self) -> Distribution:
        """One row's, which shows the kind and the shape of all."""
        return self.posterior(self.read().shuffled[:1])

    @property
    def has_density(self) -> bool:
        """False for a deterministic encoder, and for one that samples for itself."""
        return self.first_posterior.has_density

    @property
    def has_slots(self) -> bool:
        """Whether the latent is a row of slots, whose number varies with the text."""
        return self.first_posterior.slot_counts is not None

    def latents(self, rows: Sequence[Row], use: str | None = None) -> Tensor:
        """One z per row, or the mean: [rows, *latent]. With `has_slots`, as in `protocols.slots`."""
        if (use or self.use) == "z" and isinstance(sampler := self.model, LatentSampler):
            if self.has_slots:
                raise CannotRunError("`sample_latent` cannot give a varying number of slots", "Try --use mu.")
            texts, streams = [row.text for row in rows], noise.streams(rows, self.settings.seed, "z")
            key = ("sampled", self.signature(rows))
            return torch.from_numpy(
                self.cached(key, lambda: {"z": sample_latents(sampler, texts, streams).numpy()})["z"]
            )
        return self._drawn(self.posterior(rows), rows, use)

    def features(
        self, rows: Sequence[Row], use: str | None = None, pool: Callable[[Tensor], Tensor] = slot_mean
    ) -> Tensor:
        """[rows, size], for classifiers and distances: z flattened, or with `has_slots` what `pool` makes of it."""
        if not self.has_slots:
            return self.latents(rows, use).flatten(1)
        posterior = self.posterior(rows)
        blocks = (slice(first, first + BLOCK_ROWS) for first in range(0, len(rows), BLOCK_ROWS))
        return torch.cat([pool(self._drawn(posterior.take(block), rows[block], use)) for block in blocks])

    def _drawn(self, posterior: Distribution, rows: Sequence[Row], use: str | None) -> Tensor:
        if (use or self.use) == "mu":
            return posterior.mean
        z = posterior.sample(noise.source(noise.streams(rows, self.settings.seed, "z")), 1).view_as(
            posterior.mean
        )
        if (z.isfinite() != posterior.mean.isfinite()).any():
            raise CannotRunError(
                "the posterior's variance is so large that samples overflow", "Try --use mu."
            )
        return z

    def documents(self, rows: Sequence[Row]) -> Documents:
        """Rows ready for scoring. A model that samples for itself does so here, once."""
        sampled = isinstance(self.model, LatentSampler)
        return Documents(
            [self.target(row) for row in rows],
            [row.text for row in rows],
            Point(self.latents(rows)) if sampled else self.posterior(rows),
            noise.streams(rows, self.settings.seed, "z"),
            self.info.device,
        )

    def decoding(self, method: str | None = None) -> str:
        """The search that `reconstructions` uses; "own" for a model that cannot be stepped."""
        return (method or self.settings.decode or "beam") if isinstance(self.model, StepDecoder) else "own"

    def decoding_method(self, method: str | None = None) -> Decoding:
        return Decoding(use=self.use, decode=self.decoding(method), beam_width=self.settings.beam_width)

    def decode(self, z: Tensor, sources: Sequence[Row], method: str | None = None) -> list[str]:
        """One text per latent. Sources seed sampling, and go to a decoder that is told about them."""
        texts, streams = [row.text for row in sources], noise.streams(sources, self.settings.seed, "words")
        return decode(
            self.model,
            z,
            texts,
            method=self.decoding(method),
            width=self.settings.beam_width,
            streams=streams,
        )

    def losses(self, z: Tensor, rows: Sequence[Row]) -> Tensor:
        """Token losses [rows, steps] under one latent for each row."""
        return score(self.model, [*map(self.target, rows)], [row.text for row in rows], z[:, None])[:, 0]

    def reconstructions(self, rows: Sequence[Row], method: str | None = None) -> list[str]:
        method, settings = self.decoding(method), self.settings

        def name(row: Row) -> tuple[str, str, str, int]:
            return method, self.use, row.split, row.key

        if missing := [row for row in rows if name(row) not in self._decoded]:

            def compute() -> cache.Arrays:
                return {"texts": cache.pack_texts(self.decode(self.latents(missing), missing, method))}

            key = ("decoded", method, settings.beam_width, self.use, self.signature(missing))
            texts = cache.unpack_texts(self.cached(key, compute)["texts"])
            self._decoded.update(zip(map(name, missing), texts, strict=True))
        return [self._decoded[name(row)] for row in rows]

    @cached_property
    def tokenizes(self) -> bool:
        return isinstance(self.model, Tokenizer)

    @cached_property
    def typical_length(self) -> float:
        """Words and the end token."""
        rows = self.read().shuffled[:DECODED_ROWS]
        return float(np.mean([len(self.unit.split(row.text)) + 1 for row in rows]))
