"""A model and a few texts, with the calls that the checks make."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from vaeprobe.engine.encoding import encode
from vaeprobe.engine.scoring import score
from vaeprobe.protocols import Capability, StepDecoder, Targets, Tokens, info_of, why_not
from vaeprobe.protocols.distributions import Distribution, as_distribution
from vaeprobe.protocols.labels import like
from vaeprobe.protocols.padding import pad
from vaeprobe.protocols.slots import resized
from vaeprobe.utils.errors import CannotRunError

SCORED_TEXTS = 4
ENCODED_TEXTS = 32
MAX_WORDS = 40
STOCK_TEXTS = (
    "it was a good day and we all went there to see the new place .",
    "the people were not very nice to us at all .",
    "i think that this is the best one .",
    "we will come back .",
)


class CheckWarning(Exception):
    """A check's warning: the numbers are right, but should be read with care."""


class CheckInputs:
    def __init__(self, model: Any, texts: Sequence[str] = ()) -> None:
        self.model = model
        self.info = info_of(model)
        self.given = [text for text in dict.fromkeys(texts) if text.strip()]

    def require(self, *capabilities: Capability, latent: bool = False) -> None:
        if latent and not self.info.has_latent:
            raise CannotRunError("there is no latent")
        for capability in capabilities:
            if reason := why_not(self.model, capability):
                raise CannotRunError(reason)

    def can(self, capability: Capability) -> bool:
        return why_not(self.model, capability) is None

    @cached_property
    def pool(self) -> list[str]:
        """The given texts, cut short. Without two of them, stock ones."""
        if self.info.recorded:
            return self.given
        cut = [
            text if len(text.split()) <= MAX_WORDS else like(" ".join(text.split()[:MAX_WORDS]), text)
            for text in self.given
        ]
        texts = list(dict.fromkeys(cut))[:ENCODED_TEXTS]
        return texts if len(texts) > 1 else [*texts, *self._stock_texts()]

    @cached_property
    def texts(self) -> list[str]:
        """A few of them, from the longest to the shortest."""
        ordered = sorted(self.pool, key=self._length, reverse=True)
        picks = torch.linspace(0, len(ordered) - 1, SCORED_TEXTS).round().long().unique()
        return [ordered[index] for index in picks]

    @cached_property
    def tokens(self) -> list[Tokens]:
        return [self.model.tokenize(text) for text in self.texts]

    @cached_property
    def posterior(self) -> Distribution:
        return encode(self.model, self.pool)

    @cached_property
    def means(self) -> Tensor:
        return self.posterior.take([self.pool.index(text) for text in self.texts]).mean

    @cached_property
    def z(self) -> Tensor:
        """The means, each with as many slots as the longest, so that any of them can share a call."""
        return resized(self.means, self.means.shape[1]) if self.posterior.slot_counts else self.means

    @cached_property
    def losses(self) -> Tensor:
        return self.losses_at(self.z)

    def losses_at(self, z: Tensor) -> Tensor:
        """[texts, steps], through the engine's guards on shape and finiteness."""
        return score(self.model, self.tokens, self.texts, z[:, None])[:, 0].float()

    def encode(self, texts: Sequence[str]) -> Tensor:
        """One call, in this very order: [texts, all of the posterior's parameters], filled up with 0."""
        posterior = as_distribution(self.model.encode(list(texts)))
        own = (posterior.take([row]).tensors.values() for row in range(len(texts)))
        return pad_sequence(
            [torch.cat([part.float().cpu().flatten() for part in parts]) for parts in own], True
        )

    def score(self, rows: Sequence[Sequence[int]], z: Tensor, sources: Sequence[str]) -> Tensor:
        """One call on rows of ids, longest first: [rows, steps], 0 past each end."""
        ids, lengths = pad(rows)
        device = self.info.device
        losses: Tensor = self.model.score(z.to(device), Targets(ids.to(device), lengths, list(sources)))
        return losses.float().cpu().where(torch.arange(ids.shape[1]) < lengths[:, None], 0)

    def score_texts(self, picks: Sequence[int]) -> Tensor:
        return self.score(
            [self.tokens[i].ids for i in picks], self.z[list(picks)], [self.texts[i] for i in picks]
        )

    def gap(self, first: Tensor, second: Tensor) -> float | None:
        """The largest difference, or None if rounding explains it."""
        if first.dim() == 1:  # the parameters of a text's slots, beside a longer text's
            first, second = pad_sequence([first, second], batch_first=True)
        close = torch.allclose(first, second, rtol=self.tolerance, atol=self.tolerance)
        return None if close else float((first - second).abs().max())

    @cached_property
    def tolerance(self) -> float:
        if any(weight.element_size() < 4 for _, module in self.modules for weight in module.parameters()):
            return 0.1
        return 1e-3 if self.info.device == "cpu" else 1e-2  # a GPU may multiply in TF32

    @cached_property
    def modules(self) -> list[tuple[str, nn.Module]]:
        """The networks that the adapter is or holds, each with the prefix of its tensors' names."""
        return list(_modules_of(self.model, "", depth=2))

    def _length(self, text: str) -> int:
        return len(self.model.tokenize(text).ids) if self.can("score") else len(text.split())

    def _stock_texts(self) -> list[str]:
        """Plain English, or the model's own tokens if it does not know those words."""
        model = self.model
        if isinstance(model, StepDecoder) and (space := model.token_space).unknown_id is not None:
            ids = [index for text in STOCK_TEXTS for index in model.tokenize(text).ids]
            own = [
                index
                for index in range(1, space.size)
                if index not in (space.start_id, space.end_id, space.unknown_id)
            ]
            if 2 * ids.count(space.unknown_id) > len(ids) and own:
                runs = (range(10, 22), range(22, 31), range(31, 37), range(37, 41))
                return [model.detokenize([own[at % len(own)] for at in run]) for run in runs]
        return list(STOCK_TEXTS)


def _modules_of(owner: object, prefix: str, depth: int) -> Iterator[tuple[str, nn.Module]]:
    if isinstance(owner, nn.Module):
        yield prefix, owner
    elif depth:
        for name, value in list(getattr(owner, "__dict__", {}).items()):
            yield from _modules_of(value, f"{prefix}{name}.", depth - 1)
