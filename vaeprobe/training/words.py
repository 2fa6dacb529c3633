"""Choosing how a corpus is split into words, and which of them a model knows."""

from collections.abc import Sequence
from dataclasses import dataclass

from vaeprobe.reference_models.tokenization import SPLITTERS, detect_tokenization
from vaeprobe.reference_models.vocabulary import Vocabulary
from vaeprobe.training.options import TrainOptions


@dataclass(frozen=True)
class Words:
    tokenization: str
    vocabulary: Vocabulary
    notes: list[str]


def choose_words(
    options: TrainOptions, texts: Sequence[str], *, size: int | None, max_words: int, min_count: int = 1
) -> Words:
    """`size` and `min_count` are the preset's; what the user chose comes first."""
    tokenization = options.tokenization or detect_tokenization(texts)
    documents = list(map(SPLITTERS[tokenization], texts))
    if options.vocabulary is not None:
        vocabulary = Vocabulary(options.vocabulary)
    else:
        vocabulary = Vocabulary.most_frequent(documents, options.vocabulary_size or size, min_count)
    known = sum(word in vocabulary.index for words in documents for word in words)
    how = "lower-cased, with punctuation split off" if tokenization == "raw" else "split at spaces only"
    coverage = known / sum(map(len, documents))
    notes = [f"Text is {how}. {len(vocabulary):,} vocabulary entries cover {coverage:.1%} of its words."]
    if cut := sum(len(words) > max_words for words in documents):
        notes.append(f"{cut:,} training texts were cut to {max_words} words (--max-words).")
    return Words(tokenization, vocabulary, notes)
