"""Texts that carry their row's label, for a model that is conditioned on it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Self

from vaeprobe.corpus import Corpus, Split
from vaeprobe.utils.errors import CannotRunError

_ANY_LABEL = ContextVar("any label", default=False)


class Labelled(str):
    """It equals only a text with the same label, so that what is kept for one is not taken for the other."""

    label: str

    def __new__(cls, text: str, label: str = "") -> Self:
        made = super().__new__(cls, text)
        made.label = label
        return made

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) is True and getattr(other, "label", self.label) == self.label

    __hash__ = str.__hash__


def like(text: str, source: str) -> str:
    """A text that was made from `source`, with its label if it has one."""
    return Labelled(text, source.label) if isinstance(source, Labelled) else text


def joined(words: Sequence[str], source: str) -> str:
    """Words that carry their own spaces, as one text with the label of `source`."""
    return like("".join(words).strip(), source)


def label_of(text: str) -> str | None:
    """None where any will do."""
    if isinstance(text, Labelled):
        return text.label
    if not _ANY_LABEL.get():
        raise CannotRunError(
            "the model must be told each text's label", "Give --data with labels, and no --text."
        )
    return None


@contextmanager
def any_label() -> Iterator[None]:
    """For checks of the wiring, whose made-up texts have none."""
    token = _ANY_LABEL.set(True)
    try:
        yield
    finally:
        _ANY_LABEL.reset(token)


def labelled(corpus: Corpus) -> Corpus:
    """The same corpus, with a `Labelled` text in every row that has a label."""

    def read(name: str) -> Split:
        split = replace(own := corpus[name])
        vars(split)["rows"] = [
            row if row.label is None else row._replace(text=Labelled(row.text, row.label)) for row in own.rows
        ]
        return split

    return replace(corpus, readers={name: partial(read, name) for name in corpus.readers})
