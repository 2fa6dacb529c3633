"""Public data sets on the Hugging Face Hub: `hf:owner/name` or `hf:owner/name:config`.

`datasets` reads the card and says which files make each split. The files then go through our own readers, since
it would take a first row for a header, "null" for no text, and a label before a tab for the first word.
"""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from vaeprobe.corpus.folders import SPLIT_WORDS, check_shards
from vaeprobe.corpus.records import ClassNames, numbered
from vaeprobe.utils.errors import InputError

PREFIX = "hf:"
_BY_HAND = "Or download its files, and give their folder as --data."


def fetch(source: str) -> tuple[dict[str, list[Path]], ClassNames]:
    """The files of each split, in the Hub's cache, and the class names on the data set's card."""
    parts = re.fullmatch(r"hf:([\w.-]+/[\w.-]+)(?::([^:]+))?", source)
    if not parts:
        raise InputError(
            f"{source!r} does not name a data set.", "Write hf:owner/name or hf:owner/name:config."
        )
    try:
        files, features = _download(parts[1], parts[2])
    except Exception as error:  # the client raises its own, its HTTP library's and a card's
        reason = " ".join(str(error).partition("Example of usage")[0].split())[:400].rstrip(".")
        raise InputError(
            f"Cannot fetch {source}: {reason}.",
            f"Check hf:owner/name:config and the connection; a gated set needs `hf auth login`. {_BY_HAND}",
        ) from error
    splits = {
        SPLIT_WORDS[name.lower()]: paths for name, paths in files.items() if name.lower() in SPLIT_WORDS
    }
    if not splits:
        raise InputError(f"{source} has no train, validation or test split.", f"Name a config. {_BY_HAND}")
    for split, paths in splits.items():
        check_shards(paths, split, source)
    return splits, {name: numbered(kind.names) for name, kind in features.items() if hasattr(kind, "names")}


def _download(name: str, config: str | None) -> tuple[dict[str, list[Path]], dict[str, Any]]:
    import datasets
    from huggingface_hub import snapshot_download

    # Offline, it would find the copy that `load_dataset` converted, which lists no files.
    with TemporaryDirectory() as empty:
        try:
            builder = datasets.load_dataset_builder(name, config, cache_dir=empty)
        except ConnectionError:
            cached = snapshot_download(
                name, repo_type="dataset", local_files_only=True, allow_patterns="README.md"
            )
            builder = datasets.load_dataset_builder(cached, config, cache_dir=empty)
    files = datasets.DownloadManager().download(builder.config.data_files)
    return {str(split): list(map(Path, files[split])) for split in files}, builder.info.features or {}
