"""Rows that the model cannot read. The checks before a probe average over the words of a sample, where a
minority of rows hardly shows, least of all in a script that makes each of them one word."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from vaeprobe.results.thresholds import UNREADABLE_ROWS
from vaeprobe.study import ENCODED_ROWS, Study
from vaeprobe.study.words import MARKER, runs_on, unknown_words

_AT_AN_EDGE = re.compile(rf"^{MARKER}|{MARKER}$", re.IGNORECASE)


class _Fault(NamedTuple):
    found: str
    fix: str = ""
    warn_above: float = UNREADABLE_ROWS  # of the rows
    noted: bool = True  # below that share


_CUT = _Fault("The model reads only the beginning of {}.", warn_above=1)  # the checks have warned
_UNKNOWN = _Fault(
    "In {}, most words are unknown to the model.",
    "They distort every number: leave them out, or prepare them as in training.",
)
_UNSPACED = _Fault(
    "In {}, the script has no spaces, so a whole phrase counts as one word.",
    "Count characters with --unit char, or put spaces between the words.",
)
_MARKED = _Fault(
    "In {}, a marker such as <s> or </s> counts as the first or the last word.",
    "Remove the markers: the model adds its own.",
)
_ONE_WORD = _Fault(
    "In {}, the text is one word, so its first word and its length say little.",
    "For SMILES, proteins and the like, give --unit char. Otherwise check --text-column, and that the file has "
    "one document a line.",
    warn_above=0.5,
    noted=False,
)
_COARSE = _Fault(
    "In {}, most characters start no token.",
    "A token's loss and place go to its first character, so positions are coarse; --unit word may suit better.",
    warn_above=0.5,
    noted=False,
)


def unfit_warnings(study: Study) -> list[str]:
    return [f"{sentence} {fault.fix}" for fault, sentence, many in _findings(study) if many]


def unfit_notes(study: Study) -> list[str]:
    return [sentence for fault, sentence, many in _findings(study) if fault.noted and not many]


def _findings(study: Study) -> Iterator[tuple[_Fault, str, bool]]:
    """Each fault that occurs, its sentence, and whether it calls for a warning."""
    if study.adapter is None or not study.info.has_text:
        return
    rows = study.rows(ENCODED_ROWS)
    counts = study.shared("unfit rows", lambda: Counter(f for row in rows for f in _faults(study, row.text)))
    for fault, count in counts.most_common():
        yield (
            fault,
            fault.found.format(f"{count:,} of {len(rows):,} rows"),
            count > fault.warn_above * len(rows),
        )


def _faults(study: Study, text: str) -> Iterator[_Fault]:
    words = study.unit.split(text)
    if study.tokenizes:
        tokens = study.unit.tokens(study.model.tokenize(text))
        words = tokens.words
        unknown, scored = unknown_words(tokens, study.model.token_space.unknown_id)
        if tokens.truncated:
            yield _CUT
        elif 2 * scored < len(words):
            yield _COARSE
        if 2 * unknown > scored:
            yield _UNKNOWN
    if _AT_AN_EDGE.search(text):
        yield _MARKED
    if runs_on(words):
        yield _UNSPACED
    elif len(words) == 1:
        yield _ONE_WORD
