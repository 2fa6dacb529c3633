"""What `--tokenizer` names: a tokenizer.json, a word list, a word-to-id map, a folder or a Hub name."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vaeprobe.adapters.loading.hub import REPOSITORY, Pretrained, download, full_name
from vaeprobe.adapters.loading.source import Source
from vaeprobe.adapters.loading.tensor_files import read_object
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import expanded, read_text

_FIX = "Give --tokenizer a tokenizer.json, a file of one word a line, a JSON word-to-id map, a folder or a Hub name."
_BINARY = (".pt", ".pth", ".pkl", ".pickle", ".bin")
_TABLES = ("w2i", "word2idx", "word2id", "word2index", "stoi", "vocab", "itos", "idx2word", "id2word", "i2w")


def read_tokenizer(name: str, source: Source) -> tuple[Any, list[Path]]:
    """What `wrap` takes, and the files that it came from."""
    path = expanded(name)
    if path.is_dir() and not any(
        (path / file).is_file() for file in ("config.json", "tokenizer_config.json")
    ):
        path = path / "tokenizer.json"
    if path.is_file():
        return _from_file(path, source), [path]
    if path.is_dir():
        found = Pretrained(str(path), path, None, source.trust_remote_code)
        return found.tokenizer(), found.files
    if REPOSITORY.fullmatch(name) and path.suffix not in (".json", ".txt", ".vocab", *_BINARY):
        for file in ("tokenizer_config.json", "config.json"):
            if config := download(full_name(name), file):
                folder = config.parent
                return Pretrained(
                    full_name(name), folder, folder.name, source.trust_remote_code
                ).tokenizer(), []
    raise InputError(f"The tokenizer {path} does not exist.", _FIX)


def _from_file(path: Path, source: Source) -> Any:
    if path.suffix.lower() in _BINARY:
        return _table(read_object(path, source.allow_pickle))
    text = read_text(path, _FIX)
    if not text.strip():
        raise InputError(f"{path} is empty.", _FIX)
    if path.suffix.lower() != ".json":
        return _lines(text)
    try:
        content = json.loads(text)
        if isinstance(content, dict) and isinstance(content.get("model"), dict):
            from tokenizers import Tokenizer

            return Tokenizer.from_str(text)
    except Exception as error:  # `tokenizers` raises plain exceptions
        raise InputError(f"{path} cannot be read as a tokenizer: {error}.", _FIX) from error
    return _table(content)


def _table(content: Any) -> Any:
    """A list or a map, by itself or inside an object, in either direction."""
    fields = content if isinstance(content, Mapping) else getattr(content, "__dict__", {})
    content = next(
        (fields[name] for name in _TABLES if isinstance(fields.get(name), Mapping | list)), content
    )
    if isinstance(content, Mapping) and all(
        str(key).isdecimal() and isinstance(content[key], str) for key in content
    ):
        return {word: int(index) for index, word in content.items()}
    return content


def _lines(text: str) -> Any:
    """One entry a line. A number after each is its id if they are 0 to n - 1, and otherwise a count."""
    lines = [line if line == " " else line.strip() for line in text.split("\n")]
    while lines and not lines[-1]:
        lines.pop()
    pairs = [pair for line in lines if (pair := re.fullmatch(r"(\S+)[ \t](-?[\d.]+)", line))]
    if len(pairs) < len(lines):
        return lines
    if {pair[2] for pair in pairs} == set(map(str, range(len(pairs)))):
        return {pair[1]: int(pair[2]) for pair in pairs}
    return [pair[1] for pair in pairs]
