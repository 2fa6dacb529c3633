"""The five texts whose codes are set against a row. Each draw depends only on the row, the seed and the corpus."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vaeprobe.corpus import Row
from vaeprobe.engine import noise
from vaeprobe.protocols.labels import joined
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.study.swaps import any_other
from vaeprobe.study.typical import distinct_rows

TRIES = 24  # partners that are cut to size before the nearest in tokens is taken


class Sources(NamedTuple):
    own: str
    moved: str  # the same words, rotated
    kin: str  # another text of its length and label
    as_long: str  # another text of its length
    other: str  # any other text


def sources_of(study: Study, rows: Sequence[Row]) -> list[Sources]:
    pool = study.shared("partners", lambda: _Partners(study))
    draws = noise.uniform(noise.streams(rows, study.settings.seed, "partners"), 2).tolist()
    others, found = any_other(study, rows, pool.rows), []
    for row, turn, (first, second), (other,) in zip(rows, turns_of(study, rows), draws, others, strict=True):
        as_long = pool.partner(row.text, None, first)
        kin = as_long if row.label is None else pool.partner(row.text, row.label, second)
        # A decoder that is told the length cannot be misled about it.
        other = as_long if study.info.told_length or study.has_slots else other
        found.append(Sources(row.text, rotated(study, row.text, turn), kin, as_long, other))
    return found


def turns_of(study: Study, rows: Sequence[Row]) -> list[float]:
    turns: list[float] = noise.uniform(noise.streams(rows, study.settings.seed, "turns"), 1)[:, 0].tolist()
    return turns


def rotated(study: Study, text: str, turn: float) -> str:
    """`turn`, from 0 to 1, picks the word that comes first. No word stays in its place."""
    words = pieces(study, text)
    cut = 1 + int(turn * (len(words) - 1))
    return joined(words[cut:] + words[:cut], text) if len(words) > 1 else text


def as_read(study: Study, row: Row) -> Row:
    """The row without the words beyond the model's limit, which a rotation would otherwise bring into view."""
    if not study.tokenizes or not study.tokens(row.text).truncated:
        return row
    words = pieces(study, row.text)
    counts = range(1, len(words))
    fit = bisect_left(counts, True, key=lambda count: study.tokens(joined(words[:count], row.text)).truncated)
    return row._replace(text=joined(words[: max(fit, 1)], row.text))


def pieces(study: Study, text: str) -> list[str]:
    """The units of the text as it was typed, since a tokenizer may not read its own words back."""
    return study.unit.spaced(text.split())


class _Partners:
    """Length means both the words and the decoder's tokens, since z may count either."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self.rows = [as_read(study, row) for row in distinct_rows(study)[:DECODED_ROWS]]
        self._texts = np.array([str(row.text) for row in self.rows], dtype=object)
        self._labels = np.array([row.label for row in self.rows], dtype=object)
        self._words, self._tokens = np.array([self._size(row.text) for row in self.rows]).T

    def partner(self, text: str, label: str | None, draw: float) -> str:
        """Another text of that length, and of the label if there is one. Failing that, one is cut to size."""
        words, tokens = self._size(text)
        others = self._texts != str(text)
        if label is not None and (kin := others & (self._labels == label)).any():
            others = kin
        if len(exact := np.flatnonzero(others & (self._words == words) & (self._tokens == tokens))):
            return self.rows[int(exact[int(draw * len(exact))])].text
        candidates = np.roll(np.flatnonzero(others), int(draw * others.sum()))
        nearest = candidates[np.argsort(abs(self._words[candidates] - words), kind="stable")[:TRIES]]
        misses = {}
        for candidate in np.roll(nearest, int(draw * len(nearest))):
            fitted = self._fitted(self.rows[candidate].text, words)
            misses[fitted] = abs(self._size(fitted)[1] - tokens)
            if not misses[fitted]:
                break
        return min(misses, key=misses.__getitem__, default=text)

    def _fitted(self, text: str, count: int) -> str:
        """The text with its middle cut out or repeated, so that it still opens and ends as a text does."""
        words = pieces(self._study, text)
        words *= -(-count // len(words))
        return joined(words[: count - count // 2] + words[len(words) - count // 2 :], text)

    def _size(self, text: str) -> tuple[int, int]:
        study = self._study
        return len(pieces(study, text)), len(study.model.tokenize(text).ids) if study.tokenizes else 0
