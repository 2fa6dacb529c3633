"""One model on one corpus: the rows, posteriors and reconstructions that the probes share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vaeprobe.corpus import Corpus, Row, Split
from vaeprobe.engine import noise
from vaeprobe.engine.decoding import decode
from vaeprobe.engine.encoding import encode, sample_latents
from vaeprobe.engine.importance import Documents
from vaeprobe.protocols import (
    Capability,
    LatentSampler,
    ModelInfo,
    Posterior,
    StepDecoder,
    Tokenizer,
    Tokens,
    info_of,
    why_not,
)
from vaeprobe.settings import Settings
from vaeprobe.utils import cache
from vaeprobe.utils.errors import CannotRunError

DECODED_ROWS = 2000
ENCODED_ROWS = 10_000
PILOT_ROWS = 32  # enough to choose a method
MARGINAL_SAMPLES = 64
FULL_MARGINAL_SAMPLES = 256
PAPER_PARAMETERS = {"encoder": 1_500_000, "decoder": 5_800_000}


@dataclass
class Study:
    model: Any  # an adapter; None for a probe of the corpus alone
    corpus: Corpus
    settings: Settings = field(default_factory=Settings)
    baseline: Any = None  # the language model that --baseline names
    overview: bool = False  # part of `probe report`, which keeps to a time budget

    def __post_init__(self) -> None:
        self.splits_read: dict[str, Split] = {}
        self._slots: dict[str, int] = {}  # a text's row in `_encoded`
        self._encoded: dict[str, NDArray[np.float32]] = {}
        self._tokens: dict[str, Tokens] = {}
        self._decoded: dict[tuple[str, str, str, int], str] = {}
        self._shared: dict[str, Any] = {}

    @property
    def info(self) -> ModelInfo:
        return info_of(self.model)

    @property
    def use(self) -> str:
        return "mu" if self.settings.use == "mu" else "z"

    @property
    def marginal_samples(self) -> int:
        return self.settings.samples or (FULL_MARGINAL_SAMPLES if self.settings.full else MARGINAL_SAMPLES)

    def read(self, name: str | None = None) -> Split:
        """A split, by default the evaluated one."""
        split = self.corpus[name or self.settings.split]
        self.splits_read[split.name] = split
        return split

    def rows(self, default: int | None = None) -> list[Row]:
        """The rows to evaluate: --limit of them, all with --full, else `default`. Smaller sets nest."""
        return self.read().shuffled[: self.row_count(default)]

    def row_count(self, default: int | None) -> int | None:
        return self.settings.limit or (None if self.settings.full else default)

    def affordable(self, operations: float, half: str, passes: int = 1) -> int:
        """How many rows `operations` floating-point operations can take `passes` times through a half."""
        declared = self.info.encoder_parameters if half == "encoder" else self.info.decoder_parameters
        parameters = PAPER_PARAMETERS[half] if declared is None else max(declared, 1)
        return int(operations / (2 * parameters * self.typical_length * passes))

    def require(self, *capabilities: Capability, latent: bool = True, text: bool = True) -> None:
        if latent and not self.info.has_latent and self.info.recorded:
            if capabilities != ("decode",):
                raise CannotRunError("the file holds reconstructions but no latents")
        elif latent and not self.info.has_latent:
            raise CannotRunError("the model has no latent", "A language model can serve as --baseline.")
        if text and not self.info.has_text:
            raise CannotRunError("the saved vectors come without their texts")
        for capability in capabilities:
            if reason := why_not(self.model, capability):
                raise CannotRunError(reason)

    def shared(self, name: str, compute: Callable[[], Any]) -> Any:
        """Something that several probes need, computed once."""
        if name not in self._shared:
            self._shared[name] = compute()
        return self._shared[name]

    def stored(self, key: object, compute: Callable[[], cache.Arrays]) -> cache.Arrays:
        """Arrays from the disk cache, for work that does not involve the model."""
        return cache.fetch(key, compute) if self.settings.cache else compute()

    def cached(self, key: object, compute: Callable[[], cache.Arrays]) -> cache.Arrays:
        """Arrays that depend on the model and on `key`. A model without a fingerprint is never cached."""
        if self.info.fingerprint is None:
            return compute()
        return self.stored((self.info.fingerprint, self.info.device, torch.__version__, key), compute)

    def signature(self, rows: Sequence[Row]) -> object:
        """The part of a cache key that stands for these rows and their noise."""
        return self.settings.seed, [(row.split, row.key, row.references[:1]) for row in rows]

    def tokens(self, text: str) -> Tokens:
        if text not in self._tokens:
            self._tokens[text] = self.model.tokenize(text)
        return self._tokens[text]

    def words(self, text: str) -> Sequence[str]:
        """A text's words as the decoder would write them, so that sources and outputs can be compared."""
        if not self.tokenizes or not text.strip():
            return text.split()
        words: Sequence[str] = (self._tokens.get(text) or self.model.tokenize(text)).words
        return words

    def target(self, row: Row) -> Tokens:
        """What the decoder is scored on: the text, or a paraphraser's first reference."""
        return self.tokens(row.references[0] if self.info.paraphraser and row.references else row.text)

    def posterior(self, rows: Sequence[Row]) -> Posterior:
        """Each distinct text is encoded once. The cache is keyed on the whole request, not on what is missing,
        so that it does not depend on which probes ran before."""
        texts = [row.text for row in rows]

        def compute() -> cache.Arrays:
            if missing := [text for text in dict.fromkeys(texts) if text not in self._slots]:
                self._remember(missing, _arrays(encode(self.model, missing)))
            slots = [self._slots[text] for text in texts]
            return {name: values[slots] for name, values in self._encoded.items()}

        arrays = self.cached(("posterior", texts), compute)
        self._remember(texts, arrays)
        return Posterior(**{name: torch.from_numpy(values) for name, values in arrays.items()})

    def _remember(self, texts: list[str], arrays: cache.Arrays) -> None:
        if new := {text: row for row, text in enumerate(texts) if text not in self._slots}:
            self._slots.update({text: len(self._slots) + offset for offset, text in enumerate(new)})
            for name, values in arrays.items():
                self._encoded[name] = np.concatenate(
                    [self._encoded.get(name, values[:0]), values[list(new.values())]]
                )

    def latents(self, rows: Sequence[Row], use: str | None = None) -> Tensor:
        """One z per row, or the mean: [rows, *latent]."""
        if (use or self.use) == "mu":
            return self.posterior(rows).mean
        streams = noise.streams(rows, self.settings.seed, "z")
        if isinstance(self.model, LatentSampler):
            texts = [row.text for row in rows]
            key = ("sampled", self.signature(rows))
            return torch.from_numpy(
                self.cached(key, lambda: {"z": sample_latents(self.model, texts, streams).numpy()})["z"]
            )
        posterior = self.posterior(rows)
        if posterior.logvar is None:
            return posterior.mean
        z = (
            posterior.mean
            + (posterior.logvar / 2).exp() * noise.normal(streams, posterior.mean.shape[1:]).float()
        )
        if not z.isfinite().all():
            raise CannotRunError(
                "the posterior's variance is so large that samples overflow", "Try --use mu."
            )
        return z

    def documents(self, rows: Sequence[Row]) -> Documents:
        """Rows ready for scoring. A latent that is not Gaussian is sampled here, once."""
        sampled = isinstance(self.model, LatentSampler)
        return Documents(
            [self.target(row) for row in rows],
            [row.text for row in rows],
            Posterior(self.latents(rows)) if sampled else self.posterior(rows),
            noise.streams(rows, self.settings.seed, "z"),
        )

    def decoding(self, method: str | None = None) -> str:
        """The search that `reconstructions` uses; "own" for a model that cannot be stepped."""
        return (method or self.settings.decode or "beam") if isinstance(self.model, StepDecoder) else "own"

    def reconstructions(self, rows: Sequence[Row], method: str | None = None) -> list[str]:
        method, settings = self.decoding(method), self.settings

        def name(row: Row) -> tuple[str, str, str, int]:
            return method, self.use, row.split, row.key

        if missing := [row for row in rows if name(row) not in self._decoded]:

            def compute() -> cache.Arrays:
                texts = decode(
                    self.model,
                    self.latents(missing),
                    [row.text for row in missing],
                    method=method,
                    width=settings.beam_width,
                    streams=noise.streams(missing, settings.seed, "words"),
                )
                return {"texts": cache.pack_texts(texts)}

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
        return float(np.mean([len(row.text.split()) + 1 for row in self.read().shuffled[:DECODED_ROWS]]))


def _arrays(posterior: Posterior) -> cache.Arrays:
    return {name: values.numpy() for name, values in vars(posterior).items() if values is not None}
