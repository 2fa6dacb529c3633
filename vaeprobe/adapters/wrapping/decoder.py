"""The decoder inside a forward pass: its logits for any z and any text, and the proofs about batches."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from vaeprobe.adapters.wrapping import trials
from vaeprobe.adapters.wrapping.alignment import Alignment
from vaeprobe.adapters.wrapping.keywords import ASK_HALVES, MisfitError, UnscorableError, line
from vaeprobe.adapters.wrapping.logits import Logits
from vaeprobe.adapters.wrapping.network import Rows, in_order
from vaeprobe.adapters.wrapping.tap import PROJECTION, Tap
from vaeprobe.adapters.wrapping.vocabulary import Frame
from vaeprobe.protocols.padding import pad

# Given some rows, their features [rows, targets, width], and what turns features into log-probabilities.
Reducer = Callable[[list[int], Tensor, Callable[[Tensor], Tensor]], Tensor]


@dataclass(frozen=True)
class Decoder:
    logits: Logits
    alignment: Alignment
    source_frame: Frame
    frame: Frame  # of the decoder's text
    end_id: int | None  # if it is a target
    padded: bool = False
    told_length: bool = False
    skips_encoder: bool = False
    # Where the logits are one linear layer's output, the pass ends before it, and it is applied only to the
    # steps that are wanted. This is the layout of its input.
    projection: Logits | None = None

    def losses(self, z: Tensor, targets: Rows, sources: Rows | None) -> Tensor:
        """[rows, steps]. `targets` hold the end token, and `sources` are words."""
        ids, lengths = pad(targets)
        ids, real = ids.to(z.device), (torch.arange(ids.shape[1]) < lengths[:, None]).to(z.device)

        def reduce(rows: list[int], features: Tensor, finish: Callable[[Tensor], Tensor]) -> Tensor:
            wanted = real[rows]
            log_probs = finish(features[wanted[:, : features.shape[1]]])
            return log_probs.new_zeros(wanted.shape).masked_scatter(
                wanted, -log_probs.gather(1, ids[rows][wanted][:, None])
            )

        return self._map(z, targets, sources, reduce)

    def at_step(self, step: int, z: Tensor, targets: Rows, sources: Rows | None) -> Tensor:
        """Log-probabilities [rows, vocabulary] of one target."""
        return self._map(z, targets, sources, lambda rows, features, finish: finish(features[:, step]))

    def closed(self, words: Rows) -> list[list[int]]:
        """As targets."""
        return [[*row] if self.end_id is None else [*row, self.end_id] for row in words]

    def _map(self, z: Tensor, targets: Rows, sources: Rows | None, reduce: Reducer) -> Tensor:
        network, shift = self.logits.encoder.network, self.alignment.shift
        vocabulary = network.vocabulary
        cut = self.alignment.has_spare_step and not self.frame.end and self.end_id is not None
        written = [
            vocabulary.framed(row[:-1] if cut else row, Frame(self.frame.start, False)) for row in targets
        ]
        read = written  # so the true source reaches no decoder that should do without it
        if self.alignment.separate:
            words = sources or [row if self.end_id is None else row[:-1] for row in targets]
            read = [vocabulary.framed(row, self.source_frame) for row in words]
        first = int(self.frame.start and vocabulary.start is not None) - shift
        groups = list(
            network.groups([(len(a), len(b)) for a, b in zip(read, written, strict=True)], self.padded)
        )
        parts = []
        for rows in groups:
            features, finish = self._pass(z[rows], [read[at] for at in rows], [written[at] for at in rows])
            longest = max(len(targets[at]) for at in rows)
            if features.shape[1] < first + longest:
                cause = f"The model gives {features.shape[1]} steps of logits for {longest} targets."
                raise UnscorableError(cause, ASK_HALVES, MisfitError.DECODER)
            parts.append(reduce(rows, features[:, first : first + longest], finish))
        return in_order(groups, parts)

    def _pass(self, z: Tensor, sources: Rows, written: Rows) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        if self.projection is None:
            tap = Tap(until=self.logits.site, skips_encoder=self.skips_encoder)
            return self.logits.read(z, sources, written, tap), lambda log_probs: log_probs
        encoder = self.logits.encoder
        tap = Tap(encoder.layout.place(z), PROJECTION, (self.logits.size,), skips_encoder=self.skips_encoder)
        encoder.network.run(sources, written, tap)
        if not tap.projection:
            raise MisfitError("The model has no output layer.", ASK_HALVES, MisfitError.DECODER)
        features, *weights = tap.projection
        return (
            self.projection.arrange(features, len(z)),
            lambda chosen: functional.linear(chosen, *weights).float().log_softmax(-1),
        )


def proved(decoder: Decoder) -> Decoder:
    """With every shortcut that changes nothing, and with what it is told about the length."""
    encoder, network = decoder.logits.encoder, decoder.logits.encoder.network
    words, checked = trials.words(network, trials.CROWD), list(trials.CHECKED)
    targets, sources = decoder.closed(words), words[::-1] if decoder.alignment.sees_source else None
    z = encoder.posterior([network.vocabulary.framed(row, decoder.source_frame) for row in words])[:, 0]
    alone = [decoder.losses(z[[at]], [targets[at]], sources and [sources[at]])[0] for at in checked]

    def holds(variant: Decoder, strictness: float = 10) -> bool:
        with suppress(MisfitError):
            together = variant.losses(z, targets, sources)
            pairs = zip(together[checked], alone, strict=True)
            return all(trials.agree(network, found[: len(own)], own, strictness) for found, own in pairs)
        return False

    if holds(padded := replace(decoder, padded=True)):
        decoder = padded
    elif not holds(decoder, strictness=1):
        raise UnscorableError(
            "A text's logits depend on the other texts in its batch.",
            f"To read each text alone, which is not how it was trained, add {line('one_by_one', True)}.",
            MisfitError.DECODER,
        )
    orders = (decoder.logits.order, ("batch", "samples", "steps"), ("steps", "batch", "samples"))
    shortcuts = (
        replace(decoder, projection=replace(decoder.logits, order=order)) for order in dict.fromkeys(orders)
    )
    decoder = next(filter(holds, shortcuts), decoder)
    if not decoder.alignment.sees_source and holds(skipping := replace(decoder, skips_encoder=True)):
        decoder = skipping

    shorter = decoder.losses(z[:1], decoder.closed([words[0][:3]]), sources and sources[:1])[0, :3]
    return replace(decoder, told_length=not trials.agree(network, shorter, alone[0][:3]))
