"""Choosing how a corpus is split into words, and which of them a model knows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vaeprobe.reference_models.tokenization import SPLITTERS, detect_tokenization
from vaeprobe.reference_models.vocabulary import END, SPECIALS, START, UNKNOWN, Vocabulary
from vaeprobe.training.options import TrainOptions
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import read_text


@dataclass(frozen=True)
class Words:
    tokenization: str
    vocabulary: Vocabulary
    max_words: int
    notes: list[str]

    def ids(self, text: str) -> list[int]:
        return self.vocabulary.ids(SPLITTERS[self.tokenization](text)[: self.max_words])


def choose_words(
    options: TrainOptions, texts: Sequence[str], *, size: int | None, max_words: int, min_count: int = 1
) -> Words:
    """`size` and `min_count` are the preset's; what the user chose comes first."""
    tokenization = options.tokenization or (
        "characters" if options.unit == "char" else detect_tokenization(texts)
    )
    documents = list(map(SPLITTERS[tokenization], texts))
    size = options.vocabulary_size or size
    vocabulary = options.vocabulary or Vocabulary.most_frequent(documents, size, min_count)
    known = sum(word in vocabulary.index for words in documents for word in words)
    ways = {
        "spaces": "split at spaces only",
        "characters": "split into characters",
        "cased-tweet": "left in its case, with punctuation split off",
    }
    how = ways.get(tokenization, "lower-cased, with punctuation split off")
    coverage = known / sum(map(len, documents))
    notes = [f"Text is {how}. {len(vocabulary):,} vocabulary entries cover {coverage:.1%} of its words."]
    if cut := sum(len(words) > max_words for words in documents):
        notes.append(f"{cut:,} training texts were cut to {max_words} words (--max-words).")
    return Words(tokenization, vocabulary, max_words, notes)


def read_vocabulary(path: Path) -> Vocabulary:
    """One word a line, perhaps followed by its count. Special entries that it lacks are put first."""
    fix = "Give a UTF-8 file with one word a line."
    lines = [fields for line in read_text(path, fix).split("\n") if (fields := line.split())]
    if not lines or not all(len(rest) < 2 and all(map(str.isdecimal, rest)) for _, *rest in lines):
        raise InputError(f"{path} is not a list of words.", fix)
    words = dict.fromkeys(fields[0] for fields in lines)
    missing = (
        [] if {START, END, UNKNOWN} <= words.keys() else [name for name in SPECIALS if name not in words]
    )
    return Vocabulary([*missing, *words])
