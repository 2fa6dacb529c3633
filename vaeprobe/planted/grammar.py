"""The generated corpus's grammar as a vocabulary and a table of probabilities."""

import hashlib
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from vaeprobe.corpus.generated import LENGTHS, frames
from vaeprobe.protocols import END, Tokens, TokenSpace
from vaeprobe.protocols.padding import pad

START_ID, END_ID, UNKNOWN_ID = range(3)
STEPS = max(LENGTHS) + 1  # the longest sentence and its end token


class Grammar:
    def __init__(self) -> None:
        self.frames = frames()
        lists = sorted({words for frame in self.frames for words in frame.choices})
        words = sorted({word for words in lists for word in words})
        self.vocabulary = ["<s>", "</s>", "<unk>", *words]
        self.ids = {word: number for number, word in enumerate(words, UNKNOWN_ID + 1)}
        digest = hashlib.sha256("\n".join(self.vocabulary).encode()).hexdigest()
        self.token_space = TokenSpace(len(self.vocabulary), START_ID, END_ID, UNKNOWN_ID, sha256=digest)

        rows = torch.zeros(len(lists) + 1, len(self.vocabulary))
        rows[0, END_ID] = 1  # row 0 pads: past its length a frame only ends
        row_of = {words: row for row, words in enumerate(lists, 1)}
        for choices, row in row_of.items():
            rows[row, [self.ids[word] for word in choices]] = 1 / len(choices)
        slots, self.lengths = pad([[row_of[words] for words in frame.choices] + [0] for frame in self.frames])
        self.lengths -= 1
        # [STEPS, vocabulary, frames]: p(token | step, frame)
        self.emission = rows[slots].permute(1, 2, 0).contiguous()
        in_place = self.emission > 0
        self._fits = (in_place + (STEPS + 1) * in_place.any(0)).short()

    def tokenize(self, text: str) -> Tokens:
        words = text.lower().split()
        ids = [self.ids.get(word, UNKNOWN_ID) for word in words]
        return Tokens(words, [*ids, END_ID], [*range(len(words)), END])

    def read(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Each text's first ids, [batch, STEPS], and how well it fits each frame, [batch, frames].

        The fit is a whole number, so that ties are exact: first the right length, then the words that the frame
        has anywhere, then those in place. So the label is read wherever its words stand.
        """
        rows = [self.tokenize(text).ids for text in texts]
        ids = torch.tensor([[*row, *[END_ID] * STEPS][:STEPS] for row in rows], dtype=torch.long)
        ids = ids.view(len(rows), STEPS)
        word_counts = torch.tensor([len(row) - 1 for row in rows], dtype=torch.long)
        fit = -STEPS * (STEPS + 3) * (word_counts[:, None] - self.lengths).abs()
        for step in range(STEPS):
            fit += self._fits[step, ids[:, step]]
        return ids, fit


@cache
def grammar() -> Grammar:
    return Grammar()
