"""The native checkpoint: one file of plain values and tensors that holds all a probe needs."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from pydantic import ConfigDict, TypeAdapter, ValidationError
from torch import Tensor

from vaeprobe.reference_models.families import FAMILIES
from vaeprobe.reference_models.tokenization import SPLITTERS
from vaeprobe.reference_models.vocabulary import Vocabulary
from vaeprobe.utils import consent
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import atomic_write

FORMAT = "vaeprobe"
FORMAT_VERSION = 1
UPGRADE = "Upgrade vaeprobe."
_STRICT = ConfigDict(strict=True, arbitrary_types_allowed=True)


@dataclass(frozen=True, kw_only=True)
class NativeFile:
    family: str
    preset: str
    config: dict[str, Any]  # the fields of the family's network config
    vocabulary: list[str]
    unknown_id: int | None = None
    tokenization: str  # a key of `SPLITTERS`
    weights: dict[str, Tensor]
    # Per split: {"name"} for a named corpus, else {"path", "relative", "bytes"}.
    data: dict[str, dict[str, str | int | None]]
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
        if not isinstance(version := content.get("format_version"), int) or version < 1:
            raise damaged(path, "format_version")
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}; this release reads {FORMAT_VERSION}.", UPGRADE)
        for field in fields(cls):
            if not _fits(content.get(field.name), field.type):
                raise damaged(path, field.name)
        file = cls(**{field.name: content.get(field.name) for field in fields(cls)})
        if file.family not in FAMILIES or file.tokenization not in SPLITTERS:
            raise InputError(f"{path} holds a kind of model that this release does not know.", UPGRADE)
        try:
            file.vocabulary[file.words().unknown_id]
        except LookupError as error:
            raise damaged(path, "vocabulary") from error
        if file.columns.keys() - {"text_column", "label_column"}:
            raise damaged(path, "columns")
        if not _fits(file.settings.get("seed"), int | None):
            raise damaged(path, "settings")
        return file

    def network_config(self, kind: type, path: Path) -> Any:
        """Every field must be there: a default in place of the pooling, say, would load and be wrong."""
        types = {field.name: field.type for field in fields(kind)}
        if unknown := sorted(self.config.keys() - types.keys()):
            raise InputError(f"{path} sets {unknown[0]!r}, which this release does not know.", UPGRADE)
        for name, wanted in types.items():
            if name not in self.config or not _fits(self.config[name], wanted):
                raise damaged(path, f"config.{name}")
        if self.config["vocabulary_size"] != len(self.vocabulary):
            raise damaged(path, "vocabulary")
        return kind(**self.config)


def _fits(value: Any, kind: Any) -> bool:
    """Whether a value has the type of an annotation. No number in these files is negative."""
    try:
        TypeAdapter(kind, config=_STRICT).validate_python(value)
    except ValidationError:
        return False
    return not isinstance(value, int | float) or 0 <= value < math.inf


def is_native(content: Any) -> bool:
    return isinstance(content, Mapping) and isinstance(name := content.get("format"), str) and name == FORMAT


def damaged(path: Path, part: str) -> InputError:
    return InputError(
        f"In {path}, the entry {part!r} is missing or damaged.", "Use the file as `probe train` wrote it."
    )


def save_plain(content: Mapping[str, Any], path: Path) -> None:
    buffer = BytesIO()  # torch's own writer turns a full disk into an error that names no cause
    torch.save(content, buffer)
    consent.give(hashlib.sha256(buffer.getbuffer()).hexdigest())  # so that it opens on any torch
    with atomic_write(path) as file:
        file.write(buffer.getbuffer())
