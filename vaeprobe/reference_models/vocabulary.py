"""A word-level vocabulary with the four special entries."""

from collections import Counter
from collections.abc import Iterable, Sequence

from vaeprobe.utils.files import digest

PAD, START, END, UNKNOWN = SPECIALS = ("<pad>", "<s>", "</s>", "<unk>")
# A baseline keeps its model's vocabulary as it is, with that project's names for the special entries.
_SPELLINGS = ((START, "<sos>", "<go>"), (END, "<eos>"), (UNKNOWN,))


class Vocabulary:
    def __init__(self, words: Sequence[str], unknown_id: int | None = None) -> None:
        """Raises KeyError without the start, end and unknown entries."""
        self.words = list(words)
        self.index = {word: position for position, word in enumerate(words)}
        if unknown_id is not None:  # some projects let unknown words share the id of a real one
            self.index[UNKNOWN] = unknown_id
        self.start_id, self.end_id, self.unknown_id = (
            self.index[next((name for name in names if name in self.index), names[0])] for names in _SPELLINGS
        )

    @classmethod
    def most_frequent(
        cls, documents: Iterable[Iterable[str]], size: int | None = None, min_count: int = 1
    ) -> "Vocabulary":
        """The special entries and the commonest words, `size` in all. Ties go by the alphabet."""
        counts = Counter(word for words in documents for word in words if word not in SPECIALS)
        ranked = sorted((-count, word) for word, count in counts.items() if count >= min_count)
        return cls([*SPECIALS, *(word for _, word in ranked)][:size])

    def __len__(self) -> int:
        return len(self.words)

    def ids(self, words: Iterable[str]) -> list[int]:
        find, unknown = self.index.get, self.unknown_id
        return [find(word, unknown) for word in words]

    @property
    def sha256(self) -> str:
        return digest(self.words)
