"""A word-level vocabulary with the four special entries."""

from collections import Counter
from collections.abc import Iterable, Sequence

from vaeprobe.files import digest

PAD, START, END, UNKNOWN = SPECIALS = ("<pad>", "<s>", "</s>", "<unk>")


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self.index = {word: position for position, word in enumerate(words)}
        self.start_id, self.end_id, self.unknown_id = (self.index[name] for name in (START, END, UNKNOWN))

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
