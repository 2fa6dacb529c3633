"""Words as the checks and the probes count them."""

import math
from collections import Counter
from collections.abc import Sequence

import regex

from vaeprobe.corpus.profiles import UNSPACED_SCRIPT
from vaeprobe.protocols import END, Tokens

MAX_ORDER = 4  # of BLEU
UNSPACED = (
    "most texts have no spaces, so a whole phrase counts as one word",
    "Count characters: --unit char.",
)
RUN_ON_CHARACTERS = 8  # of a script without spaces in one word: a phrase, and not a name
MARKER = r"(?:</?s>|<(?:bos|sos|go|start|eos|end|pad|\|endoftext\|)>|\[(?:cls|sep|pad)\])"


def unknown_words(tokens: Tokens, unknown_id: int | None) -> tuple[int, int]:
    """How many, of how many that are scored. One that the corpus already writes as <unk> is no mismatch."""
    missed = {word for index, word in zip(tokens.ids, tokens.word_index, strict=True) if index == unknown_id}
    unknown = sum(tokens.words[word].lower() != "<unk>" for word in missed - {END})
    return unknown, len(set(tokens.word_index) - {END})


def mostly_unspaced(texts: Sequence[Sequence[str]]) -> bool:
    """Whether the first word is usually the whole text, or a long run of it."""
    return 2 * sum(runs_on(words) or (len(words) == 1 and len(words[0]) > 1) for words in texts) > len(texts)


def runs_on(words: Sequence[str]) -> bool:
    """Whether some word is a whole phrase of a script without spaces."""
    return any(
        not word.isascii() and len(UNSPACED_SCRIPT.findall(word)) >= RUN_ON_CHARACTERS for word in words
    )


def plain_words(text: str) -> list[str]:
    """With the punctuation split off, and without markers. Unlike `re`, `regex` keeps a vowel sign in its word."""
    return list(regex.findall(r"<\w+>|\w+|[^\w\s]", regex.sub(MARKER, " ", text, flags=regex.IGNORECASE)))


def self_bleu(texts: Sequence[Sequence[str]]) -> float:
    """Corpus BLEU-4 of each text against all the others, from 0 to 100.

    sacrebleu needs quadratic time for this. An n-gram is clipped at its largest count in another text, which
    the two largest counts over all texts settle.
    """
    log_precisions = []
    for order in range(1, MAX_ORDER + 1):
        counts = [Counter(zip(*(words[shift:] for shift in range(order)), strict=False)) for words in texts]
        largest: dict[tuple[str, ...], list[int]] = {}
        for own in counts:
            for gram, count in own.items():
                largest[gram] = sorted([*largest.get(gram, [0]), count])[-2:]
        matched = sum(min(count, largest[gram][0]) for own in counts for gram, count in own.items())
        if not matched:
            return 0.0
        log_precisions.append(math.log(matched / sum(own.total() for own in counts)))
    lengths = Counter(map(len, texts))
    reference = sum(
        count
        * min(
            (other for other in lengths if other != length or count > 1), key=lambda n: (abs(n - length), n)
        )
        for length, count in lengths.items()
    )
    brevity = min(0.0, 1 - reference / sum(map(len, texts)))
    return 100 * math.exp(brevity + sum(log_precisions) / MAX_ORDER)
