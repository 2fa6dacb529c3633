"""From what the user names to a corpus."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from vaeprobe.corpus.documents import Corpus, Document, Split
from vaeprobe.corpus.folders import files_in


def read_corpus(
    source: str | Path,
    *,
    train: str | Path | None = None,
    split: str = "test",
    text_column: str | None = None,
    label_column: str | None = None,
) -> Corpus:
    path = Path(source)
    files = {name: paths[0] for name, paths in files_in(path).items()} if path.is_dir() else {split: path}
    if train is not None:
        files["train"] = Path(train)
    return Corpus(str(source), {name: partial(_read, name, path) for name, path in files.items()}, files)


def corpus_from_files(
    files: Mapping[str, Path], *, text_column: str | None = None, label_column: str | None = None
) -> Corpus:
    return Corpus(
        ", ".join(map(str, files.values())),
        {name: partial(_read, name, path) for name, path in files.items()},
        files,
    )


def _read(name: str, path: Path) -> Split:
    rows = [line.split("\t") for line in path.read_text(encoding="utf-8").split("\n") if line.strip()]
    if all(len(row) == 2 and " " not in row[0] for row in rows):
        return Split(name, [Document(text, label) for label, text in rows], path)
    return Split(name, [Document(row[0], None, tuple(row[1:])) for row in rows], path)
