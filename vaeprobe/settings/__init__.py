"""The options that mean the same on the command line, in the config and in the library."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictStr

from vaeprobe.settings.options import Help, Repeated, Whole, parse, spelt
from vaeprobe.utils.errors import InputError, suggest

PATHS = ("data", "train", "vocab", "tokenizer", "decoder_tokenizer", "baseline", "classifier")


def _pairs(value: object) -> dict[str, str]:
    if isinstance(value, Mapping):
        return {str(key): str(item) for key, item in value.items()}
    pairs = [str(item).partition("=") for item in (value if isinstance(value, list | tuple) else [value])]
    if not all(key.strip() and equals for key, equals, _ in pairs):
        raise ValueError("Give NAME=VALUE")
    return {key.strip(): item.strip() for key, _, item in pairs}


def _regimes(items: list[object]) -> tuple[str, ...]:
    parts = [part.strip().lower().lstrip("0") for item in items for part in str(item).split(",")]
    if not all(re.fullmatch("all|[2-9]|[0-9]{2,9}", part) for part in parts):
        raise ValueError("Give numbers of 2 or more, or `all`, as in 5,50,all")
    return tuple(dict.fromkeys(parts))


def _text(value: str) -> str:
    if not value.strip() or "\0" in value:
        raise ValueError("Give text that is not empty")
    return value


def _device(value: str) -> str:
    if not re.fullmatch("auto|cpu|mps|cuda(:[0-9]{1,9})?", value):
        raise ValueError(suggest(value, ("auto", "cpu", "cuda", "mps")).rstrip("."))
    return value


Text = Annotated[StrictStr, AfterValidator(_text)]
Texts = Annotated[tuple[Text, ...], Repeated]
Pairs = Annotated[Mapping[str, str], BeforeValidator(_pairs)]
Name = Annotated[Text, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
Location = Annotated[Text, BeforeValidator(lambda x: str(Path(x)) if isinstance(x, os.PathLike) else x)]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None stands for the probe's own default."""

    data: Annotated[
        Location | None,
        Help("PATH", "A folder with train, valid and test files, or one file to evaluate on.", "Data"),
    ] = None
    train: Annotated[
        Location | None,
        Help("FILE", "Labelled rows for classifiers and baselines, when --data is one file.", "Data"),
    ] = None
    split: Annotated[Literal["test", "valid"], Help("test|valid", "The split to evaluate.", "Data")] = "test"
    text_column: Annotated[
        Name | None, Help("NAME", "The text's column, by name or number, when a table is ambiguous.", "Data")
    ] = None
    label_column: Annotated[
        Name | None, Help("NAME", "The label's column, by name or number, or `none`.", "Data")
    ] = None
    unit: Annotated[
        Literal["word", "char"],
        Help("word|char", "What counts as a word; char for SMILES and scripts without spaces.", "Data"),
    ] = "word"

    model: Annotated[
        Text | None, Help("FILE.py:CLASS", "Your own network, for a checkpoint of no known family.", "Model")
    ] = None
    tokenizer: Annotated[
        Location | None, Help("PATH_OR_NAME", "The tokenizer or the word list of --model.", "Model")
    ] = None
    decoder_tokenizer: Annotated[
        Location | None, Help("PATH_OR_NAME", "The decoder's, if --tokenizer is only the encoder's.", "Model")
    ] = None
    vocab: Annotated[
        Location | None, Help("FILE", "The vocabulary, or the training file to rebuild it from.", "Model")
    ] = None
    adapter: Annotated[Text | None, Help("NAME", "A family's name, or your own MODULE:FACTORY.", "Model")] = (
        None
    )
    set: Annotated[Pairs, Help("NAME=VALUE", "What the files do not show, such as pooling=max.", "Model")] = (
        field(default_factory=dict)
    )
    allow_pickle: Annotated[
        StrictBool, Help(None, "Unpickle the checkpoint, which can run its code.", "Model")
    ] = False
    trust_checkpoint: Annotated[
        StrictBool, Help(None, "Open pickled weights on a torch before 2.10.", "Model")
    ] = False
    trust_remote_code: Annotated[
        StrictBool, Help(None, "Run the code that comes with a Hub model.", "Model")
    ] = False

    use: Annotated[Literal["z", "mu", "both"] | None, Help("z|mu", "A sample or the mean.", default="z")] = (
        None
    )
    decode: Annotated[
        Literal["beam", "greedy", "sample"] | None,
        Help("beam|greedy|sample", "How text is decoded.", default="beam"),
    ] = None
    beam_width: Annotated[Whole, Field(ge=1, le=1000), Help("N", "The width of the beam.")] = 5
    limit: Annotated[
        Whole | None,
        Field(ge=1, le=10**9),
        Help("N", "Evaluate this many rows, the same ones for any seed.", "Data"),
    ] = None
    full: Annotated[StrictBool, Help(None, "Every row, with the papers' sample counts.", "Data")] = False
    seed: Annotated[Whole, Field(ge=0, lt=2**63), Help("N", "The seed of all sampling.")] = 0
    device: Annotated[
        StrictStr, AfterValidator(_device), Help("auto|cpu|cuda|mps", "Where the model runs.", "Model")
    ] = "auto"
    precision: Annotated[
        Literal["float32", "bf16", "int8"],
        Help("float32|bf16|int8", "Round the decoder for speed; this moves the numbers.", "Model"),
    ] = "float32"
    cache: Annotated[StrictBool, Help(None, "Neither read nor write the cache.")] = True

    baseline: Annotated[Location, Help("CHECKPOINT", "A language model, or `self` for the own marginal.")] = (
        "self"
    )
    length: Annotated[
        Whole | None,
        Field(ge=1, le=10**6),
        Help("N", "Draw the curve for documents of N words.", default="a common length"),
    ] = None
    samples: Annotated[
        Whole | None,
        Field(ge=8, le=10**5),
        Help("N", "Importance samples a row.", default="64 for gains, 500 for the bound"),
    ] = None
    per_class: Annotated[
        tuple[str, ...],
        BeforeValidator(_regimes),
        Repeated,
        Help("5,50,all", "Labels a class.", default="5,50,500,5000,all"),
    ] = ()
    group: Annotated[Texts, Help("MODEL[/VARIANT]", "Once per checkpoint; equal names are seeds.")] = ()
    classifier: Annotated[
        Location | None, Help("NAME", "A Hugging Face classifier.", default="a bag of words")
    ] = None
    label_map: Annotated[Pairs, Help("ITS=OURS", "Map a classifier's label to the corpus's.")] = field(
        default_factory=dict
    )
    text: Annotated[Texts, Help("TEXT", "A sentence of your own; repeat for more.", "Data")] = ()

    own: Mapping[str, Any] = field(default_factory=dict)  # options that a probe declares, and checks, itself

    @classmethod
    def parse(cls, values: Mapping[str, Any], origin: str = "", own: Collection[str] = ()) -> "Settings":
        """`origin` names the config file that the values came from; `own` are the probes' options."""
        if unknown := [name for name in values if name not in (*NAMES, *own)]:
            raise InputError(
                f"{spelt(unknown[0], origin)} is not a setting.", suggest(unknown[0], (*NAMES, *own))
            )
        given = {name: value for name, value in values.items() if value is not None}
        return parse(
            cls, {**given, "own": {name: given[name] for name in given if name not in NAMES}}, origin
        )

    @property
    def trusts_pickles(self) -> bool:
        return self.trust_checkpoint or self.allow_pickle

    def as_dict(self) -> dict[str, Any]:
        """As a report holds them, and as `parse` takes them."""
        values = asdict(self)
        return {name: values[name] for name in NAMES} | dict(self.own)


def running_code(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the settings that name code, as MODULE:NAME or FILE.py:NAME, or that let a file's own run."""
    named = {name: values.get(name) for name in ("adapter", "model")}
    named |= {f"set.{name}": value for name, value in values.get("set", {}).items()}
    switches = ("allow_pickle", "trust_checkpoint", "trust_remote_code")
    return {name: value for name, value in named.items() if ":" in str(value)} | {
        name: True for name in switches if values.get(name)
    }


def with_code_moved(values: Mapping[str, Any], move: Callable[[str], str]) -> dict[str, Any]:
    """The settings, with `move` applied to each FILE.py:NAME in them."""

    def moved(value: str) -> str:
        return move(value) if ".py:" in value else value

    changed: dict[str, Any] = {name: moved(values[name]) for name in ("adapter", "model") if values.get(name)}
    if "set" in values:
        changed["set"] = {name: moved(value) for name, value in values["set"].items()}
    return {**values, **changed}


NAMES = tuple(item.name for item in fields(Settings) if item.name != "own")
