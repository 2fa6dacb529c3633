"""Public data sets on the Hugging Face Hub: `hf:owner/name` or `hf:owner/name:config`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from vaeprobe.corpus.folders import SPLIT_WORDS, check_shards, group_by_split, is_data
from vaeprobe.corpus.records import ClassNames, numbered
from vaeprobe.corpus.table import listing
from vaeprobe.utils.errors import InputError, ProbeError, suggest
from vaeprobe.utils.progress import stage

PREFIX = "hf:"
_CARD = "README.md"
_BY_HAND = "Download its files and give their folder as --data."


def fetch(source: str) -> tuple[dict[str, list[Path]], ClassNames]:
    """The files of each split, in the Hub's cache, and the class names on the data set's card."""
    parts = re.fullmatch(r"hf:([\w.-]+/[\w.-]+)(?::([^:]+))?", source)
    if not parts:
        raise InputError(
            f"{source!r} does not name a data set.", "Write hf:owner/name or hf:owner/name:config."
        )
    with _hub_errors(source):
        repository = _Repository(parts[1])
        card_file = repository.download(_CARD) if _CARD in repository.files else None
    splits, class_names = _read_card(card_file, parts[2], repository.files, source)
    if not splits:
        raise InputError(
            f"{source} has no train, validation or test file in a format that can be read.", _BY_HAND
        )
    files: dict[str, list[Path]] = {split: [] for split in splits}
    with _hub_errors(source), stage(f"Fetching {source}", sum(map(len, splits.values()))) as advance:
        for split, shards in splits.items():
            for shard in shards:
                files[split].append(repository.download(shard))
                advance(1)
    return files, class_names


class _Repository:
    """A data set's files: the Hub's, or the cached ones when the Hub is out of reach."""

    def __init__(self, name: str) -> None:
        from huggingface_hub import HfApi, snapshot_download
        from huggingface_hub.errors import LocalEntryNotFoundError, RepositoryNotFoundError

        self.name = name
        self.cached: Path | None = None
        try:
            self.files = [file.rfilename for file in HfApi().dataset_info(name, timeout=30).siblings or []]
        except RepositoryNotFoundError:
            raise
        except Exception as error:  # the HTTP library, and so its errors, differ between releases
            try:
                self.cached = Path(snapshot_download(name, repo_type="dataset", local_files_only=True))
            except LocalEntryNotFoundError:
                raise error from None
            found = (path for path in self.cached.rglob("*") if path.is_file())
            self.files = [path.relative_to(self.cached).as_posix() for path in found]

    def download(self, file: str) -> Path:
        from huggingface_hub import hf_hub_download

        return (
            self.cached / file if self.cached else Path(hf_hub_download(self.name, file, repo_type="dataset"))
        )


@contextmanager
def _hub_errors(source: str) -> Iterator[None]:
    """Turn the client's errors into messages, and keep its progress bars off the terminal."""
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        enable_progress_bars,
    )

    if bars := not are_progress_bars_disabled():
        disable_progress_bars()
    try:
        yield
    except GatedRepoError as error:
        raise InputError(
            f"{source} is gated.", "Accept its terms on the Hub and run `hf auth login`."
        ) from error
    except RepositoryNotFoundError as error:
        raise InputError(
            f"The Hub has no public data set {source}.", "Check the owner and the name."
        ) from error
    except ProbeError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(
            f"Cannot fetch {source}: {reason}.", "Check the connection, or give a local folder."
        ) from error
    finally:
        if bars:
            enable_progress_bars()


def _read_card(
    path: Path | None, config: str | None, files: Sequence[str], source: str
) -> tuple[dict[str, list[str]], ClassNames]:
    from huggingface_hub import metadata_load

    try:
        card = (metadata_load(path) if path else None) or {}
        configs = {str(entry["config_name"]): entry for entry in card.get("configs") or []}
        if configs:
            config = _pick(config, configs, source)
            splits = _listed_files(configs[config], files, source)
        else:
            config, splits = _files_by_folder(config, files, source)
        return splits, _class_names(card.get("dataset_info") or [], config)
    except ProbeError:
        raise
    except Exception as error:  # a card is free-form YAML
        raise InputError(f"The card of {source} cannot be understood.", _BY_HAND) from error


def _pick(config: str | None, configs: Mapping[str, Mapping[str, Any]], source: str) -> str:
    if config is not None:
        if config not in configs:
            raise InputError(f"{source} names a config that the data set lacks.", suggest(config, configs))
        return config
    defaults = [name for name, entry in configs.items() if entry.get("default") or name == "default"]
    if defaults or len(configs) == 1:
        return (defaults or list(configs))[0]
    raise InputError(
        f"{source} has {len(configs)} configs: {listing(list(configs))}.",
        f"Pick one, as in {source}:{next(iter(configs))}.",
    )


def _listed_files(config: Mapping[str, Any], files: Sequence[str], source: str) -> dict[str, list[str]]:
    folder = PurePosixPath(config.get("data_dir") or "")
    entries = config.get("data_files")
    if not entries:
        return _by_name([file for file in files if PurePosixPath(file).is_relative_to(folder)], source)
    if isinstance(entries, Mapping):
        entries = [{"split": split, "path": path} for split, path in entries.items()]
    elif isinstance(entries, str) or isinstance(entries[0], str):
        entries = [{"split": "train", "path": entries}]
    splits = {}
    for entry in entries:
        if split := SPLIT_WORDS.get(entry["split"].lower()):
            patterns = [entry["path"]] if isinstance(entry["path"], str) else entry["path"]
            matched = [file for file in files if any(_matches(file, str(folder / p)) for p in patterns)]
            if matched := sorted(file for file in matched if is_data(PurePosixPath(file))):
                check_shards(list(map(PurePosixPath, matched)), split, source)
                splits[split] = matched
    return splits


def _matches(file: str, pattern: str) -> bool:
    """As in `datasets`: `*` stops at a slash, and a hidden or special folder counts only where it is spelt out."""
    from fsspec.utils import glob_translate

    def hidden(path: str) -> int:
        return sum(part.startswith((".", "__")) for part in PurePosixPath(path).parent.parts)

    return bool(re.match(glob_translate(pattern), file)) and hidden(file) == hidden(pattern)


def _files_by_folder(
    config: str | None, files: Sequence[str], source: str
) -> tuple[str, dict[str, list[str]]]:
    """Without a list on the card, each top folder that holds splits is a config."""
    folders: dict[str, list[str]] = {}
    for file in files:
        top, slash, _ = file.partition("/")
        folders.setdefault(top if slash and top not in {"data", *SPLIT_WORDS} else "default", []).append(file)
    folders = {name: held for name, held in folders.items() if any(map(is_data, map(PurePosixPath, held)))}
    if not folders:
        return "default", {}
    config = _pick(config, {name: {} for name in folders}, source)
    return config, _by_name(folders[config], source)


def _by_name(files: Sequence[str], source: str) -> dict[str, list[str]]:
    found = group_by_split(map(PurePosixPath, files), source, by_parent=True)
    return {split: list(map(str, shards)) for split, shards in found.items()}


def _class_names(infos: Any, config: str) -> ClassNames:
    if isinstance(infos, list):
        infos = next((info for info in infos if str(info.get("config_name")) == config), {})
    return {
        feature["name"]: numbered(feature["dtype"]["class_label"]["names"])
        for feature in infos.get("features") or []
        if isinstance(feature.get("dtype"), Mapping) and "names" in feature["dtype"].get("class_label", {})
    }
