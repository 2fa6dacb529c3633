"""Which files of a folder hold which split."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from vaeprobe.corpus.documents import SPLITS
from vaeprobe.corpus.sequence_files import HEAD_CHARACTERS, refuse_sequence_files
from vaeprobe.corpus.table import Origin, listing
from vaeprobe.utils.errors import InputError

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "val", "validation", "validate", "validating", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}
# Some are codes of languages too, so they count only where no other file is.
_SHORT_SPLIT_WORDS = {
    "tr": "train",
    "trn": "train",
    "va": "valid",
    "vld": "valid",
    "te": "test",
    "tst": "test",
}
_FORMATS = {"txt", "text", "tsv", "tab", "csv", "jsonl", "ndjson", "json", "parquet", "xlsx"}
_COMPRESSIONS = {"gz", "bz2", "xz"}
# Files that lie beside corpora and carry a split's name.
_COMPANION_WORDS = {"vocab", "vocabulary", "log", "logs", "readme", "decoded", "results", "metrics", "args"}
_LABEL_WORDS = {"label", "labels", "lab", "labs", "lbl", "class", "classes", "y"}
_TEXT_WORDS = {"texts", "sentence", "sentences", "sent", "sents", "data", "x"}
_TOKEN_IDS = re.compile(rb'(?:[\[\]{},\s\d]|"\w+":)++')
_SHARD = re.compile(r"-(\d+)-of-(\d+)(?:-[0-9a-f]+)?(?=\.)")


def files_in(folder: Path, without: Collection[str] = ()) -> dict[str, list[Path]]:
    """The files of each split: in the folder itself, or else in its `data` or `train`/`test` folders.

    The splits in `without` are taken from elsewhere, so they may be ambiguous here.
    """
    try:
        entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
        files = (path for path in entries if not path.is_dir() and not _holds_token_ids(path))
        found = _group_by_split(_without_label_files(files), str(folder), without)
        if not found:
            inner = [
                path for path in entries if path.is_dir() and path.name.lower() in {"data", *SPLIT_WORDS}
            ]
            files = (path for parent in inner for path in parent.iterdir() if not path.is_dir())
            found = _group_by_split(_without_label_files(files), str(folder), without, by_parent=True)
        found = found or _by_short_names([path for path in entries if path.is_file()])
        for path in [] if found else entries:
            if _split_named(path.name) and path.is_file():
                with path.open(encoding="utf-8-sig", errors="replace") as file:
                    refuse_sequence_files(file.read(HEAD_CHARACTERS), Origin(str(path)))
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.", "Check its permissions.") from error
    if not found:
        held = listing(sorted(path.name for path in entries))
        raise InputError(
            f"{folder} has no train, valid or test file; it holds {held or 'nothing'}.",
            "Name the files train.tsv, valid.tsv and test.tsv, or give one file as --data.",
        )
    return found


def _by_short_names(files: Sequence[Path]) -> dict[str, list[Path]]:
    data = list(filter(_is_data, _without_label_files(files)))
    found = {_split_named(path.name, _SHORT_SPLIT_WORDS) or "": [path] for path in data}
    return found if "" not in found and len(found) == len(data) > 1 else {}


def label_file(path: Path) -> Path | None:
    """The file beside `path` that is named like it, but for labels: test.txt and test_label.txt, x_ and y_."""
    if not _LABEL_WORDS.isdisjoint(_words(path.name)) or not path.is_file():
        return None
    found = [
        other
        for other in sorted(path.parent.glob("[!.]*"))
        if _LABEL_WORDS.intersection(words := _words(other.name))
        and words[-1] in {"txt", "csv", "tsv", *_LABEL_WORDS, *SPLIT_WORDS, *_COMPRESSIONS}
        and _subject(other) == _subject(path)
        and other.is_file()
    ]
    return found[0] if len(found) == 1 else None


def _subject(path: Path) -> list[str]:
    ignored = _LABEL_WORDS | _TEXT_WORDS | _FORMATS | _COMPRESSIONS
    return [word for word in _words(path.name) if word not in ignored]


def _without_label_files(files: Iterable[Path]) -> list[Path]:
    listed = list(files)
    subjects = [_subject(path) for path in listed if _LABEL_WORDS.intersection(_words(path.name))]
    labels = {label_file(path) for path in listed if _is_data(path) and _subject(path) in subjects}
    return [path for path in listed if path not in labels]


def _holds_token_ids(path: Path) -> bool:
    """JSON whose only strings are its keys, as training scripts cache it beside the texts."""
    if path.suffix not in (".json", ".jsonl") or not path.is_file() or not _split_named(path.name):
        return False
    with path.open("rb") as file:
        return bool(_TOKEN_IDS.fullmatch(file.read(1 << 16).rpartition(b"]")[0]))


def class_files_in(folder: Path) -> dict[str, dict[str, Path]]:
    """By split and class, if the names of every split's files differ in one word, and in the same ones."""
    named: defaultdict[str, dict[Path, list[str]]] = defaultdict(dict)
    for path in _without_label_files(sorted(folder.glob("[!.]*"))):
        words = _words(path.name)
        if (split := _split_named(path.name)) and path.is_file() and _COMPANION_WORDS.isdisjoint(words):
            named[split][path] = words
    found = {}
    for split, files in named.items():
        differing = [column for column in zip(*files.values(), strict=False) if len(set(column)) > 1]
        if (
            len(differing) != 1
            or len(set(map(len, files.values()))) > 1
            or len(set(differing[0])) < len(files)
        ):
            return {}
        if {*_FORMATS, *_COMPRESSIONS, *SPLIT_WORDS} & {*differing[0]} or _SHARD.search(min(files).name):
            return {}
        found[split] = dict(zip(differing[0], files, strict=True))
    return found if len(set(map(frozenset, found.values()))) == 1 else {}


def _group_by_split(
    paths: Iterable[Path], source: str, without: Collection[str] = (), *, by_parent: bool = False
) -> dict[str, list[Path]]:
    candidates: defaultdict[str, list[Path]] = defaultdict(list)
    for path in sorted(paths):
        if _is_data(path):
            split = _split_named(path.name) or (by_parent and SPLIT_WORDS.get(path.parent.name.lower()))
            if split:
                candidates[split].append(path)
    for split, files in candidates.items():
        if split not in without:
            _check_one_data_set(files, split, source)
    return {split: candidates[split] for split in SPLITS if split in candidates}


def with_other_shards(path: Path) -> list[Path]:
    """The whole split, given the path that `Corpus.files` holds for it."""
    sharded = _SHARD.search(path.name) or (
        _is_numbered_part(path) and path.parent.name.lower() in SPLIT_WORDS
    )
    if not sharded or not path.is_file():
        return [path]
    shards = sorted(other for other in path.parent.iterdir() if _unsharded(other) == _unsharded(path))
    _check_one_data_set(shards, path.name, str(path.parent))
    return shards


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.lower())


def _is_data(path: Path) -> bool:
    words = _words(path.name)
    if path.name.startswith((".", "~$")) or _COMPANION_WORDS.intersection(words):
        return False
    if words and words[-1] in _COMPRESSIONS:
        words.pop()
    return bool(words) and (words[-1] in _FORMATS or words[-1] in SPLIT_WORDS)


def _split_named(name: str, splits: Mapping[str, str] = SPLIT_WORDS) -> str | None:
    named = {splits[word] for word in _words(name) if word in splits}
    return named.pop() if len(named) == 1 else None


def _is_numbered_part(path: Path) -> bool:
    """As the Hub converts a data set: train/0000.parquet, train/0001.parquet."""
    return path.suffix == ".parquet" and path.stem.isdigit()


def _unsharded(path: Path) -> Path:
    """What the shards of one split have in common."""
    return path.parent if _is_numbered_part(path) else path.with_name(_SHARD.sub(r"-of-\2", path.name))


def _check_one_data_set(files: list[Path], split: str, source: str) -> None:
    if len(set(map(_unsharded, files))) > 1:
        raise InputError(
            f"{source} has several files for the {split} split: {listing([path.name for path in files])}.",
            "Move all but one away, or name the files with --data and --train.",
        )
    check_shards(files, split, source)


def check_shards(files: Sequence[Path], split: str, source: str) -> None:
    if (shard := _SHARD.search(files[0].name)) and int(shard[2]) > len(files):
        raise InputError(
            f"{source} has {len(files)} of the {int(shard[2])} shards of {split}.", "Fetch the missing ones."
        )
