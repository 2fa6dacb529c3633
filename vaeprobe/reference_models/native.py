"""The native checkpoint: one file of plain values and tensors that holds all a probe needs."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from io import BytesIO
from pathlib import Path
from types import UnionType
from typing import Any, get_origin

import torch
from torch import Tensor

from vaeprobe.errors import InputError
from vaeprobe.files import atomic_write
from vaeprobe.reference_models.families import FAMILIES
from vaeprobe.reference_models.tokenization import SPLITTERS
from vaeprobe.reference_models.vocabulary import Vocabulary

FORMAT = "vaeprobe"
FORMAT_VERSION = 1
UPGRADE = "Upgrade with `pip install -U vaeprobe`."


@dataclass(frozen=True, kw_only=True)
class NativeFile:
    family: str
    preset: str
    config: dict[str, Any]  # the fields of the family's network config
    vocabulary: list[str]
    unknown_id: int | None = None
    tokenization: str  # a key of `SPLITTERS`
    weights: dict[str, Tensor]
    data: dict[
        str, dict[str, Any]
    ]  # per split: {"name"} for a named corpus, else {"path", "relative", "bytes"}
    columns: dict[str, str]  # the `text_column` and `label_column` that were chosen by hand
    settings: dict[str, Any]  # everything else that decided the weights: seed, objective, recipe, data hash
    key: str  # a digest of all that decided the weights; empty if training did not finish
    history: list[dict[str, Any]]  # one entry an epoch, earlier phases included
    devices: list[str]  # what trained it
    versions: dict[str, str]

    def words(self) -> Vocabulary:
        return Vocabulary(self.vocabulary, self.unknown_id)

    def save(self, path: Path) -> None:
        content = {field.name: getattr(self, field.name) for field in fields(self)}
        save_plain({"format": FORMAT, "format_version": FORMAT_VERSION, **content}, path)

    @classmethod
    def parse(cls, content: Any, path: Path) -> "NativeFile":
        """Check what `torch.load` gave for `path`."""
        if not is_native(content):
            raise InputError(f"{path} was not written by `probe train`.", "Give a checkpoint that was.")
        if (version := content.get("format_version")) != FORMAT_VERSION:
            raise InputError(f"{path} has format {version}; this release reads {FORMAT_VERSION}.", UPGRADE)
        for field in fields(cls):
            kind: Any = (
                field.type if isinstance(field.type, UnionType) else get_origin(field.type) or field.type
            )
            if not isinstance(content.get(field.name), kind):
                raise damaged(path, field.name)
        file = cls(**{field.name: content.get(field.name) for field in fields(cls)})
        if file.family not in FAMILIES or file.tokenization not in SPLITTERS:
            raise InputError(f"{path} holds a kind of model that this release does not know.", UPGRADE)
        try:
            "".join(file.vocabulary)
            file.vocabulary[file.words().unknown_id]
        except (TypeError, LookupError) as error:
            raise damaged(path, "vocabulary") from error
        if not all(isinstance(value, Tensor) for value in file.weights.values()):
            raise damaged(path, "weights")
        if not all(isinstance(place, dict) for place in file.data.values()):
            raise damaged(path, "data")
        return file


def is_native(content: Any) -> bool:
    return isinstance(content, Mapping) and isinstance(name := content.get("format"), str) and name == FORMAT


def damaged(path: Path, part: str) -> InputError:
    return InputError(
        f"In {path}, the entry {part!r} is missing or damaged.", "Use the file as `probe train` wrote it."
    )


def save_plain(content: Mapping[str, Any], path: Path) -> None:
    buffer = BytesIO()  # torch's own writer turns a full disk into an error that names no cause
    torch.save(content, buffer)
    with atomic_write(path) as file:
        file.write(buffer.getbuffer())
