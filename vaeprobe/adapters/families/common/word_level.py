"""What all adapters whose tokens are whole words from a fixed list have in common."""

from collections.abc import Callable, Sequence

from vaeprobe.adapters.loading.size_limits import MAX_DECODED_TOKENS
from vaeprobe.protocols import END, Tokens, TokenSpace
from vaeprobe.reference_models.tokenization import split_characters
from vaeprobe.reference_models.vocabulary import Vocabulary

BATCH_TOKENS = 2**13


class WordLevelAdapter:
    def __init__(
        self, vocabulary: Vocabulary, split_words: Callable[[str], list[str]], max_words: int | None = None
    ) -> None:
        self.vocabulary = vocabulary
        self.split_words = split_words
        self.max_words = max_words
        self.token_space = TokenSpace(
            size=len(vocabulary),
            start_id=vocabulary.start_id,
            end_id=vocabulary.end_id,
            unknown_id=vocabulary.unknown_id,
            max_steps=TokenSpace.max_steps if max_words is None else min(max_words + 1, MAX_DECODED_TOKENS),
            sha256=vocabulary.sha256,
        )

    def tokenize(self, text: str) -> Tokens:
        words = self.split_words(text)
        ids = self.vocabulary.ids(words[: self.max_words])
        return Tokens(words, [*ids, self.vocabulary.end_id], [*range(len(ids)), END], len(ids) < len(words))

    def detokenize(self, ids: Sequence[int]) -> str:
        space = "" if self.split_words is split_characters else " "
        return space.join(self.vocabulary.words[index] for index in ids)
