"""Whether the files behind a result have changed. A file that is no longer here changes nothing."""

import json
import os
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from vaeprobe.corpus import NAMED_CORPORA
from vaeprobe.corpus.folders import files_in
from vaeprobe.utils.files import digest, file_sha256, is_file, write_text


def corpus_files(data: str | None) -> list[Path]:
    if data is None or data.startswith(NAMED_CORPORA) or not Path(data).exists():
        return []
    if not Path(data).is_dir():
        return [Path(data)]
    return [file for shards in files_in(Path(data)).values() for file in shards]


def data_hash(data: str | None) -> str | None:
    """Of the files' bytes; None if they are not here."""
    files = corpus_files(data)
    return digest([contents(str(file)) for file in files]) if files else None


def contents(name: str) -> str:
    path = Path(name)
    if path.is_dir():
        return digest([contents(str(file)) for file in sorted(path.rglob("*")) if file.is_file()])
    if not path.is_file():
        return name
    status = path.stat()
    return _hashed(path, status.st_mtime_ns, status.st_size)


def write_listing(listing: Path, inputs: Iterable[Path]) -> list[str]:
    """List the files that a job read, some of which only loading finds, and return their marks.

    The marks go into the result. The paths stay out of it, since it may be published.
    """
    files = sorted({path.resolve() for path in inputs if is_file(path)})
    write_text(listing, json.dumps([os.path.relpath(file, listing.parent.resolve()) for file in files]))
    return sorted(map(_mark, files))


def listed_files(listing: Path) -> list[Path]:
    """Those that are still there. A damaged listing names only itself, which no result has read."""
    if not is_file(listing):
        return []
    try:
        files = [(listing.parent / name).resolve() for name in json.loads(listing.read_bytes())]
    except (ValueError, TypeError):
        return [listing]
    return list(filter(is_file, files))


def unchanged(listing: Path, marks: Collection[str]) -> bool:
    return all(_mark(file) in marks for file in listed_files(listing))


def _mark(file: Path) -> str:
    return digest(file.name, contents(str(file)))[:16]


@cache
def _hashed(path: Path, modified: int, size: int) -> str:
    return file_sha256(path)
