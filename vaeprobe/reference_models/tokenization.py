"""How a native model splits text into words. Checkpoints name their splitter, so none may ever change."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import groupby

_PLACEHOLDER = re.compile(r"(<\w+>)")
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff]")  # kana and Han: one word a character
_JOINS_LETTERS = "'-._&"
_JOINS_DIGITS = ",:/"
# Three letters or more, so that the "mr." and "u.s." of tokenised corpora do not count.
_ATTACHED = re.compile(r"[^\W\d_]{3}[,.!?;:](?:\s|$)")
_DETACHED = re.compile(r"\s[,.!?;:](?:\s|$)")
_SAMPLE = 2000
_RAW_SHARE = 0.1


def split_raw(text: str) -> list[str]:
    """Lower-case, and part punctuation from words: "Don't pay $3.50!" gives don't, pay, $, 3.50, !."""
    normal = unicodedata.normalize("NFC", text.lower()).replace("’", "'")
    return [word for chunk in normal.split() for word in _split_chunk(chunk)]


def split_tweet(text: str) -> list[str]:
    """As Sentence-VAE does, for its checkpoints and their baselines."""
    return _tweet_splitter()(text)


def split_cased_tweet(text: str) -> list[str]:
    return _tweet_splitter(preserve_case=True)(text)


def split_characters(text: str) -> list[str]:
    """As --unit char counts them: in their case, and without the spaces."""
    return list("".join(text.split()))


SPLITTERS: dict[str, Callable[[str], list[str]]] = {
    "spaces": str.split,
    "raw": split_raw,
    "tweet": split_tweet,
    "cased-tweet": split_cased_tweet,
    "characters": split_characters,
}


def detect_tokenization(texts: Sequence[str]) -> str:
    """`raw` if punctuation clings to words or the script has no spaces, else `spaces`."""
    sample = texts[:_SAMPLE]
    attached = sum(bool(_ATTACHED.search(text)) for text in sample)
    detached = sum(bool(_DETACHED.search(text)) for text in sample)
    unspaced = sum(" " not in text.strip() and len(_UNSPACED.findall(text)) > 3 for text in sample)
    enough = _RAW_SHARE * len(sample)
    return "raw" if attached > max(detached, enough) or unspaced > enough else "spaces"


@cache
def _tweet_splitter(preserve_case: bool = False) -> Callable[[str], list[str]]:
    from nltk.tokenize import TweetTokenizer

    split: Callable[[str], list[str]] = TweetTokenizer(preserve_case=preserve_case).tokenize
    return split


@lru_cache(maxsize=2**16)
def _split_chunk(chunk: str) -> tuple[str, ...]:
    words = []
    for piece in _PLACEHOLDER.split(chunk):
        if _PLACEHOLDER.fullmatch(piece):
            words.append(piece)
            continue
        # A run of letters is one word, and so is a run of one mark, such as "...".
        kinds = ["" if _in_word(piece, at) else mark for at, mark in enumerate(piece)]
        for _, run in groupby(zip(kinds, piece, strict=True), key=lambda pair: pair[0]):
            words.append("".join(character for _, character in run))
    return tuple(words)


def _in_word(piece: str, at: int) -> bool:
    character = piece[at]
    if _is_letter(character):
        return True
    if not 0 < at < len(piece) - 1:
        return False
    before, after = piece[at - 1], piece[at + 1]
    if character in _JOINS_DIGITS:
        return before.isdigit() and after.isdigit()
    return character in _JOINS_LETTERS and _is_letter(before) and _is_letter(after)


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] not in "PS" and not _UNSPACED.match(character)
