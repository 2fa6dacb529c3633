"""A user's own `nn.Module` as an adapter, with no method to write. docs/own-model.md is the guide."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, Literal

from torch import Tensor, nn

from vaeprobe.adapters.wrapping.adapter import WrappedModel
from vaeprobe.adapters.wrapping.calls import member
from vaeprobe.adapters.wrapping.dummy_inputs import WORDS
from vaeprobe.adapters.wrapping.keywords import ASK_FUNCTIONS, Batch, Keywords, Reads, Special
from vaeprobe.adapters.wrapping.vocabulary import vocabulary_of
from vaeprobe.protocols import Prior
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.errors import InputError, suggest

if TYPE_CHECKING:
    from tokenizers import Tokenizer
    from transformers import PreTrainedTokenizerBase

__all__ = ["Batch", "WrappedModel", "wrap"]


@checked
def wrap(
    module: nn.Module,
    tokenizer: "PreTrainedTokenizerBase | Tokenizer | Sequence[str] | Mapping[str, int]",
    *,
    decoder_tokenizer: "PreTrainedTokenizerBase | Tokenizer | Sequence[str] | Mapping[str, int] | None" = None,
    forward: str | Callable[[Any, Batch], Any] | None = None,
    encode: Callable[[Any, Batch], Any] | None = None,
    decode: Callable[[Any, Tensor, Batch], Any] | None = None,
    latent: str | None = None,
    output_layer: str | None = None,
    unused_parts: Sequence[str] = (),
    reads: Reads | None = None,
    writes: Reads | None = None,
    label_order: Sequence[str | int] | Literal[False] | None = None,
    start: Special = None,
    end: Special = None,
    pad: Special = None,
    unknown: Special = None,
    split: Callable[[str], Sequence[str]] | None = None,
    pad_to: int | Literal[False] | None = None,
    pad_batch: int | None = None,
    max_tokens: int | None = None,
    one_by_one: bool = False,
    prior: "Prior | Literal['auto'] | None" = "auto",
) -> WrappedModel:
    """An adapter for an unchanged module, which always answers with the module's current weights.

    How the module is called, where it samples z and which tokens its logits predict are found by experiment
    and proved. What cannot be proved raises `InputError`, which names the keyword that settles it.

    Args:
        decoder_tokenizer: The decoder's, if `tokenizer` is only the encoder's.
        forward: The name of the method to run, or a function `(module, batch)` that runs it.
        encode: `(module, batch)` to the mean and the log-variance, or to a deterministic z.
        decode: `(module, z, batch)` to the logits. It goes with `encode`.
        latent: The submodule or method that returns z, in a model that draws no noise.
        output_layer: The layer that the model generates with, if several heads predict the next token.
        unused_parts: Submodules or weights that took no part in training.
        reads, writes: Which special tokens the encoder and the decoder were given in training.
        label_order: The labels as training numbered them, or False if it gave the model none.
        start, end, pad, unknown: The decoder's special token or its id, or False if there is none.
        split: Cuts a text into the entries of a word list. By default it is cut at spaces.
        pad_to: The one length to which training padded every text, or False for no padding.
        pad_batch: The size of training's batches, if each was padded to its longest text.
        max_tokens: The length at which training cut texts, special tokens included.
        one_by_one: Run each text alone, for a model that mixes the texts of a batch or takes only one.
        prior: The prior where the model's own KL does not show it, or None for no rate.
    """
    given = locals()
    keywords = Keywords(**{field.name: given[field.name] for field in fields(Keywords)})
    if not any(weight.is_floating_point() for weight in module.parameters()):
        raise InputError(f"This {type(module).__name__} is no module with weights.", "Give the model itself.")
    module = unwrapped(module)
    _check(module, keywords)
    if decoder_tokenizer is None:
        return WrappedModel(module, (both := vocabulary_of(tokenizer, keywords), both), keywords)
    ends = reads is None or "end" in reads
    own = replace(keywords, start=None, end=None if ends else False, pad=None, unknown=None)
    return WrappedModel(
        module, (vocabulary_of(tokenizer, own), vocabulary_of(decoder_tokenizer, keywords)), keywords
    )


def unwrapped(module: nn.Module) -> nn.Module:
    """The user's own module inside a parallel or a compiled one."""
    parallel = (nn.DataParallel, nn.parallel.DistributedDataParallel)
    while isinstance(module, parallel) or hasattr(module, "_orig_mod"):
        module = next(module.children())
    return module


def _check(module: nn.Module, keywords: Keywords) -> None:
    parts = [*dict(module.named_modules(remove_duplicate=False)), *dict(module.named_parameters())]
    for part in filter(None, [keywords.output_layer, *keywords.unused_parts]):
        if part not in parts:
            raise InputError(f"The model has no part {part!r}.", suggest(part, parts))
    if not isinstance(keywords.prior, Prior | None) and keywords.prior != "auto":
        raise InputError(
            f"prior={keywords.prior!r} is no prior.", "Give a vaeprobe.Prior, or None for no rate."
        )
    if keywords.pad_batch is not None and keywords.pad_to is not None:
        raise InputError("`pad_to` and `pad_batch` both say how training padded.", "Give one of them.")
    if keywords.decode and not keywords.encode:
        raise InputError("`decode` goes with `encode`.", ASK_FUNCTIONS)
    if keywords.encode and (keywords.forward or keywords.latent):
        raise InputError("`encode` takes the place of `forward` and `latent`.", "Give one or the other.")
    if keywords.latent is not None and not callable(member(module, keywords.latent)):
        known = [*dict(module.named_modules()), *vars(type(module))]
        raise InputError(
            f"There is no submodule or method {keywords.latent!r}.", suggest(keywords.latent, known)
        )
    for name, least in (("pad_to", WORDS + 2), ("max_tokens", WORDS + 2), ("pad_batch", 1)):
        value = getattr(keywords, name)
        if value is not None and value is not False and value < least:
            raise InputError(f"{name}={value!r} is not a whole number of {least} or more.", "Correct it.")
