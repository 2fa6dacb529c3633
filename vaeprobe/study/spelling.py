"""Sources and a model's outputs as words that can be compared.

Compared as they stand, texts that are only written differently would make a model look as if it kept nothing.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from vaeprobe.corpus import Row
from vaeprobe.protocols import StepDecoder
from vaeprobe.results import statistics
from vaeprobe.study import Study
from vaeprobe.study.words import MARKER, plain_words

HIDDEN_MATCHES = 0.03  # of the rows, at the low end of the interval
UNDECIDED_SHARE = 0.01  # of the rows
_AT_AN_END = re.compile(rf"^(?:\s*{MARKER})+|(?:{MARKER}\s*)+$", re.IGNORECASE)

Words = list[str]


@dataclass(frozen=True)
class Spelling:
    source: Callable[[str], Words]
    output: Callable[[str], Words]
    notes: Sequence[str] = ()


def spelling_of(study: Study, rows: Sequence[Row], outputs: Sequence[str]) -> Spelling:
    """A tokenizer shows how its model writes. Without one, the `outputs` for these rows must show it."""
    written = partial(_written, study)
    if study.tokenizes and hasattr(study.model, "detokenize"):
        decoded = partial(_decoded, study)
        is_lossless = all(decoded(row.text) == written(row.text) for row in rows)
        return Spelling(written if is_lossless else decoded, written)  # the former is several times as fast
    plain = partial(_plain, study)

    def kept(words: Callable[[str], Words]) -> statistics.Floats:
        """The first word and the length, [2, rows]."""
        pairs = [(words(row.text), words(output)) for row, output in zip(rows, outputs, strict=True)]
        return np.array([(one[:1] == other[:1], len(one) == len(other)) for one, other in pairs], float).T

    hidden = (statistics.mean(gain).by_text(rows).low or 0 for gain in kept(plain) - kept(written))
    if max(hidden) <= HIDDEN_MATCHES:
        return Spelling(written, written)
    note = (
        "The reconstructions are cased or spaced otherwise than their sources, so both were compared in lower "
        "case, with each punctuation mark as a word."
    )
    return Spelling(plain, plain, [note])


def ran_to_limit(study: Study, output: str) -> bool:
    if not isinstance(study.model, StepDecoder) or not output.strip():
        return False
    return len(study.tokens(output).ids) >= study.model.token_space.max_steps


def why_no_lengths(study: Study, rows: Sequence[Row], outputs: Sequence[str]) -> str | None:
    """Why whole texts cannot be compared, if by default decoding stopped short of too many sources' ends."""
    pairs = zip(rows, outputs, strict=True)
    sizes = [len(study.tokens(row.text).ids) for row, output in pairs if ran_to_limit(study, output)]
    longer = [size for size in sizes if size > study.model.token_space.max_steps + 1]  # with the end token
    if len(longer) <= UNDECIDED_SHARE * len(rows) or "max_steps" in study.settings.set:
        return None
    return (
        f"decoding stopped short of the end of {len(longer):,} texts; add --set max_steps={max(longer) + 1}"
    )


def _written(study: Study, text: str) -> Words:
    return list(study.words(_AT_AN_END.sub("", text)))


def _plain(study: Study, text: str) -> Words:
    return list(study.unit.of(plain_words(study.unit.folded(" ".join(study.model_words(text))))))


def _decoded(study: Study, text: str) -> Words:
    """What a perfect model would write. Words that it does not know, or that are cut off, stay as they are."""
    model, ids = study.model, defaultdict(list)
    if not (text := _AT_AN_END.sub("", text)).strip():
        return []
    tokens = model.tokenize(text)
    for token, word in zip(tokens.ids, tokens.word_index, strict=True):
        ids[word].append(token)

    def is_writable(word: int) -> bool:
        return word in ids and model.token_space.unknown_id not in ids[word]

    runs = (
        model.detokenize([token for word in run for token in ids[word]])
        if writable
        else " ".join(tokens.words[word] for word in run)
        for writable, run in groupby(range(len(tokens.words)), is_writable)
    )
    return _written(study, " ".join(runs))
