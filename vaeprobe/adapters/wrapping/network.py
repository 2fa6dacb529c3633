"""One way of running the user's module on rows of ids."""

import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from vaeprobe.adapters.wrapping.calls import Call, member
from vaeprobe.adapters.wrapping.keywords import ASK_FORWARD, ASK_FUNCTIONS, Batch, Keywords, MisfitError
from vaeprobe.adapters.wrapping.recorder import ForwardRecorder, StopForward
from vaeprobe.adapters.wrapping.temporary_state import seeded, temporary_eval_mode
from vaeprobe.adapters.wrapping.vocabulary import WHOLE, Vocabulary
from vaeprobe.engine.devices import true_float32
from vaeprobe.protocols import Posterior
from vaeprobe.protocols.capacity import scaled
from vaeprobe.protocols.padding import pad
from vaeprobe.utils.errors import ProbeError, is_out_of_memory

Rows = Sequence[Sequence[int]]

MAX_LOGITS = 2**25  # floats in one pass
MAX_TOKENS = 2**13
_ASK_TOKENIZERS = "Check that --tokenizer is the encoder's, and add --decoder-tokenizer if there are two. "
_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parent), "<frozen")


@dataclass(frozen=True)
class Network:
    module: nn.Module
    vocabulary: Vocabulary  # the encoder's
    decoder_vocabulary: Vocabulary  # the same object, unless the decoder has a tokenizer of its own
    keywords: Keywords
    call: Call | None  # None where a keyword gives a function
    latent: str | None = None  # the method or submodule that returns a deterministic z
    quantised: bool = False
    sites: int = 1  # the places at which parts of z are made
    training: frozenset[type] = frozenset()  # the classes that must believe that they are training
    without_dropout: bool = False
    one_by_one: bool = False
    pad_to: int | None = None
    min_width: int = 1  # a convolution needs some steps

    @property
    def weight(self) -> Tensor:
        return next(weight for weight in self.module.parameters() if weight.is_floating_point())

    @property
    def has_two_tokenizers(self) -> bool:
        return self.decoder_vocabulary is not self.vocabulary

    def agree(self, first: Tensor, second: Tensor, strictness: float = 1) -> bool:
        """Whether rounding explains the difference between passes of different shapes."""
        weight = self.weight
        tolerance = 0.1 if weight.element_size() < 4 else 1e-3 if weight.device.type == "cpu" else 1e-2
        tolerance /= strictness
        return first.shape == second.shape and torch.allclose(first, second, rtol=tolerance, atol=tolerance)

    def translated(self, rows: Rows, into: Vocabulary) -> Rows:
        """Made-up rows of the other tokenizer, whose words both know, with this one's special tokens."""
        if not self.has_two_tokenizers:
            return rows
        other = self.decoder_vocabulary if into is self.vocabulary else self.vocabulary
        return [into.framed([at for at in row if at not in (other.start, other.end)], WHOLE) for row in rows]

    def run(
        self,
        sources: Rows,
        written: Rows | None,
        recorder: ForwardRecorder,
        seed: int = 0,
        labels: Tensor | None = None,
    ) -> Any:
        """What the model returns, or None if the recorder ended the pass."""
        if written is None:  # any text will do
            filler = self.decoder_vocabulary.framed(self.decoder_vocabulary.ordinary[:2], WHOLE)
            written = [filler] * len(sources) if self.has_two_tokenizers else sources
        labels = torch.zeros(len(sources), dtype=torch.long) if labels is None else labels
        batch = Batch(
            *self._padded(sources, self.vocabulary),
            *self._padded(written, self.decoder_vocabulary),
            labels.to(self.weight.device),
        )
        given = self.latent is not None or self.keywords.encode is not None
        recorder.follows, recorder.count = (
            None if given else "codes" if self.quantised else "noise",
            self.sites,
        )
        try:
            with (
                temporary_eval_mode(self.module, self.training, len(sources), self.without_dropout),
                seeded(seed, self.weight.device),
                true_float32(),
                suppress(StopForward),
                recorder.recording(),
            ):
                output = self._forward(batch, recorder)
                recorder.finished = True
                return output
        except Exception as error:  # the user's code may raise anything
            if isinstance(error, ProbeError) or is_out_of_memory(error):
                raise
            if recorder.losses:  # what comes after the loss may need a trainer
                return None
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
            place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
            reason = " ".join(str(error).split())[:200].rstrip(".")
            raise MisfitError(
                f"{type(self.module).__name__}.{self.call or 'forward'} failed{place} on "
                f"{batch.ids.shape[1]} tokens with {type(error).__name__}: {reason}.",
                _ASK_TOKENIZERS * isinstance(error, IndexError) + ASK_FORWARD,
                MisfitError.ENCODER if recorder.sites else MisfitError.CALL,
            ) from error
        return None

    def groups(
        self, lengths: Sequence[tuple[int, ...]], padded: bool, decodes: bool = False
    ) -> Iterator[list[int]]:
        """The rows that may share a pass, longest first. A lone row comes twice, or `squeeze()` would
        take its batch axis."""

        def kind(row: int) -> Hashable:
            return None if padded else lengths[row]

        budget = min(MAX_TOKENS, MAX_LOGITS // self.decoder_vocabulary.size) if decodes else MAX_TOKENS
        budget = scaled(budget, self.weight.device)
        for _, alike in groupby(sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True), kind):
            rows = list(alike)
            width = self.pad_to or max(max(lengths[row]) for row in rows)
            count = 1 if self.one_by_one else max(2, budget // width)
            for first in range(0, len(rows), count):
                group = rows[first : first + count]
                yield group * 2 if len(group) == 1 and not self.one_by_one else group

    def _padded(self, rows: Rows, vocabulary: Vocabulary) -> tuple[Tensor, Tensor, Tensor]:
        ids, lengths = pad(rows, vocabulary.padding)
        missing = max(0, (self.pad_to or self.min_width) - ids.shape[1])
        ids = nn.functional.pad(ids, (0, missing), value=vocabulary.padding)
        mask = (torch.arange(ids.shape[1]) < lengths[:, None]).long()
        return ids.to(self.weight.device), lengths, mask.to(self.weight.device)

    def _forward(self, batch: Batch, recorder: ForwardRecorder) -> Any:
        module, keywords = self.module, self.keywords
        for path, detour in recorder.detours.items():
            _intercept(module, path, partial(_after_z, recorder, detour))
        if keywords.encode is not None:
            encoded = (
                keywords.encode(module, batch) if recorder.z is None else recorder.z[0].to(self.weight.dtype)
            )
            z = recorder.latent(*_posterior(encoded))
            return keywords.decode(module, z, batch) if keywords.decode else None
        if self.latent is not None:
            _intercept(module, self.latent, partial(_as_latent, recorder))
        if self.call is None:
            assert callable(keywords.forward)
            return keywords.forward(module, batch)
        return self.call(module, batch, self.vocabulary, bool(self.training))


def moved(first: Tensor, second: Tensor) -> Tensor:
    """Where two passes on inputs of one shape differ. They round alike, so very little counts."""
    return ~torch.isclose(first, second, rtol=1e-6, atol=1e-5)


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
        f"`encode` returned a {type(encoded).__name__}, not a mean and a log-variance.", ASK_FUNCTIONS
    )


def _intercept(module: nn.Module, path: str, detour: Callable[..., Any]) -> None:
    """For as long as `temporary_eval_mode` lasts. `detour` is given the original, and then its arguments."""
    owner_path, _, name = (
        f"{path}.forward" if isinstance(member(module, path), nn.Module) else path
    ).rpartition(".")
    owner = module.get_submodule(owner_path)
    vars(owner)[name] = partial(detour, getattr(owner, name))


def _after_z(
    recorder: ForwardRecorder, detour: Callable[..., Any], original: Any, /, *args: Any, **kwargs: Any
) -> Any:
    return detour(original, *args, **kwargs) if recorder.has_z else original(*args, **kwargs)


def _as_latent(recorder: ForwardRecorder, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Of several results, z is the first that is shaped like the input, or else the first with vectors."""
    result = original(*args, **kwargs)
    parts, layout = tree_flatten(result)
    found = [at for at, x in enumerate(parts) if isinstance(x, Tensor) and x.is_floating_point() and x.dim()]
    if recorder.has_z or not found:
        return result
    shape = getattr(args[0], "shape", None) if args else None
    at = max(found, key=lambda at: (parts[at].shape == shape, parts[at].dim() > 1))
    parts[at] = recorder.latent(parts[at], None)
    return tree_unflatten(parts, layout)
