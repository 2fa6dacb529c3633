"""What a model can be asked. An adapter is any object with `encode`; the rest is optional.

Adapters answer primitive questions about one batch. Batching, sampling, search and every metric live
elsewhere, so they mean the same for every model. Calls run without gradients, and z arrives as float32
on `info.device`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

if TYPE_CHECKING:  # probes declare what they need of a model in these terms, and without torch
    from torch import Tensor

    from vaeprobe.protocols.distributions import Distribution

END = -1  # the word index of an end token


@dataclass(frozen=True)
class Posterior:
    """A diagonal Gaussian per document, or a point. The latent has a fixed shape, or is [slots, size] with a `mask`.

    A decoder never sees a masked slot: each call gets only latents with the same number of slots.
    The engine turns it into one of the kinds in `distributions`, which `encode` may also return itself.
    """

    mean: Tensor  # [batch, *latent]
    logvar: Tensor | None = None  # None for a deterministic encoder
    mask: Tensor | None = None  # [batch, slots]: False where a slot only fills up the batch


@dataclass(frozen=True)
class Prior:
    """A diagonal Gaussian, by default N(0, I).

    For any other prior, give `log_density` ([..., *latent] to [...]) and let `mean` and `logvar` be its
    rough moments: they then only guide importance sampling.
    """

    mean: Tensor | float = 0.0
    logvar: Tensor | float = 0.0
    log_density: Callable[[Tensor], Tensor] | None = None


@dataclass(frozen=True)
class Tokens:
    """One text as the decoder's targets.

    "so unkind" might give words ["so", "unkind"], ids for [so, un, kind, </s>] and word_index
    [0, 1, 1, END]. There is no start token here: it is an input, never a target.
    """

    words: Sequence[str]  # all of the text, cased and split as the decoder would write it
    ids: Sequence[int]
    word_index: Sequence[int]
    truncated: bool = False  # the ids, or the encoder, stop before the words do
    # For --unit char: where in its word each token starts, here [0, 0, 2, 0]. Tokens that are all whole words,
    # or all single characters, need none.
    offsets: Sequence[int] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Targets:
    """A padded batch of `Tokens`, longest first."""

    ids: Tensor  # [batch, steps], padded with 0
    lengths: Tensor  # [batch], on the CPU
    sources: Sequence[str]  # the encoded texts, for a decoder that sees them too


@dataclass(frozen=True)
class States:
    """The encoder's states before pooling, in the order of the text."""

    values: Tensor  # [batch, steps, components]
    # [batch, steps]: 0 for a start token, 1 to n for the words, n + 1 for an end token, -1 where not pooled
    positions: Tensor
    word_counts: Tensor  # [batch]: n
    offsets: Tensor | None = None  # [batch, steps], as in `Tokens`


@dataclass(frozen=True)
class TokenSpace:
    """The decoder's vocabulary, as far as scoring and search need to know it."""

    size: int
    start_id: int = 0
    end_id: int | None = None
    unknown_id: int | None = None  # never generated; the other words are renormalised
    max_steps: int = 200
    sha256: str | None = None  # of the entries in order; a baseline must have the same


Remedy = Literal["bag of words", "unigram decoder", "language model"]


@dataclass(frozen=True)
class Design:
    """How the model is built, as far as that is known. It shapes the verdict's advice, and no number."""

    network: Literal["recurrent", "transformer"] | None = None
    pooling: Literal["first", "last", "mean", "max"] | None = None  # of the encoder's states
    # What the encoder is, or was trained with: those of Bosc & Vincent's remedies that are in use.
    remedies: Sequence[Remedy] = ()
    has_presets: bool = False  # `probe train` trains models of this kind
    trainable: bool = True  # False for a ready-made model that is no autoencoder, and so gets no advice
    # The arguments of `wrap`, as they are typed, where `remedies.pretrain_encoder` can take the same.
    wrapped_with: str | None = field(default=None, compare=False)


Capability = Literal["encode", "score", "decode", "states"]


@dataclass(frozen=True)
class ModelInfo:
    """What an adapter declares about its model, as an optional `info` attribute."""

    family: str = "custom"
    device: str = "cpu"
    prior: Prior | None = field(default_factory=Prior)
    no_prior: str = field(default="the model has no prior", kw_only=True)  # why, if `prior` is None
    regularised: bool = True  # False when training had no KL term, so the prior is only nominal
    has_latent: bool = True  # False for a language model, whose `encode` returns [batch, 0]
    max_pooled: bool = False
    sees_source: bool = False  # the decoder gets the text by a path other than z
    latent_is_summary: bool = False  # z only summarises a code of varying size, which is rebuilt from sources
    told_length: bool = False  # the decoder is given the length apart from z
    told_label: bool = field(default=False, kw_only=True)  # its texts come as in `protocols.labels`
    mean_is_z: bool = field(
        default=False, kw_only=True
    )  # a plain embedding, so reports do not tell them apart
    teacher_forced: bool = True
    paraphraser: bool = False  # the decoder was trained to write a reference, not the source
    unavailable: Mapping[Capability, str] = field(default_factory=dict)  # methods present but not valid: why
    batch_tokens: int | None = None  # tokens a call may take; by default, so that full logits would fit
    has_text: bool = True  # False for saved latents without texts: its documents are made-up row names
    # Outputs are looked up: only its own texts can be encoded, and `generate` ignores z.
    recorded: bool = False
    # Weights multiplied per token (no input embedding, the output layer included). Default sample sizes
    # shrink as they grow; None stands for the paper's size.
    encoder_parameters: int | None = None
    decoder_parameters: int | None = None

    # Where the model came from. Built-in adapters fill these in.
    path: str | None = None
    sha256: str | None = None  # of the weights
    fingerprint: str | None = None  # of everything that shapes the outputs; None turns the cache off
    files: Sequence[Path] = ()  # every file that was read
    data: Mapping[str, Path] = field(default_factory=dict)  # the splits that the run records, where found
    data_columns: Mapping[str, str] = field(default_factory=dict)  # `text_column`, `label_column` for those
    architecture: str | None = None  # runs that share it and `hyperparameters` are seeds of one model
    hyperparameters: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    vocabulary_certain: bool = True  # False when it was supplied, found nearby or rebuilt
    notes: Sequence[str] = ()  # what was detected, and from which file
    warnings: Sequence[str] = ()
    # By a check's name, the one of `warnings` that keeps it from passing.
    doubts: Mapping[str, str] = field(default_factory=dict, kw_only=True)

    design: Design = Design()
    has_mean: bool = True  # False for saved samples of z, which `encode` gives in its place


@runtime_checkable
class Encoder(Protocol):
    def encode(self, texts: Sequence[str]) -> Posterior | Distribution:
        """The posterior of each text, in the order given. The encoder's tokenizer is the adapter's affair."""
        ...


@runtime_checkable
class LatentSampler(Protocol):
    def sample_latent(self, texts: Sequence[str], uniform: Callable[[int], Tensor]) -> Tensor:
        """One z per text, for a posterior that is not Gaussian; `encode` then gives its centre alone.

        `uniform(count)` gives each text's own random numbers in (0, 1), [batch, count], on the CPU.
        """
        ...


@runtime_checkable
class Tokenizer(Protocol):
    @property
    def token_space(self) -> TokenSpace: ...

    def tokenize(self, text: str) -> Tokens: ...


@runtime_checkable
class Scorer(Tokenizer, Protocol):
    def score(self, z: Tensor, targets: Targets) -> Tensor:
        """-log p(target | earlier targets, z) in nats: z is [batch, *latent], the result [batch, steps].

        For "a b c" in a batch of five steps, column 0 is the loss of "a" after the start token, column 3
        that of the end token, and column 4 is padding, which may hold anything.
        """
        ...


@runtime_checkable
class StepDecoder(Tokenizer, Protocol):
    """A state is a batch-first tensor, a tuple of states, or an object with `take_rows(rows) -> state`."""

    def start(self, z: Tensor, sources: Sequence[str]) -> Any:
        """The state before the start token."""
        ...

    def step(self, state: Any, tokens: Tensor) -> tuple[Tensor, Any]:
        """Feed `tokens` [batch]. Returns logits [batch, vocabulary], which the caller may overwrite."""
        ...

    def detokenize(self, ids: Sequence[int]) -> str: ...


@runtime_checkable
class TextGenerator(Protocol):
    def generate(self, z: Tensor, sources: Sequence[str]) -> Sequence[str]:
        """One text per latent, by the model's own search: for a model that cannot be stepped."""
        ...


@runtime_checkable
class ParallelDecoder(Scorer, Protocol):
    """A decoder that is never fed tokens: it writes every place at once, from z alone."""

    def predict(self, z: Tensor) -> Tensor:
        """The likeliest token at each place that z covers, [batch, places]. Place i is that of target i."""
        ...


@runtime_checkable
class StateViewer(Protocol):
    def states(self, texts: Sequence[str]) -> States: ...


class Model(Encoder, Scorer, StepDecoder, StateViewer, Protocol):
    """Everything that an adapter may offer. `why_not` tells what a given one lacks."""

    info: ModelInfo


_PROVIDERS: dict[Capability, tuple[tuple[type, ...], str]] = {
    "encode": ((Encoder,), "the adapter has no `encode`"),
    "score": ((Scorer,), "the adapter cannot score tokens (it needs `token_space`, `tokenize` and `score`)"),
    "decode": ((StepDecoder, TextGenerator), "the adapter cannot decode (it needs `step` or `generate`)"),
    "states": ((StateViewer,), "the adapter does not show the states before pooling"),
}


def info_of(adapter: object) -> ModelInfo:
    info = getattr(adapter, "info", None)
    return info if isinstance(info, ModelInfo) else ModelInfo()


def why_not(adapter: object, capability: Capability) -> str | None:
    """Why the adapter lacks a capability, or None if it has it."""
    if reason := info_of(adapter).unavailable.get(capability):
        return reason
    protocols, reason = _PROVIDERS[capability]
    return None if isinstance(adapter, protocols) else reason
