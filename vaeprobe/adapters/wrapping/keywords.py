"""What the user can tell `wrap`, and how it asks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from vaeprobe.protocols import Prior
from vaeprobe.utils.errors import InputError

Reads = Literal["start+words+end", "start+words", "words+end", "words"]
Special = (
    str | int | Literal[False] | None
)  # a token or its id; False when there is none, None to look for it

MANUAL = "See docs/own-model.md."
ASK_FORWARD = (
    "Say how to call it: forward=lambda model, batch: model(batch.ids, batch.lengths), or "
    f"--set wrap.forward=FILE.py:FUNCTION. {MANUAL}"
)
ASK_FUNCTIONS = (
    "Give the encoder and the decoder as functions: encode=lambda model, batch: (MEAN, LOGVAR), decode=lambda "
    f"model, z, batch: LOGITS, or --set wrap.encode=FILE.py:FUNCTION and wrap.decode. {MANUAL}"
)


@dataclass(frozen=True)
class Batch:
    """What `forward=`, `encode=` and `decode=` are given: batch-first, padded on the right, longest first."""

    ids: Tensor  # [batch, steps]: the start token, the words and the end token, unless `reads` says otherwise
    lengths: Tensor  # [batch], on the CPU
    mask: Tensor  # [batch, steps]: 1 on tokens, 0 on padding
    # The same for the text to be written, for a model that takes it apart from its source.
    decoder_ids: Tensor
    decoder_lengths: Tensor
    decoder_mask: Tensor
    labels: Tensor  # [batch]: each row's class, from 0


@dataclass(frozen=True)
class Keywords:
    """As `wrap` describes them."""

    forward: str | Callable[[Any, Batch], Any] | None
    encode: Callable[[Any, Batch], Any] | None
    decode: Callable[[Any, Tensor, Batch], Any] | None
    latent: str | None
    output_layer: str | None
    unused_parts: Sequence[str]
    reads: Reads | None
    writes: Reads | None
    label_order: Sequence[str | int] | Literal[False] | None
    start: Special
    end: Special
    pad: Special
    unknown: Special
    split: Callable[[str], Sequence[str]] | None
    pad_to: int | None  # False for no padding
    pad_batch: int | None
    max_tokens: int | None
    one_by_one: bool
    prior: Prior | Literal["auto"] | None


def line(name: str, value: object) -> str:
    """One keyword, as it is typed in Python and on the command line."""
    typed = ",".join(value) if isinstance(value, list) else value
    return f"{name}={value!r} (--set wrap.{name}={typed})"


class MisfitError(InputError):
    """One way of running the model does not hold. Of several, the one that got furthest is reported."""

    GUESS, CALL, LATENT, ENCODER, DECODER = range(5)

    def __init__(self, cause: str, fix: str = "", stage: int = CALL, may_need_training: bool = False) -> None:
        super().__init__(cause, fix)
        self.stage = stage
        self.may_need_training = may_need_training  # the model may behave so in evaluation mode only


class UnscorableError(MisfitError):
    """The decoder gives no probabilities of a text. The encoder can still be probed."""
