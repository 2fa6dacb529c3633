"""The adapter behind every planted VAE, and behind the grammar's language model.

p(text | z) is the grammar's p(text) times each part's odds, which sums to 1 because the parts are
independent. It is read word by word with a belief over the grammar's frames.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vaeprobe.planted.grammar import END_ID, START_ID, STEPS, grammar
from vaeprobe.planted.parts import Part
from vaeprobe.protocols import ModelInfo, Posterior, Targets, Tokens

_SLIP = 1e-5  # how often a token is drawn from the whole vocabulary, so that any text has a finite loss
_LEAST_BELIEF = 1e-25  # keeps clear of denormal floats, which are slow
_ROWS = 128  # scored at once, so that the beliefs stay in the processor's cache

_State = tuple[Tensor, Tensor, Tensor]  # z, the belief [batch, frames], the number of tokens fed [batch]


@dataclass(frozen=True)
class Truth:
    """What a probe should find on the generated corpus. Amounts are expected nats a document."""

    verdicts: tuple[str, ...]  # any of these is right
    rates: Mapping[str, float]  # by part, in the order of the latent's dimensions
    gains: Mapping[str, float]  # by part: how far z lowers the loss below the grammar's

    @property
    def rate(self) -> float:
        return sum(self.rates.values())

    @property
    def gain(self) -> float:
        return sum(self.gains.values())


class PlantedModel:
    """A latent of one dimension for each part, then one that is never used."""

    def __init__(
        self, name: str, parts: Sequence[Part], verdicts: tuple[str, ...], *, has_latent: bool = True
    ) -> None:
        self.info = ModelInfo(family="planted", has_latent=has_latent, path=f"planted:{name}")
        self.truth = Truth(verdicts, {p.name: p.rate for p in parts}, {p.name: p.gain for p in parts})
        self._grammar = grammar()
        self.token_space = self._grammar.token_space
        self._parts = tuple(parts)
        self._dimension_at = {part.step: dimension for dimension, part in enumerate(parts)}
        self._dimensions = len(parts) + 1 if has_latent else 0

    def tokenize(self, text: str) -> Tokens:
        return self._grammar.tokenize(text)

    def detokenize(self, ids: Sequence[int]) -> str:
        return " ".join(self._grammar.vocabulary[i] for i in ids if i not in (START_ID, END_ID))

    def encode(self, texts: Sequence[str]) -> Posterior:
        ids, fit = self._grammar.read(texts)
        mean, logvar = torch.zeros(2, len(texts), self._dimensions)
        for dimension, part in enumerate(self._parts):
            bins = part.read(ids, fit)
            mean[:, dimension] = part.channel.mean[bins]
            logvar[:, dimension] = part.channel.variance[bins].log()
        return Posterior(mean, logvar)

    def score(self, z: Tensor, targets: Targets) -> Tensor:
        losses = torch.zeros(targets.ids.shape)
        for first in range(0, len(z), _ROWS):
            rows = slice(first, first + _ROWS)
            belief = self._first_belief(z[rows])
            for step in range(int(targets.lengths[rows].max())):
                probability, belief = self._observe(z[rows], belief, step, targets.ids[rows, step])
                losses[rows, step] = -probability.log()
        return losses

    def start(self, z: Tensor, sources: Sequence[str]) -> _State:
        return z, self._first_belief(z), torch.zeros(len(z), dtype=torch.long)

    def step(self, state: _State, tokens: Tensor) -> tuple[Tensor, _State]:
        z, belief, fed = state
        step = int(fed[0])
        if step > 0:
            _, belief = self._observe(z, belief, step - 1, tokens)
        emission = self._emission(step)
        if step in self._dimension_at:
            word_odds, frame_odds = self._odds(z, step)
            probabilities = word_odds * ((belief / frame_odds) @ emission.T)
        else:
            probabilities = belief @ emission.T
        return self._with_slips(probabilities).log(), (z, belief, fed + 1)

    def _first_belief(self, z: Tensor) -> Tensor:
        """p(frame | z), [batch, frames]."""
        belief = torch.ones(len(z), len(self._grammar.frames))
        for dimension, part in enumerate(self._parts):
            belief *= part.channel.odds(z[:, dimension, None]).float() @ part.given_frame
        return belief / belief.sum(1, keepdim=True)

    def _observe(self, z: Tensor, belief: Tensor, step: int, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The probability of each row's token, and the belief once it has been seen."""
        likelihood = self._emission(step).index_select(0, tokens)  # [batch, frames]
        if step in self._dimension_at:
            word_odds, frame_odds = self._odds(z, step)
            likelihood.mul_(word_odds.gather(1, tokens[:, None])).div_(frame_odds)
        joint = self._with_slips(likelihood).mul_(belief)
        probability = joint.sum(1)
        return probability, joint.div_(probability[:, None]).clamp_(min=_LEAST_BELIEF)

    def _odds(self, z: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """How z favours each word at a stored step, [batch, vocabulary], and so each frame."""
        dimension = self._dimension_at[step]
        part = self._parts[dimension]
        odds = part.channel.odds(z[:, dimension, None]).float()
        return odds[:, part.bin_of], odds @ part.given_frame

    def _emission(self, step: int) -> Tensor:
        return self._grammar.emission[min(step, STEPS - 1)]

    def _with_slips(self, probabilities: Tensor) -> Tensor:
        return probabilities.mul_(1 - _SLIP).add_(_SLIP / self.token_space.size)
