"""A max-pooling encoder whose components peak at known positions."""

from collections.abc import Sequence

import torch

from vaeprobe.corpus.documents import hash64
from vaeprobe.planted.grammar import START_ID, grammar
from vaeprobe.protocols import ModelInfo, Posterior, States
from vaeprobe.protocols.padding import pad

# No two counts are equal, so a probe that confuses two groups gets a wrong number.
_COUNTS = {"start": 3, "word_1": 4, "word_2": 2, "end": 5, "moving": 7}


class PeakedEncoder:
    """A deterministic encoder with no decoder. `peaks[i]` names where component i has its maximum."""

    peaks = tuple(place for place, count in _COUNTS.items() for _ in range(count))
    info = ModelInfo(family="planted", prior=None, regularised=False, max_pooled=True, path="planted:peaks")

    def __init__(self) -> None:
        self._grammar = grammar()
        components = range(len(self.peaks))
        # [vocabulary, components], from 0 to 1
        self._features = torch.tensor(
            [[hash64(f"{i} {word}") / 2**64 for i in components] for word in self._grammar.vocabulary]
        )

    def states(self, texts: Sequence[str]) -> States:
        ids, lengths = pad([[START_ID, *self._grammar.tokenize(text).ids] for text in texts])
        steps = torch.arange(ids.shape[1]).expand_as(ids)
        end = lengths[:, None] - 1
        is_word = (steps > 0) & (steps < end)
        raised = {
            "start": steps == 0,
            "word_1": is_word & (steps == 1),
            "word_2": is_word & (steps == 2),
            "end": steps == end,
            "moving": is_word,  # the words compete on their features alone
        }
        values = self._features[ids] + 2 * torch.stack([raised[place] for place in self.peaks], 2)
        return States(values, torch.where(steps <= end, steps, -1), lengths - 2)

    def encode(self, texts: Sequence[str]) -> Posterior:
        states = self.states(texts)
        return Posterior(states.values.masked_fill(states.positions[..., None] < 0, -torch.inf).amax(1))
