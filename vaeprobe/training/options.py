"""What a user may choose about a training run. Imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import isfinite
from typing import Any, TypeVar

from vaeprobe.errors import InputError, suggest
from vaeprobe.reference_models.families import find_preset
from vaeprobe.reference_models.tokenization import SPLITTERS
from vaeprobe.reference_models.vocabulary import Vocabulary

AnyDataclass = TypeVar("AnyDataclass", bound=Any)

SIZES = ("tiny", "small", "paper")
_CHOICES = {
    "size": SIZES,
    "free_bits": ("delta", "component", "none"),
    "optimizer": ("adam", "sgd"),
    "tokenization": tuple(SPLITTERS),
}
_AT_LEAST = {
    **dict.fromkeys(["rate", "anneal_epochs", "dropout", "seed"], 0),
    **dict.fromkeys(["latent_size", "embedding_size", "hidden_size", "max_words", "limit"], 1),
    **dict.fromkeys(["epochs", "pretrain_epochs", "batch_size"], 1),
    "vocabulary_size": 5,
}


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """None stands for the value that the preset has at this `size`."""

    preset: str
    size: str = "small"
    seed: int = 0

    rate: float | None = None  # λ, the free nats of a document
    free_bits: str | None = None
    anneal_epochs: float | None = None
    reset_decoder: bool = True

    latent_size: int | None = None
    embedding_size: int | None = None
    hidden_size: int | None = None
    dropout: float | None = None

    vocabulary_size: int | None = None
    vocabulary: Vocabulary | None = None  # instead of counting words
    tokenization: str | None = None
    max_words: int | None = None
    limit: int | None = None  # training rows

    epochs: int | None = None
    pretrain_epochs: int | None = None
    batch_size: int | None = None
    optimizer: str | None = None
    learning_rate: float | None = None
    bf16: bool = False

    extra: Mapping[str, str] = field(default_factory=dict)  # a family's own options, from --set

    def __post_init__(self) -> None:
        object.__setattr__(self, "preset", find_preset(self.preset))
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None and value not in choices:
                raise InputError(f"{flag(name)} cannot be {value!r}.", suggest(str(value), choices))
        for name, least in _AT_LEAST.items():
            if (value := getattr(self, name)) is not None and not (isfinite(value) and value >= least):
                raise InputError(f"{flag(name)} cannot be {value}.", f"Give a number of at least {least}.")
        if self.dropout is not None and self.dropout >= 1:
            raise InputError(f"--dropout cannot be {self.dropout}.", "Give a share below 1, such as 0.2.")
        if self.learning_rate is not None and not 0 < self.learning_rate < 1e30:
            raise InputError(f"--learning-rate cannot be {self.learning_rate}.", "Give one such as 0.004.")

    def applied_to(self, defaults: AnyDataclass, *names: str) -> AnyDataclass:
        """A dataclass of defaults, with those of the named fields that the user chose."""
        chosen = {name: value for name in names if (value := getattr(self, name)) is not None}
        result: AnyDataclass = replace(defaults, **chosen)
        return result

    def allow_extra(self, *names: str) -> None:
        for name in self.extra:
            if name not in names:
                fix = suggest(name, names) if names else "Leave it out."
                raise InputError(f"--set {name} is not an option of {self.preset}.", fix)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
