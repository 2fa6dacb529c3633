"""`probe.toml`, or `[tool.probe]` in `pyproject.toml`: what the command line leaves out."""

import os
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from vaeprobe.corpus import NAMED_CORPORA
from vaeprobe.settings import NAMES, PATHS, Settings, running_code, with_code_moved
from vaeprobe.utils import consent
from vaeprobe.utils.errors import InputError, suggest
from vaeprobe.utils.files import decode_text, digest, expanded

FILE_NAMES = ("probe.toml", "pyproject.toml")  # the first that holds a config is read
MAX_CONFIG_BYTES = 2**20
_NOT_PATHS = ("ref:", *NAMED_CORPORA)
_MAY_BE_HUB_NAMES = ("checkpoint", "tokenizer", "decoder_tokenizer", "baseline", "classifier")


@dataclass(frozen=True)
class Config:
    path: Path | None = None
    checkpoints: tuple[str, ...] = ()
    values: dict[str, Any] = field(default_factory=dict)  # checked fields of `Settings`
    gate: dict[str, Any] | None = None  # the [gate] table, unchecked
    document: dict[str, Any] = field(default_factory=dict)  # the file, if the config is one table of it
    searched: bool = False  # the user named no config, so this may not be the one that was meant
    mark: str = ""  # of its place and its text, by which consent is remembered

    def settings(self, given: dict[str, Any], own: Collection[str] = ()) -> Settings:
        """What was given, over what is configured. `own` are the probes' options."""
        typed = Settings.parse(given, own=own)
        given = {name: value for name, value in given.items() if value is not None}
        values = dict(self.values)
        if typed.limit or typed.full:  # two answers to one question
            values.pop("limit", None)
            values.pop("full", None)
        if "set" in given and "set" in values:
            given["set"] = {**values["set"], **typed.set}
        settings = Settings.parse(values | given, own=own)
        if settings.limit is not None and settings.full:
            raise InputError("--limit asks for a subset and --full for every row.", "Give only one of them.")
        return settings


def read_config(path: str | Path | None = None, own: Collection[str] = ()) -> Config:
    """The named config, else the current folder's, else an empty one. `own` are the probes' options.

    To name a config is to consent to the code that it runs. One that is only found may have come with a download.
    """
    if path is not None:
        if (config := config_in(Path(path), own)) is None:
            raise InputError(f"{path} has no [tool.probe] table.", "Add one, or run `probe init`.")
        if running_code(config.values):
            consent.give(config.mark)
        return config
    for candidate in map(Path, FILE_NAMES):
        if os.path.lexists(candidate) and (config := config_in(candidate, own)):  # a dead link is an error
            if (code := running_code(config.values)) and not consent.holds(config.mark):
                raise InputError(
                    f"`{next(iter(code))}` in {candidate} lets code run, and that file is new or has changed.",
                    f"If you have read and trust it, name it once: --config {candidate}",
                )
            return replace(config, searched=True)
    return Config(searched=True)


def consent_mark(path: Path, text: str) -> str:
    """A link is not followed, since the code that a config names lies beside the link."""
    return digest(path.parent.resolve() / path.name, text)


def read_toml(path: Path) -> dict[str, Any]:
    return _read(path)[1]


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise InputError(f"{path} is too large to be a config.", "Give a TOML file of settings.")
        return (text := decode_text(content)), tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.", "Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.", "Correct that line.") from error


def config_in(path: Path, own: Collection[str]) -> Config | None:
    """What the file holds, with no consent asked for or given."""
    text, document = _read(path)
    tool, mark = document.get("tool"), consent_mark(path, text)
    if isinstance(tool, dict) and isinstance(tool.get("probe"), dict):
        return replace(parse_table(tool["probe"], path, own), document=document, mark=mark)
    return None if path.name == "pyproject.toml" else replace(parse_table(document, path, own), mark=mark)


def parse_table(table: dict[str, Any], path: Path, own: Collection[str] = ()) -> Config:
    values = {name.replace("-", "_"): value for name, value in table.items()}
    known = (*NAMES, *own, "checkpoint", "gate")
    if unknown := [name for name in values if name not in known]:
        is_rule = "." in unknown[0] or unknown[0] in ("verdict", "min_rows")
        fix = "Put it below [gate]." if is_rule else suggest(unknown[0], known)
        raise InputError(f"`{unknown[0]}` in {path} is not a setting.", fix)
    gate = values.pop("gate", None)
    if gate is not None and not isinstance(gate, dict):
        raise InputError(f"`gate` in {path} is not a table.", "Write [gate] and one rule a line below it.")
    named = values.pop("checkpoint", [])
    checkpoints = named if isinstance(named, list) else [named]
    if not all(isinstance(name, str) and name and "\0" not in name for name in checkpoints):
        raise InputError(f"`checkpoint` in {path} cannot be {named!r}.", "Give a path or a list of paths.")
    parsed = Settings.parse(values, str(path), own).as_dict()
    values = {name: parsed[name] for name in values}
    for name in values.keys() & PATHS:
        values[name] = _beside(path, name, values[name])
    values = with_code_moved(values, lambda target: _beside(path, "model", target))
    return Config(path, tuple(_beside(path, "checkpoint", name) for name in checkpoints), values, gate)


def _beside(config: Path, setting: str, value: str) -> str:
    """Paths in a config are relative to it."""
    if value.startswith(_NOT_PATHS) or value == "-" or (setting, value) == ("baseline", "self"):
        return value
    path = config.parent / expanded(value)
    return value if setting in _MAY_BE_HUB_NAMES and not os.path.exists(path) else str(path)  # noqa: PTH110
