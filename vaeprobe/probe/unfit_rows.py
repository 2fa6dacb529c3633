"""Rows that the model cannot read. The checks before a probe average over the words of a sample, where a
minority of rows hardly shows, least of all in a script that makes each of them one word."""

from collections import Counter

from vaeprobe.corpus.profiles import UNSPACED_SCRIPT
from vaeprobe.probe.study import ENCODED_ROWS, Study
from vaeprobe.protocols import END, Tokenizer, Tokens
from vaeprobe.results.thresholds import UNREADABLE_ROWS

RUN_ON_CHARACTERS = 8  # of such a script in one word: a phrase, and not a name

_FOUND = {
    "cut": "The model reads only the beginning of {}.",
    "unknown": "In {}, most words are unknown to the model.",
    "unspaced": "In {}, the script has no spaces, so a whole phrase counts as one word.",
}
_FIXES = {
    "unknown": "They distort every number: leave them out, or prepare them as in training.",
    "unspaced": "First words, lengths and positions need spaces between the words.",
}


def unfit_warnings(study: Study) -> list[str]:
    return [f"{sentence} {_FIXES[fault]}" for fault, sentence, many in _findings(study) if many]


def unfit_notes(study: Study) -> list[str]:
    return [sentence for _, sentence, many in _findings(study) if not many]


def _findings(study: Study) -> list[tuple[str, str, bool]]:
    """Each fault that occurs, its sentence, and whether it calls for a warning."""
    if study.model is None or not study.info.has_text:
        return []
    rows = study.rows(ENCODED_ROWS)
    counts = study.shared("unfit rows", lambda: Counter(f for row in rows for f in _faults(study, row.text)))
    return [
        (
            fault,
            sentence.format(f"{counts[fault]:,} of {len(rows):,} rows"),
            fault in _FIXES and counts[fault] > UNREADABLE_ROWS * len(rows),
        )
        for fault, sentence in _FOUND.items()
        if counts[fault]
    ]


def _faults(study: Study, text: str) -> list[str]:
    found, words = [], text.split()
    if study.tokenizes:
        model: Tokenizer = study.model
        tokens = model.tokenize(text)
        unknown, scored = unknown_words(tokens, model.token_space.unknown_id)
        found += ["cut"] * bool(tokens.truncated) + ["unknown"] * (2 * unknown > scored)
        words = list(tokens.words)
    if not text.isascii() and any(len(UNSPACED_SCRIPT.findall(word)) >= RUN_ON_CHARACTERS for word in words):
        found.append("unspaced")
    return found


def unknown_words(tokens: Tokens, unknown_id: int | None) -> tuple[int, int]:
    """How many, of how many that are scored. One that the corpus already writes as <unk> is no mismatch."""
    missed = {word for index, word in zip(tokens.ids, tokens.word_index, strict=True) if index == unknown_id}
    unknown = sum(tokens.words[word].lower() != "<unk>" for word in missed - {END})
    return unknown, len(set(tokens.word_index) - {END})
