"""The parts of a sentence that a planted latent can hold, one dimension each."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from vaeprobe.corpus.generated import Frame
from vaeprobe.planted.channel import SHARP, Channel
from vaeprobe.planted.grammar import grammar
from vaeprobe.utils.errors import InputError

_Bin = tuple[float, float]
_SILENT: _Bin = (0.0, 1.0)  # always bin 0: no choice was made, or the text does not show it


@dataclass(frozen=True, eq=False)
class Part:
    """Something about the frame (`step` is None), or about the word at one step."""

    name: str
    step: int | None
    bins: Tensor  # [bins, 2]
    bin_of: Tensor  # [frames] or [vocabulary]
    noise: float = SHARP

    @cached_property
    def channel(self) -> Channel:
        return Channel(self.bins, self.noise)

    @cached_property
    def given_frame(self) -> Tensor:
        """p(bin | frame), [bins, frames]."""
        members = torch.nn.functional.one_hot(self.bin_of, len(self.bins)).T.float()
        return members if self.step is None else members @ grammar().emission[self.step]

    @property
    def rate(self) -> float:
        return float(self.given_frame.double().mean(1) @ self.channel.rates())

    @property
    def gain(self) -> float:
        return float(self.given_frame.double().mean(1) @ self.channel.gains())

    def read(self, ids: Tensor, fit: Tensor) -> Tensor:
        """The bin of each text, from `Grammar.read`."""
        if self.step is not None:
            return self.bin_of[ids[:, self.step]]
        best = (fit == fit.amax(1, keepdim=True)).float()
        candidates = best @ self.given_frame.T > 0  # [batch, bins]
        return torch.where(candidates.sum(1) == 1, candidates.int().argmax(1), 0)

    def blurred_to(self, nats: float) -> "Part":
        """This part behind as much noise as leaves a gain of `nats`."""
        from scipy.optimize import brentq

        if not 0 < nats <= self.gain:
            most = math.floor(self.gain * 100) / 100
            raise InputError(f"{self.name} cannot hold {nats} nats.", f"Ask for between 0 and {most}.")

        def excess(noise: float) -> float:
            return (replace(self, noise=noise).gain if noise < 1 else 0) - nats

        return replace(self, noise=brentq(excess, SHARP, 1))


def frame_part(name: str, value_of: Callable[[Frame], int]) -> Part:
    """A property of the frame whose values are equally likely."""
    values = [value_of(frame) for frame in grammar().frames]
    order = sorted(set(values))
    return _part(name, None, [_even_bin(order.index(value), len(order)) for value in values])


def choice_part(name: str, step: int) -> Part:
    """Which word of the frame's list stands at a step. At one step, no word is in two lists."""
    lists = {frame.choices[step] for frame in grammar().frames if step < len(frame.choices)}
    bins = {word: _even_bin(rank, len(words)) for words in lists for rank, word in enumerate(words)}
    return _part(name, step, [bins.get(word, _SILENT) for word in grammar().vocabulary])


def word_part(name: str, step: int) -> Part:
    """The word at a step, and with it whatever that word shows of the frame."""
    shares = grammar().emission[step].double().mean(1)
    upper = shares.cumsum(0)
    edges = [0.0, *(upper / upper[-1]).tolist()]
    return _part(name, step, [(edges[i], edges[i + 1]) if p else _SILENT for i, p in enumerate(shares)])


def _even_bin(rank: int, count: int) -> _Bin:
    return rank / count, (rank + 1) / count


def _part(name: str, step: int | None, bin_of: list[_Bin]) -> Part:
    bins = list(dict.fromkeys([_SILENT, *bin_of]))
    numbers = torch.tensor([bins.index(one) for one in bin_of])
    return Part(name, step, torch.tensor(bins, dtype=torch.float64), numbers)
