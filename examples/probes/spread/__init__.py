"""A whole probe in one folder. This file is its declaration, and imports no torch."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from vaeprobe.probe import Probe
from vaeprobe.protocols import needs
from vaeprobe.results.metrics import NOT_NEGATIVE, Meaning
from vaeprobe.settings.options import Help


@dataclass(frozen=True)
class Options:
    power: Annotated[float, Field(ge=1), Help("P", "The order of the norm.")] = 2.0


@dataclass(frozen=True)
class Details:
    farthest: str  # the text whose code is longest


class Spread(Probe[Details, Options]):
    name = "spread"
    question = "How far from the origin do the codes lie?"
    needs = (needs.latent, needs.encoder)
    settings = ("use",)
    details = Details
    options = Options
    metrics = {"norm": Meaning("Length of a code", NOT_NEGATIVE, "lower")}


PROBE = Spread()
