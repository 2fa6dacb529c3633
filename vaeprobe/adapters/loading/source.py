"""What a family's loader is given: the path, the user's hints, and the file's tensors."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from vaeprobe.adapters.loading.state_dicts import OPTION as WEIGHT_SET
from vaeprobe.adapters.loading.weights import Weights, read_weights
from vaeprobe.corpus import Corpus
from vaeprobe.utils.errors import InputError, suggest
from vaeprobe.utils.files import is_file, read_text

COMMON_OPTIONS = ("trust_vocab", "encoder_only", "max_steps", WEIGHT_SET)
SAMPLE_SIZE = 256
SAMPLE_MAX_WORDS = 100


@dataclass
class Source:
    name: str  # as the user typed it
    path: Path  # once resolved: the weights file, or the folder of a family that saves several
    vocab: Path | None = None
    options: Mapping[str, str] = field(default_factory=dict)  # from --set
    corpus: Corpus | None = None  # from --data
    device: str = "cpu"
    allow_pickle: bool = False  # unpickling can run any code
    trust_remote_code: bool = False
    repository: str | None = None  # once resolved: the Hub name that `path` was fetched from
    model: str | None = None  # from --model: the user's own class, as FILE.py:CLASS
    tokenizer: str | None = None  # from --tokenizer
    decoder_tokenizer: str | None = None
    files_read: list[Path] = field(default_factory=list, init=False, compare=False)

    @cached_property
    def weights(self) -> Weights:
        if self.path.is_dir():
            raise InputError(f"{self.name} is the folder of no known family.", "Name its weights file.")
        return self.read(self.path)

    def read(self, path: Path) -> Weights:
        self.files_read.append(path)
        return read_weights(path, self.allow_pickle, self.options.get(WEIGHT_SET))

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def config(self) -> dict[str, Any]:
        """The config.json of a `transformers` folder, named itself or by one of its files; else empty."""
        file = self.folder / "config.json"
        own = self.path.is_dir() or self.path.name.startswith(("config.json", "model.safe", "pytorch_model"))
        return read_json(file) if own and file.is_file() else {}

    def allow_options(self, names: Iterable[str]) -> None:
        known = sorted({*names, *COMMON_OPTIONS})
        for name in self.options:
            if name not in known:
                raise InputError(f"--set {name} is not an option of {self.name}.", suggest(name, known))

    def choice(self, name: str, choices: Sequence[str]) -> str | None:
        value = self.options.get(name)
        if value is not None and value.lower() not in choices:
            raise InputError(f"--set {name}={value} does not fit {self.name}.", suggest(value, choices))
        return None if value is None else value.lower()

    def flag(self, name: str) -> bool | None:
        value = self.choice(name, ("true", "false"))
        return None if value is None else value == "true"

    def number(self, name: str) -> float | None:
        """An option that is a number, 0 or more."""
        if name not in self.options:
            return None
        with suppress(ValueError):
            if 0 <= (value := float(self.options[name])) < math.inf:
                return value
        raise InputError(f"--set {name}={self.options[name]} is not a number, 0 or more.", "Correct it.")

    def count(self, name: str) -> int | None:
        value = self.options.get(name)
        if value is not None and not (value.isdecimal() and int(value) > 0):
            raise InputError(f"--set {name}={value} is not a whole number above 0.", "Correct it.")
        return None if value is None else int(value)

    @property
    def trust_vocab(self) -> bool:
        return bool(self.flag("trust_vocab"))

    def locate(self, recorded: object) -> Path | None:
        """Find a file that a run recorded, relative to where it was started or on another machine."""
        if not isinstance(recorded, str) or not recorded or "\0" in recorded:
            return None
        path = Path(recorded.replace("\\", "/"))
        folders = [*self.path.absolute().parents, Path.cwd()]
        # A path from elsewhere is tried without its leading folders. A bare name such as test.txt could
        # be any corpus's, so the last folder always stays.
        tails = [Path(*path.parts[cut:]) for cut in range(max(1, len(path.parts) - 1))]
        return next(filter(is_file, (folder / tail for tail in tails for folder in folders)), None)


def sample_texts(corpus: Corpus | None) -> list[str]:
    """A few texts for checks at load time, the same whatever the order of the rows."""
    name = next((name for name in ("valid", "test", "train") if corpus and name in corpus), None)
    if corpus is None or name is None:
        return []
    return [" ".join(row.text.split()[:SAMPLE_MAX_WORDS]) for row in corpus[name].shuffled[:SAMPLE_SIZE]]


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path, "Restore the file."))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.", "Restore the file.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} does not hold a JSON object.", "Restore the file.")
    return content
