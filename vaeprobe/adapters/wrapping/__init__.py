"""A user's own `nn.Module` as an adapter, with no method to write. docs/own-model.md is the guide."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

from torch import Tensor, nn

from vaeprobe.adapters.wrapping.adapter import WrappedModel
from vaeprobe.adapters.wrapping.calls import member
from vaeprobe.adapters.wrapping.keywords import ASK_HALVES, Batch, Keywords, Reads, Special
from vaeprobe.adapters.wrapping.trials import WORDS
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
    forward: str | Callable[[Any, Batch], Any] | None = None,
    encode: Callable[[Any, Batch], Any] | None = None,
    decode: Callable[[Any, Tensor, Batch], Any] | None = None,
    latent: str | None = None,
    reads: Reads | None = None,
    start: Special = None,
    end: Special = None,
    pad: Special = None,
    unknown: Special = None,
    split: Callable[[str], Sequence[str]] | None = None,
    pad_to: int | None = None,
    max_tokens: int | None = None,
    one_by_one: bool = False,
    prior: Prior | Literal["auto"] | None = "auto",
) -> WrappedModel:
    """An adapter for an unchanged module, which always answers with the module's current weights.

    How the module is called, where it samples z and which tokens its logits predict are found by experiment
    and proved. What cannot be proved raises `InputError`, which names the keyword that settles it.

    Args:
        forward: The name of the method to run, or a function `(module, batch)` that runs it.
        encode: `(module, batch)` to the mean and the log-variance, or to a deterministic z.
        decode: `(module, z, batch)` to the logits. It goes with `encode`.
        latent: The submodule or method that returns z, in a model that draws no noise.
        reads: Which special tokens the encoder was given in training.
        start, end, pad, unknown: A special token or its id, or False if there is none.
        split: Cuts a text into the entries of a word list. By default it is cut at spaces.
        pad_to: The one length to which training padded every text.
        max_tokens: The length at which training cut texts, special tokens included.
        one_by_one: Run each text alone, for a model that mixes the texts of a batch or takes only one.
        prior: The prior if it is not N(0, I), or None if it is not known.
    """
    keywords = Keywords(
        forward,
        encode,
        decode,
        latent,
        reads,
        start,
        end,
        pad,
        unknown,
        split,
        pad_to,
        max_tokens,
        one_by_one,
        prior,
    )
    if not isinstance(module, nn.Module) or not any(
        weight.is_floating_point() for weight in module.parameters()
    ):
        raise InputError(f"This {type(module).__name__} is no module with weights.", "Give the model itself.")
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(
        module, "_orig_mod"
    ):
        module = next(module.children())
    _check(module, keywords)
    return WrappedModel(module, vocabulary_of(tokenizer, keywords), keywords)


def _check(module: nn.Module, keywords: Keywords) -> None:
    if keywords.reads is not None and keywords.reads not in get_args(Reads):
        raise InputError(
            f"reads={keywords.reads!r} is not known.", f"Choose from: {', '.join(get_args(Reads))}."
        )
    if keywords.decode and not keywords.encode:
        raise InputError("`decode` goes with `encode`.", ASK_HALVES)
    if keywords.encode and (keywords.forward or keywords.latent):
        raise InputError("`encode` takes the place of `forward` and `latent`.", "Give one or the other.")
    if keywords.latent is not None and not callable(member(module, keywords.latent)):
        known = [*dict(module.named_modules()), *vars(type(module))]
        raise InputError(
            f"There is no submodule or method {keywords.latent!r}.", suggest(keywords.latent, known)
        )
    for name in ("pad_to", "max_tokens"):
        if (value := getattr(keywords, name)) is not None and not (
            isinstance(value, int) and value >= WORDS + 2
        ):
            raise InputError(f"{name}={value!r} is not a whole number of {WORDS + 2} or more.", "Correct it.")
