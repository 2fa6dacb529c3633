"""What the trainer needs to know about one phase of one model, whatever its family."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Generic, Literal, TypeVar

from torch import Tensor, nn

from vaeprobe.corpus import Row
from vaeprobe.training.examples import Batch, Examples
from vaeprobe.training.words import Words

Network = TypeVar("Network", bound=nn.Module)

RECIPE_OPTIONS = ("epochs", "batch_size", "optimizer", "learning_rate")
# Marks a setting that is not recorded at its default, so that runs stored without it keep their identity.
ADDED_LATER = {"added_later": True}


def recorded(settings: Any) -> dict[str, Any]:
    """A dataclass of plain values, as a checkpoint stores it."""
    return {
        item.name: value
        for item in fields(settings)
        if (value := getattr(settings, item.name)) != item.default or item.metadata != ADDED_LATER
    }


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a phase is optimised.

    `decay` takes the learning rate linearly to zero over the second half and keeps the last weights.
    The others keep the weights with the lowest validation loss. From epoch `plateau_from` on, `plateau`
    halves the rate and goes back to those weights after two epochs without a new lowest loss, and stops
    the fourth time. `paper` is Bosc & Vincent's variant for VAEs: the first time it only goes back, and
    afterwards the loss to beat is that of the epoch at which it did.
    """

    optimizer: str = "adam"
    learning_rate: float
    schedule: Literal["decay", "constant", "plateau", "paper"] = "decay"
    plateau_from: int = 15
    epochs: int  # at most
    batch_size: int = 64
    clip_norm: float | None = 5.0


@dataclass(frozen=True, kw_only=True)
class Task(ABC, Generic[Network]):
    """One phase. Its fields hold all that decides its weights: they identify it for reuse and resuming."""

    preset: str
    config: Any  # a dataclass of plain values, from which the family's adapter rebuilds the network
    objective: Any  # a dataclass of plain values: whatever else `build`, `examples` and `losses` depend on
    recipe: Recipe
    words: Words
    notes: Sequence[str] = ()  # for the user: what was decided, cut or ignored

    @abstractmethod
    def build(self, earlier: Mapping[str, Tensor] | None) -> Network:
        """The network as training starts, given the phase before. Frozen weights require no gradient."""

    @abstractmethod
    def examples(self, rows: Sequence[Row], network: Network, device: str) -> Examples:
        """One split as tensors. `network` is on the device, so that frozen parts can be run once, here."""

    @abstractmethod
    def losses(self, network: Network, batch: Batch, epoch: float) -> dict[str, Tensor]:
        """Means over the batch: "loss" is minimised, and all are shown and logged.

        `epoch` counts the epochs done so far, and is infinite in validation. Draw noise from torch's
        global generator, and read no value from the device.
        """
