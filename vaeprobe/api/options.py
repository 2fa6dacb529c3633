"""The library's arguments, as a type checker and an editor see them. `Settings` checks them when they arrive."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from pydantic import SkipValidation

from vaeprobe.corpus import Corpus, Document
from vaeprobe.protocols import Encoder, Scorer

Location = str | os.PathLike[str]
Data = SkipValidation[
    Location | Corpus | Sequence[str | Document | tuple[str, str | int]]
]  # row by row, later
Checkpoint = Location | Encoder  # a path, a run folder, `ref:PRESET`, or a live adapter
Checkpoints = Checkpoint | Sequence[Checkpoint] | None
Pairs = Mapping[str, object] | Sequence[str]  # or NAME=VALUE, once or in a list


class OptionsButData(TypedDict, total=False):
    train: Location | None
    split: Literal["test", "valid"]
    text_column: str | int | None
    label_column: str | int | None
    unit: Literal["word", "char"]
    vocab: Location | None
    adapter: str | None
    set: Pairs
    allow_pickle: bool
    trust_checkpoint: bool
    trust_remote_code: bool
    use: Literal["z", "mu", "both"] | None
    decode: Literal["beam", "greedy", "sample"] | None
    beam_width: int
    limit: int | None
    full: bool
    seed: int
    device: str
    precision: Literal["float32", "bf16", "int8"]
    cache: bool
    baseline: Location | Scorer
    length: int | None
    samples: int | None
    per_class: int | Sequence[int | str]
    group: Sequence[str]
    classifier: Location | None
    label_map: Pairs
    text: Sequence[str]


class Options(OptionsButData, total=False):
    """The command line's options, by the same names. See docs/options.md."""

    data: Data | None
    model: str | None
    tokenizer: Location | None
    decoder_tokenizer: Location | None


class TrainingOptions(TypedDict, total=False):
    """Those of `probe train`. None leaves one to the preset."""

    text_column: str | int | None
    label_column: str | int | None
    device: str | None
    model: str | None
    tokenizer: Location | None
    vocab: Location | None
    adapter: str | None
    set: Pairs | None
    allow_pickle: bool
    trust_checkpoint: bool
    size: Literal["tiny", "small", "paper"] | None
    seed: int | None
    rate: float | None
    free_bits: Literal["delta", "component", "none"] | None
    anneal_epochs: float | None
    reset_decoder: bool
    latent_size: int | None
    embedding_size: int | None
    hidden_size: int | None
    dropout: float | None
    output_bias: bool | None
    vocabulary_size: int | None
    tokenization: Literal["spaces", "raw"] | None
    unit: Literal["word", "char"] | None
    max_words: int | None
    limit: int | None
    epochs: int | None
    pretrain_epochs: int | None
    batch_size: int | None
    optimizer: Literal["adam", "sgd"] | None
    learning_rate: float | None
    bf16: bool
