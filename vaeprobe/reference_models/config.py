"""The shape of a model of Bosc & Vincent (2020)."""

from dataclasses import dataclass
from typing import Literal

Pooling = Literal["last", "max", "avg", "max_avg"]
LengthCode = Literal["digits", "countdown"]

LENGTH_CODE_SIZES: dict[LengthCode | None, int] = {None: 0, "digits": 3, "countdown": 1}


@dataclass(frozen=True, kw_only=True)
class VaeConfig:
    vocabulary_size: int
    encoder: Literal["lstm", "bow"] | None = "lstm"  # None makes a language model, with `latent_size` 0
    pooling: Pooling = "last"
    decoder: Literal["lstm", "unigram"] = "lstm"
    embedding_size: int = 200
    encoder_size: int = 512
    decoder_size: int = 512
    latent_size: int = 16
    dropout: float = 0.0
    output_bias: bool = False
    deterministic: bool = False  # z is the mean
    fixed_variance: float | None = None
    reverse: bool = False  # the LSTM encoder reads from the end token to the start token
    skip_first_word: bool = False  # the start token and the first word are not pooled
    length_code: LengthCode | None = None  # the decoder is told the length

    def __post_init__(self) -> None:
        if self.fixed_variance == 0:
            raise ValueError("fixed_variance is 0")
