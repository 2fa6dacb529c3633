"""What a user may choose about a training run. Imports no torch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, TypeVar

from vaeprobe.reference_models.families import find_preset
from vaeprobe.reference_models.presets import PRESETS
from vaeprobe.reference_models.tokenization import SPLITTERS
from vaeprobe.reference_models.vocabulary import Vocabulary
from vaeprobe.utils.errors import InputError, suggest

AnyDataclass = TypeVar("AnyDataclass", bound=Any)

DEFAULT_RATE = 8.0
DEFAULT_LATENT_SIZE = 16
_SAME_AS_UNSET = {
    "rate": DEFAULT_RATE,
    "latent_size": DEFAULT_LATENT_SIZE,
    "free_bits": "delta",
    "anneal_epochs": 0,
}
SIZES = ("tiny", "small", "paper")
_CHOICES = {
    "size": SIZES,
    "free_bits": ("delta", "component", "none"),
    "optimizer": ("adam", "sgd"),
    "tokenization": tuple(SPLITTERS),
}
MAX_WIDTH = 10**6
_WIDTHS = ("latent_size", "embedding_size", "hidden_size")
_LEAST_COUNTS = {
    **dict.fromkeys([*_WIDTHS, "max_words", "limit"], 1),
    **dict.fromkeys(["epochs", "pretrain_epochs", "batch_size"], 1),
    "vocabulary_size": 5,
    "seed": 0,
}
_UPPER_LIMITS = {"rate": 1e30, "anneal_epochs": 1e30, "learning_rate": 1e30, "dropout": 1}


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
        # Numbers become plain ones: a NumPy scalar would not load weights-only, and 8 must hash as 8.0 does.
        for name, least in _LEAST_COUNTS.items():
            if (value := getattr(self, name)) is not None:
                if not isinstance(value, Integral) or int(value) < least:
                    raise _wrong(name, value, f"a whole number of at least {least}")
                if name in _WIDTHS and int(value) > MAX_WIDTH:
                    raise _wrong(name, value, f"at most {MAX_WIDTH:,}")
                object.__setattr__(self, name, int(value))
        for name, limit in _UPPER_LIMITS.items():
            if (value := getattr(self, name)) is not None:
                if not isinstance(value, Real) or not 0 <= float(value) < limit:
                    raise _wrong(name, value, f"a number from 0 to below {limit:g}")
                object.__setattr__(self, name, float(value))
        if self.learning_rate == 0:
            raise _wrong("learning_rate", 0, "a positive number")
        for name in ("reset_decoder", "bf16"):
            if not isinstance(value := getattr(self, name), bool):
                raise _wrong(name, value, "true or false")

    def departures(self) -> dict[str, Any]:
        """The choices that make this run differ from the preset's default one, apart from the seed."""
        ignored = PRESETS[self.preset].ignores if self.preset in PRESETS else []
        return {
            item.name: value
            for item in fields(self)
            if item.name not in ("preset", "seed", "extra", *ignored)
            and (value := getattr(self, item.name)) not in (item.default, _SAME_AS_UNSET.get(item.name))
        }

    def applied_to(self, defaults: AnyDataclass, *names: str) -> AnyDataclass:
        """A dataclass of defaults, with those of the named fields that the user chose."""
        chosen = {name: value for name in names if (value := getattr(self, name)) is not None}
        result: AnyDataclass = replace(defaults, **chosen)
        return result

    def notes_on_ignored(self, names: Iterable[str]) -> list[str]:
        """A grid gives every preset the same options, so those that do not apply are only pointed out."""
        changed = [name for name in names if getattr(self, name) is not getattr(TrainOptions, name)]
        flags = ["--no-reset-decoder" if name == "reset_decoder" else flag(name) for name in changed]
        return [f"{name} has no effect on {self.preset}." for name in flags]

    def allow_extra(self, *names: str) -> None:
        for name in self.extra:
            if name not in names:
                fix = suggest(name, names) if names else "Leave it out."
                raise InputError(f"--set {name} is not an option of {self.preset}.", fix)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _wrong(name: str, value: object, wanted: str) -> InputError:
    return InputError(f"{flag(name)} cannot be {value!r}.", f"Give {wanted}.")
