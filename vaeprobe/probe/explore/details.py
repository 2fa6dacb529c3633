"""What each tool of `probe explore` finds besides its metrics."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import ConfigDict, Field, with_config

from vaeprobe.results.methods import Decoding

From = Annotated[str, Field(alias="from")]  # as it is saved; Python reserves the word
_by_name = with_config(ConfigDict(populate_by_name=True))


@_by_name
@dataclass(frozen=True)
class Line:
    start: From
    to: str
    texts: list[str]


@dataclass(kw_only=True)
class Interpolation(Decoding):
    paths: list[Line]


@dataclass(frozen=True)
class Sweep:
    dimension: int
    own: float  # the source's value
    values: list[float]
    texts: list[str]


@dataclass(kw_only=True)
class Traversal(Decoding):
    source: str
    sweeps: list[Sweep]


@dataclass(kw_only=True)
class Arithmetic(Decoding):
    sources: list[str]
    results: dict[str, str]  # by formula


@dataclass(frozen=True)
class Neighbour:
    text: str
    label: str | None
    distance: float


@dataclass(frozen=True)
class Query:
    text: str
    label: str | None
    neighbours: list[Neighbour]


@dataclass(frozen=True)
class Neighbours:
    use: str
    rows: int
    queries: list[Query]


@dataclass(kw_only=True)
class PriorSamples(Decoding):
    texts: list[str]


@_by_name
@dataclass(frozen=True)
class Moved:
    source: str
    unmoved: str
    moved: str
    label: From
    to: str
    read_as: str


@dataclass(kw_only=True)
class Transfer(Decoding):
    strength: float
    examples: list[Moved]


@dataclass(frozen=True)
class Erased:
    """One concept's rank, and one row as an example."""

    rank: int
    source: str
    unerased: str
    erased: str
    random: str


@dataclass(kw_only=True)
class Erasure(Decoding):
    directions: int  # in which z varies
    concepts: dict[str, Erased]


@dataclass(frozen=True)
class Map:
    use: str
    method: str
    x: list[float]
    y: list[float]
    colours: dict[str, list[str | int | None]]  # each factor's value at each point


@dataclass(frozen=True)
class PriorDistance:
    covariance: str


@dataclass(frozen=True)
class Factor:
    dimension: int  # the one that tells most
    nats: float
    gap: float
    accuracy: float
    majority: float


@dataclass(frozen=True)
class Disentanglement:
    use: str
    factors: dict[str, Factor]


@dataclass
class Details:
    """By tool; None where it did not run."""

    interpolate: Interpolation | None = None
    traverse: Traversal | None = None
    arithmetic: Arithmetic | None = None
    neighbours: Neighbours | None = None
    sample: PriorSamples | None = None
    transfer: Transfer | None = None
    erase: Erasure | None = None
    map: Map | None = None
    prior: PriorDistance | None = None
    disentanglement: Disentanglement | None = None
