"""What a user may choose about a training run. Imports no torch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, InstanceOf, StrictBool, StrictFloat

from vaeprobe.reference_models.families import find_preset
from vaeprobe.reference_models.presets import PRESETS
from vaeprobe.reference_models.vocabulary import Vocabulary
from vaeprobe.settings.options import Help, Whole, spelt
from vaeprobe.utils.errors import InputError, suggest

AnyDataclass = TypeVar("AnyDataclass", bound=Any)

DEFAULT_RATE = 8.0
DEFAULT_LATENT_SIZE = 16
_SAME_AS_UNSET = {
    "rate": DEFAULT_RATE,
    "latent_size": DEFAULT_LATENT_SIZE,
    "free_bits": "delta",
    "anneal_epochs": 0,
    "unit": "word",
}

Count = Annotated[Whole | None, Field(ge=1)]
Width = Annotated[Count, Field(le=10**6)]
Amount = Annotated[StrictFloat | None, Field(ge=0, lt=1e30)]


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """None stands for the value that the preset has at this `size`. A user's go through `parse`."""

    preset: Annotated[str, AfterValidator(find_preset)]
    size: Annotated[
        Literal["tiny", "small", "paper"], Help("tiny|small|paper", "Sizes and schedule.", "Model")
    ] = "small"
    seed: Annotated[Whole, Field(ge=0), Help("N", "Of the weights, the order and all noise.", "Schedule")] = 0

    rate: Annotated[Amount, Help("NATS", "The target rate λ; 0 is the plain ELBO.", "Objective", "8")] = None
    free_bits: Annotated[
        Literal["delta", "component", "none"] | None,
        Help("delta|component|none", "What λ applies to.", "Objective", "delta"),
    ] = None
    anneal_epochs: Annotated[Amount, Help("N", "Raise the KL's weight over N epochs.", "Objective")] = None
    reset_decoder: Annotated[StrictBool, Help(None, "PreAE keeps its first decoder.", "Objective")] = True

    latent_size: Annotated[Width, Help("N", "d.", "Model", "16")] = None
    embedding_size: Annotated[Width, Help("N", "small: 64; paper: 200.", "Model")] = None
    hidden_size: Annotated[Width, Help("N", "small: 128; paper: 512.", "Model")] = None
    dropout: Annotated[Amount, Field(lt=1), Help("SHARE", "small: 0.2; paper: 0.5.", "Model")] = None
    output_bias: Annotated[
        StrictBool | None,
        Help(None, "A bias in the decoder's output (small: unigram only; paper: all).", "Model"),
    ] = None

    vocabulary_size: Annotated[Count, Field(ge=5), Help("N", "small: 2,000; paper: all.", "Data")] = None
    vocabulary: InstanceOf[Vocabulary] | None = None  # instead of counting words
    tokenization: Annotated[
        Literal["spaces", "raw"] | None, Help("spaces|raw", "How words are found.", "Data", "from the text")
    ] = None
    unit: Annotated[
        Literal["word", "char"] | None, Help("word|char", "char for SMILES and proteins.", "Data", "word")
    ] = None
    max_words: Annotated[Count, Help("N", "Longer training texts are cut.", "Data", "256")] = None
    limit: Annotated[Count, Help("N", "Train on this many rows.", "Data")] = None

    epochs: Annotated[Count, Help("N", "Of the last phase. small: 4; paper: up to 200.", "Schedule")] = None
    pretrain_epochs: Annotated[Count, Help("N", "Of the first. small: 2; paper: to 200.", "Schedule")] = None
    batch_size: Annotated[Count, Help("N", "Documents a step.", "Schedule", "64")] = None
    optimizer: Annotated[
        Literal["adam", "sgd"] | None, Help("adam|sgd", "small: adam; paper: sgd.", "Schedule")
    ] = None
    learning_rate: Annotated[Amount, Field(gt=0), Help("RATE", "small: 0.004; paper: 0.5.", "Schedule")] = (
        None
    )
    bf16: Annotated[StrictBool, Help(None, "Compute in bfloat16, where that is fast.", "Run")] = False

    extra: Mapping[str, str] = field(default_factory=dict)  # a family's own options, from --set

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
        flags = ["--no-reset-decoder" if name == "reset_decoder" else spelt(name) for name in changed]
        return [f"{name} has no effect on {self.preset}." for name in flags]

    def allow_extra(self, *names: str) -> None:
        for name in self.extra:
            if name not in names:
                fix = suggest(name, names) if names else "Leave it out."
                raise InputError(f"--set {name} is not an option of {self.preset}.", fix)
