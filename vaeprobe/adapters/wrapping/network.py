"""One way of running the user's module on rows of ids."""

import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vaeprobe.adapters.wrapping.borrowing import borrowed, seeded
from vaeprobe.adapters.wrapping.calls import Call, member
from vaeprobe.adapters.wrapping.keywords import ASK_FORWARD, ASK_HALVES, Batch, Keywords, MisfitError
from vaeprobe.adapters.wrapping.tap import Heard, Tap
from vaeprobe.adapters.wrapping.vocabulary import Vocabulary
from vaeprobe.engine.devices import true_float32
from vaeprobe.protocols import Posterior
from vaeprobe.protocols.padding import pad
from vaeprobe.utils.errors import ProbeError, is_out_of_memory

Rows = Sequence[Sequence[int]]

MAX_LOGITS = 2**25  # floats in one pass
MAX_TOKENS = 2**13
_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parent), "<frozen")


@dataclass(frozen=True)
class Network:
    module: nn.Module
    vocabulary: Vocabulary
    keywords: Keywords
    call: Call | None  # None where a keyword gives a function
    latent: str | None = None  # the method or submodule that returns a deterministic z
    training: frozenset[type] = frozenset()  # the classes that must believe that they are training
    without_dropout: bool = False
    one_by_one: bool = False
    pad_to: int | None = None
    min_width: int = 1  # a convolution needs some steps

    @property
    def weight(self) -> Tensor:
        return next(weight for weight in self.module.parameters() if weight.is_floating_point())

    def run(self, sources: Rows, written: Rows, tap: Tap, seed: int = 0) -> Any:
        """What the model returns, or None if the tap ended the pass."""
        batch = Batch(*self._padded(sources), *self._padded(written))
        tap.follows_noise = self.latent is None and self.keywords.encode is None
        try:
            with (
                borrowed(self.module, self.training, len(sources), self.without_dropout),
                seeded(seed, self.weight.device),
                true_float32(),
                suppress(Heard),
                tap.listening(),
            ):
                return self._forward(batch, tap)
        except Exception as error:  # the user's code may raise anything
            if isinstance(error, ProbeError) or is_out_of_memory(error):
                raise
            if tap.losses:  # what comes after the loss may need a trainer
                return None
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
            place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
            reason = " ".join(str(error).split())[:200].rstrip(".")
            raise MisfitError(
                f"{type(self.module).__name__}.{self.call or 'forward'} failed{place} on "
                f"{batch.ids.shape[1]} tokens with {type(error).__name__}: {reason}.",
                ASK_FORWARD,
                MisfitError.CALL if tap.mean is None else MisfitError.ENCODER,
            ) from error
        return None

    def groups(self, lengths: Sequence[tuple[int, ...]], padded: bool) -> Iterator[list[int]]:
        """The rows that may share a pass, longest first. A lone row comes twice, or `squeeze()` would
        take its batch axis."""

        def kind(row: int) -> Hashable:
            return None if padded else lengths[row]

        budget = min(MAX_TOKENS, MAX_LOGITS // self.vocabulary.size)
        for _, alike in groupby(sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True), kind):
            rows = list(alike)
            width = self.pad_to or max(max(lengths[row]) for row in rows)
            count = 1 if self.one_by_one else max(2, budget // width)
            for first in range(0, len(rows), count):
                group = rows[first : first + count]
                yield group * 2 if len(group) == 1 and not self.one_by_one else group

    def _padded(self, rows: Rows) -> tuple[Tensor, Tensor, Tensor]:
        ids, lengths = pad(rows, self.vocabulary.padding)
        missing = max(0, (self.pad_to or self.min_width) - ids.shape[1])
        ids = nn.functional.pad(ids, (0, missing), value=self.vocabulary.padding)
        mask = (torch.arange(ids.shape[1]) < lengths[:, None]).long()
        return ids.to(self.weight.device), lengths, mask.to(self.weight.device)

    def _forward(self, batch: Batch, tap: Tap) -> Any:
        module, keywords = self.module, self.keywords
        if keywords.encode is not None:
            encoded = keywords.encode(module, batch) if tap.z is None else tap.z.to(self.weight.dtype)
            z = tap.latent(*_posterior(encoded))
            return keywords.decode(module, z, batch) if keywords.decode else None
        if self.latent is not None:
            _intercept(module, self.latent, lambda code: tap.latent(code, None) if tap.mean is None else code)
        if self.call is None:
            assert callable(keywords.forward)
            return keywords.forward(module, batch)
        return self.call(module, batch, self.vocabulary, bool(self.training))


def in_order(groups: Sequence[list[int]], parts: Sequence[Tensor]) -> Tensor:
    """Each group's results, back in the order of the rows."""
    places = {row: place for place, row in enumerate(row for group in groups for row in group)}
    return torch.cat(list(parts))[[places[row] for row in range(len(places))]]


def _posterior(encoded: Any) -> tuple[Tensor, Tensor | None]:
    """The mean and the deviation in what `encode=` returned."""
    match encoded:
        case torch.distributions.Normal():
            return encoded.loc, encoded.scale
        case Tensor() as mean:
            return mean, None
        case (Tensor() as mean, Tensor() as logvar) | Posterior(mean, Tensor() as logvar):
            return mean, (logvar / 2).exp().expand_as(mean)
    raise MisfitError(
        f"`encode` returned a {type(encoded).__name__}, not a mean and a log-variance.", ASK_HALVES
    )


def _intercept(module: nn.Module, path: str, change: Callable[[Tensor], Tensor]) -> None:
    """For as long as the module is borrowed."""
    owner_path, _, name = (
        f"{path}.forward" if isinstance(member(module, path), nn.Module) else path
    ).rpartition(".")
    owner = module.get_submodule(owner_path)
    original = getattr(owner, name)

    def changed(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        return change(result) if isinstance(result, Tensor) else result

    vars(owner)[name] = changed
