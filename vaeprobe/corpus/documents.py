"""Documents, splits and corpora, whatever file they came from."""

import hashlib
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from vaeprobe.utils.errors import InputError

SPLITS = ("train", "valid", "test")


class Document(NamedTuple):
    text: str
    label: str | None = None
    references: tuple[str, ...] = ()


class Row(NamedTuple):
    """A document with an identity that survives shuffling the file."""

    key: int  # 64 bits, from the text and which occurrence of that text this is
    split: str
    text: str
    label: str | None
    references: tuple[str, ...]


@dataclass(frozen=True)
class Split:
    """The documents of one file, in its order. Either all have a label or none has."""

    name: str
    documents: Sequence[Document]
    path: Path | None = None
    notes: tuple[str, ...] = ()  # whatever the reader decided, skipped or retyped
    in_file: tuple[str, ...] = ()  # the splits that the file's `split` column names, if it has one
    unread_scores: bool = False  # continuous scores stand where labels would

    def __len__(self) -> int:
        return len(self.documents)

    @property
    def labelled(self) -> bool:
        return bool(self.documents) and self.documents[0].label is not None

    @cached_property
    def rows(self) -> list[Row]:
        """The documents in file order, each with its key."""
        documents = self.documents
        keys = [0] * len(documents)
        seen: Counter[str] = Counter()
        # Equal texts are numbered in label order, so that the file's order does not matter.
        for index in sorted(range(len(documents)), key=lambda i: documents[i][1:]):
            text = documents[index].text
            keys[index] = hash64(f"{seen[text]}\0{text}")
            seen[text] += 1
        return [Row(key, self.name, *document) for key, document in zip(keys, documents, strict=True)]

    @cached_property
    def shuffled(self) -> list[Row]:
        """The rows in key order. Any prefix is a random sample that no seed or row order changes."""
        return sorted(self.rows, key=lambda row: row.key)

    @cached_property
    def sha256(self) -> str:
        """A hash of the content, the same for any file format and row order."""
        content = hashlib.sha256()
        for row in self.shuffled:
            content.update(ascii(row[2:]).encode())
        return content.hexdigest()


@dataclass
class Corpus:
    """Named splits, each read on first use."""

    source: str
    readers: Mapping[str, Callable[[], Split]]
    files: Mapping[str, Path] = field(default_factory=dict)  # of a split in shards, the first
    later_shards: Sequence[Path] = ()  # and label files
    _splits: dict[str, Split] = field(default_factory=dict, init=False, repr=False)

    @property
    def all_files(self) -> list[Path]:
        return [*self.files.values(), *self.later_shards]

    def __contains__(self, name: str) -> bool:
        return name in self.readers

    def __getitem__(self, name: str) -> Split:
        if name not in self:
            raise InputError(
                f"{self.source} has no {name} split; it has: {', '.join(self.readers) or 'none'}.",
                f"Add a file such as {name}.tsv, pick a split with --split, or give one file as --data.",
            )
        if name not in self._splits:
            self._splits[name] = self.readers[name]()
        return self._splits[name]

    @classmethod
    def drawn(cls, source: str, draw: Callable[[str, int], Split], *sizes: int) -> "Corpus":
        """A generated corpus, given a size for each of `SPLITS`. A split of size 0 is left out."""
        named = dict(zip(SPLITS, sizes, strict=True))
        for name, size in named.items():
            if size < 0:
                raise InputError(f"The {name} split cannot have {size} documents.", "Give 0 or more.")
        return cls(source, {name: partial(draw, name, size) for name, size in named.items() if size})

    @classmethod
    def of(cls, source: str = "documents in memory", **splits: Sequence[Document | str]) -> "Corpus":
        """A corpus held in memory: `Corpus.of(train=[Document("good", "1"), ...], test=[...])`."""
        return cls(source, {name: partial(_split_in_memory, name, items) for name, items in splits.items()})


def text_identity(text: str) -> str:
    """Equal for copies of a text, also where they differ in case or spacing."""
    return "".join(text.casefold().split())


def distinct_texts(rows: Iterable[Row]) -> int:
    return len({text_identity(row.text) for row in rows})


def hash64(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest())


def _split_in_memory(name: str, items: Sequence[Document | str]) -> Split:
    for number, item in enumerate(items, 1):
        is_row = isinstance(item, list | tuple) and 0 < len(item) <= len(Document._fields)
        if not isinstance(item, str) and not (
            is_row and all(isinstance(each, list | tuple) for each in item[2:])
        ):
            raise InputError(
                f"Document {number} of the {name} split cannot be {reprlib.repr(item)}.",
                "Give a text, or (text, label), or (text, label, references).",
            )
    given = [Document(item) if isinstance(item, str) else Document(*item) for item in items]
    if not given:
        raise InputError(f"The {name} split is empty.", "Give at least one document.")
    if len({label is None for _, label, _ in given}) > 1:
        raise InputError(f"Only some documents of the {name} split have a label.", "Label all or none.")
    for number, document in enumerate(given, 1):
        if not isinstance(document.text, str) or not document.text.strip():
            raise InputError(f"Document {number} of the {name} split has no text.", "Leave it out.")
    return Split(
        name,
        [Document(text, None if label is None else str(label), tuple(rest)) for text, label, rest in given],
    )
