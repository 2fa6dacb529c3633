"""How far the posterior moves when one word is replaced. It needs only `encode`."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from vaeprobe.corpus import Row
from vaeprobe.engine import noise
from vaeprobe.engine.encoding import encode
from vaeprobe.protocols.labels import joined
from vaeprobe.results.statistics import Floats
from vaeprobe.study import DECODED_ROWS, Study

LAST = -1
MIN_POOL = 20
CHUNK_TEXTS = 20_000
# For sentences that come without a corpus.
COMMON_WORDS = "the a and but we they it is was had not very good new one time people more with for".split()  # noqa: SIM905


class Replacer:
    """Draws another word that the corpus has at the same place, so that texts stay familiar."""

    def __init__(self, study: Study) -> None:
        self._pools: defaultdict[int, list[str]] = defaultdict(list)
        for row in study.read().shuffled[:DECODED_ROWS]:
            words = study.words(row.text)
            for at, word in enumerate(words):
                self._pools[_place(at, len(words))].append(word)
        self._anywhere = [word for place in sorted(self._pools) for word in self._pools[place]]
        self.has_corpus = len(self._pools[0]) >= MIN_POOL
        self._common = study.unit.of(COMMON_WORDS)
        self._others: dict[tuple[int, str], list[str]] = {}

    def replaced(self, words: Sequence[str], at: int, draw: float) -> list[str]:
        """`words` come with their spaces, as `Unit.spaced` gives them."""
        place, word = _place(at, len(words)), words[at].lstrip()
        if (place, word) not in self._others:
            pools = [self._pools[place], self._anywhere[:DECODED_ROWS]] if self.has_corpus else []
            candidates = ([other for other in pool if other != word] for pool in [*pools, self._common])
            self._others[place, word] = next(filter(None, candidates))
        others = self._others[place, word]
        other = words[at].removesuffix(word) + others[int(draw * len(others))]
        return [*words[:at], other, *words[at + 1 :]]


def shifts(study: Study, rows: Sequence[Row], replacer: Replacer, repeats: int) -> list[Floats]:
    """For each row and word, the mean distance to the posterior of the row with that word replaced."""
    originals = encode(study.model, [row.text for row in rows]).double()
    streams = noise.streams(rows, study.settings.seed, "replacement")
    owners, texts = [], []
    spaced = [study.unit.spaced(row.text.split()) for row in rows]
    for index, words in enumerate(spaced):
        draws = noise.uniform(streams[index : index + 1], len(words) * repeats)[0].tolist()
        changed = (replacer.replaced(words, slot // repeats, draw) for slot, draw in enumerate(draws))
        texts += [joined(each, rows[index].text) for each in changed]
        owners += [index] * len(draws)
    parts = [slice(first, first + CHUNK_TEXTS) for first in range(0, len(texts), CHUNK_TEXTS)]
    moved = torch.cat(
        [originals.take(owners[part]).distance(encode(study.model, texts[part]).double()) for part in parts]
    )
    return np.split(moved.view(-1, repeats).mean(1).numpy(), np.cumsum(list(map(len, spaced)))[:-1])


def _place(at: int, length: int) -> int:
    return LAST if 0 < at == length - 1 else at
