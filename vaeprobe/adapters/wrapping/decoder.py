"""The decoder inside a forward pass: its logits for any z and any text, and the proofs about batches."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from vaeprobe.adapters.wrapping import dummy_inputs
from vaeprobe.adapters.wrapping.alignment import Alignment
from vaeprobe.adapters.wrapping.keywords import ASK_FUNCTIONS, MisfitError, UnscorableError, line
from vaeprobe.adapters.wrapping.logits import Logits, candidates
from vaeprobe.adapters.wrapping.memory import Memory, parts_with_memory
from vaeprobe.adapters.wrapping.network import Rows, in_order
from vaeprobe.adapters.wrapping.recorder import PROJECTION, ForwardRecorder
from vaeprobe.adapters.wrapping.vocabulary import Frame
from vaeprobe.protocols.padding import pad
from vaeprobe.reference_models import products

Finish = Callable[[Tensor], Tensor]  # turns features into logits
Reducer = Callable[
    [Sequence[int], Tensor, Finish], Tensor
]  # given some rows and their [rows, targets, width]


class Given(NamedTuple):
    """What a decoder has of each row besides its text."""

    z: Tensor
    labels: Tensor
    sources: Tensor  # [rows, longest]: the encoder's words, padded with -1; empty unless they matter

    def take(self, rows: Sequence[int]) -> "Given":
        return Given(*(part[list(rows)] for part in self))

    @property
    def words(self) -> list[list[int]]:
        return [[token for token in row if token >= 0] for row in self.sources.tolist()]


def given_alone(z: Tensor, sources: Rows) -> Given:
    """For the proofs, where every row is of the first class."""
    return Given(z, torch.zeros(len(z), dtype=torch.long), pad(sources, -1)[0])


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
    short_source: bool = False  # one word will do for the encoder
    # Where the logits are one linear layer's output, the pass ends before it, and it is applied only to the
    # steps that are wanted. This is the layout of its input.
    projection: Logits | None = None
    # The submodule whose cache is used, and whether it is also fed the last target.
    memory: tuple[str, bool] | None = None

    @property
    def needs_source(self) -> bool:
        """A source of another tokenizer may tell its length, which the targets do not."""
        two_tokenizers = self.logits.encoder.network.has_two_tokenizers
        return self.alignment.sees_source or (two_tokenizers and not self.short_source)

    def losses(self, given: Given, targets: Rows) -> Tensor:
        """[rows, steps]. `targets` hold the end token."""
        ids, lengths = pad(targets)
        ids, real = ids.to(given.z.device), (torch.arange(ids.shape[1]) < lengths[:, None]).to(given.z.device)

        def reduce(rows: Sequence[int], features: Tensor, finish: Finish) -> Tensor:
            wanted = real[list(rows)]
            logits = finish(features[wanted[:, : features.shape[1]]])
            losses = functional.cross_entropy(logits, ids[list(rows)][wanted], reduction="none")
            return logits.new_zeros(wanted.shape).masked_scatter(wanted, losses)

        return self._map(given, targets, reduce)

    def following(self, given: Given, prefixes: Rows, memory: Memory) -> Tensor:
        """Logits [rows, vocabulary] of the token after equally long prefixes."""
        network, step = self.logits.encoder.network, len(prefixes[0])
        # What follows the prefix is proved not to matter, unless the decoder is told the length.
        least = 1 if self.end_id is None or step == 0 else 0
        ahead = [max(least, len(row) - step if self.told_length else 0) for row in given.words]
        filler = network.decoder_vocabulary.ordinary[0]
        targets = self.closed([[*row, *[filler] * count] for row, count in zip(prefixes, ahead, strict=True)])
        detours = {}
        if self.memory:
            path, fed_last = self.memory
            unwanted = len(targets[0]) - step - 1 + fed_last
            detours[path] = memory.detour(network.module.get_submodule(path), unwanted)
        return self._map(given, targets, lambda rows, features, finish: finish(features[:, step]), detours)

    def closed(self, words: Rows) -> list[list[int]]:
        """As targets."""
        return [[*row] if self.end_id is None else [*row, self.end_id] for row in words]

    def _map(self, given: Given, targets: Rows, reduce: Reducer, detours: Mapping[str, Any] = {}) -> Tensor:
        network = self.logits.encoder.network
        vocabulary, filler = network.decoder_vocabulary, network.vocabulary.ordinary[0]
        cut = self.alignment.has_spare_step and not self.frame.end and self.end_id is not None
        frame = Frame(self.frame.start, self.frame.end and self.end_id is None)
        written = [vocabulary.framed(row[:-1] if cut else row, frame) for row in targets]
        read = written  # so the true source reaches no decoder that should do without it
        if self.alignment.separate:
            counts = (1 if self.short_source else len(row) - (self.end_id is not None) for row in targets)
            words = given.words if self.needs_source else [[filler] * count for count in counts]
            read = [network.vocabulary.framed(row, self.source_frame) for row in words]
        first = int(self.frame.start and vocabulary.start is not None) - self.alignment.shift
        lengths = [(len(a), len(b)) for a, b in zip(read, written, strict=True)]
        groups = [list(range(len(read)))] if detours else list(network.groups(lengths, self.padded, True))
        parts = []
        for rows in groups:
            texts = [read[at] for at in rows], [written[at] for at in rows]
            features, finish = self._pass(given.take(rows), *texts, detours)
            longest = max(len(targets[at]) for at in rows)
            if features.shape[1] < first + longest:
                cause = f"The model gives {features.shape[1]} steps of logits for {longest} targets."
                raise UnscorableError(cause, ASK_FUNCTIONS, MisfitError.DECODER)
            parts.append(reduce(rows, features[:, first : first + longest], finish))
        return in_order(groups, parts)

    def _pass(
        self, given: Given, sources: Rows, written: Rows, detours: Mapping[str, Any]
    ) -> tuple[Tensor, Finish]:
        encoder, until = self.logits.encoder, PROJECTION if self.projection else self.logits.site
        recorder = ForwardRecorder(
            encoder.place(given.z),
            until,
            (self.logits.size,),
            placeholder=self.skips_encoder,
            detours=detours,
        )
        output = encoder.network.run(sources, written, recorder, labels=given.labels)
        if self.projection is None:
            return self.logits.among(candidates(output, recorder), len(sources)), lambda log_probs: log_probs
        if not recorder.projection:
            raise MisfitError("The model has no output layer.", ASK_FUNCTIONS, MisfitError.DECODER)
        features, *weights = recorder.projection
        linear = functional.linear if torch.is_grad_enabled() else products.product
        return self.projection.arrange(features, len(sources)), lambda chosen: linear(
            chosen, *weights
        ).float()


def proved(decoder: Decoder) -> Decoder:
    """With every shortcut that changes nothing, and with what it is told about the length."""
    encoder, network = decoder.logits.encoder, decoder.logits.encoder.network
    words, checked = dummy_inputs.words(network, dummy_inputs.CROWD), list(dummy_inputs.CHECKED)
    z = encoder.posterior([network.vocabulary.framed(row, decoder.source_frame) for row in words])[:, 0]
    targets, given = (
        decoder.closed(words),
        given_alone(z, words[::-1] if decoder.alignment.sees_source else words),
    )
    alone = [decoder.losses(given.take([at]), [targets[at]])[0] for at in checked]

    def holds(variant: Decoder, rows: Sequence[int] = checked, strictness: float = 10) -> bool:
        with suppress(MisfitError):
            together = variant.losses(given.take(rows), [targets[at] for at in rows])
            pairs = zip(together[list(map(rows.index, checked))], alone, strict=True)
            return all(network.agree(found[: len(own)], own, strictness) for found, own in pairs)
        return False

    if holds(padded := replace(decoder, padded=True), range(len(words))):
        decoder = padded
    elif not holds(decoder, range(len(words)), strictness=1):
        raise UnscorableError(
            "A text's logits depend on the other texts in its batch.",
            f"To read each text alone, which is not how it was trained, add {line('one_by_one', True)}.",
            MisfitError.DECODER,
        )
    decoder = next(filter(holds, _projections(decoder, z[:1], words[:1])), decoder)
    if not decoder.alignment.sees_source:
        for shortcut in ("skips_encoder", *["short_source"] * decoder.alignment.separate):
            decoder = variant if holds(variant := replace(decoder, **{shortcut: True})) else decoder  # type: ignore[arg-type]

    shorter = decoder.losses(given.take([0]), decoder.closed([words[0][:3]]))[0, :3]
    decoder = replace(decoder, told_length=not network.agree(shorter, alone[0][:3]))
    if decoder.told_length or network.one_by_one or (decoder.needs_source and not decoder.padded):
        return decoder  # a cache needs all rows in one pass
    remembering = (
        replace(decoder, memory=each) for each in product(parts_with_memory(network.module), (False, True))
    )
    return next((each for each in remembering if _steps_alike(each, given.take(checked[:3]), words)), decoder)


def _projections(decoder: Decoder, z: Tensor, words: Rows) -> list[Decoder]:
    """The output layer may also be applied to a prefix, whose steps the model cuts off afterwards."""
    logits, network = decoder.logits, decoder.logits.encoder.network
    rows = dummy_inputs.written(network, [*words] * (1 if network.one_by_one else 2))
    z = z.expand(len(rows), *z.shape[1:])
    network.run(
        network.translated(rows, network.vocabulary),
        rows,
        recorder := ForwardRecorder(logits.encoder.place(z), PROJECTION, (logits.size,)),
    )
    if not recorder.projection:
        return []
    more = recorder.projection[0].shape[:-1].numel() // len(rows) - logits.read(z, rows, rows).shape[1]
    leads = (logits.lead, max(more, 0), max(more - 1, 0))
    orders = (logits.order, ("batch", "samples", "steps"), ("steps", "batch", "samples"))
    return [
        replace(decoder, projection=replace(logits, order=order, lead=lead))
        for order, lead in dict.fromkeys(product(orders, leads))
    ]


def _steps_alike(decoder: Decoder, given: Given, words: Rows) -> bool:
    """Whether the cache gives what whole texts do, as a search reorders its rows and drops them."""
    network, memory, rows = decoder.logits.encoder.network, Memory(), [0, 1, 2]
    try:
        for step, kept in enumerate(([2, 0, 1], [1, 1, 0], [2], [0])):
            prefixes = [words[at][:step] for at in rows]
            cached = decoder.following(given.take(rows), prefixes, memory)
            plain = replace(decoder, memory=None).following(given.take(rows), prefixes, memory)
            if not memory.done or not network.agree(cached.log_softmax(1), plain.log_softmax(1), 10):
                return False
            rows, memory = (
                [rows[at] for at in kept],
                memory.take_rows(torch.tensor(kept, device=given.z.device)),
            )
    except (MisfitError, AttributeError):
        return False
    return True
