"""The gradient protocol for the built-in adapters, whose `encode` and `score` bypass autograd."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from vaeprobe.adapters.families.common.recurrent import RecurrentAdapter
from vaeprobe.adapters.families.common.reference import ReferenceAdapter
from vaeprobe.adapters.transformer import TransformerAdapter
from vaeprobe.protocols import Posterior, Targets
from vaeprobe.protocols.gradients import Traced
from vaeprobe.protocols.padding import pad
from vaeprobe.reference_models.decoders import UnigramDecoder
from vaeprobe.reference_models.inference import shift_right


def tracer_of(model: Any) -> Any:
    """What answers the gradient protocol for `model`: the model itself, unless its outputs are built in."""
    for family, tracer in _TRACERS:
        # A subclass that encodes or scores in its own way would get the gradients of another function.
        unchanged = all(
            getattr(type(model), name, None) is getattr(family, name) for name in ("encode", "score")
        )
        if unchanged and not hasattr(model, "encode_traced"):
            return tracer(model)
    return model


@dataclass(frozen=True)
class _Reference:
    adapter: ReferenceAdapter

    def encode_traced(self, texts: Sequence[str]) -> Traced:
        adapter, encoder = self.adapter, self.adapter.network.encoder
        assert encoder is not None
        tokens = [adapter.tokenize(text) for text in texts]
        ids, lengths = pad([[adapter.vocabulary.start_id, *item.ids] for item in tokens])
        word_index = encoder.reading_order(pad([[-1, *item.word_index] for item in tokens], -1)[0], lengths)
        with _embeddings_of(encoder) as seen:
            mean, logvar = encoder(ids.to(adapter.info.device), lengths.to(adapter.info.device))
        posterior = Posterior(mean, None if encoder.config.deterministic else logvar)
        return Traced(posterior, seen[0], word_index)

    def score_traced(self, z: Tensor, targets: Targets) -> Tensor:
        decoder = self.adapter.network.decoder
        if isinstance(decoder, UnigramDecoder):
            losses: Tensor = -decoder.output(decoder(z)).log_softmax(1).gather(1, targets.ids)
            return losses
        inputs = shift_right(targets.ids, self.adapter.vocabulary.start_id)
        return _losses(decoder.output(decoder(z, inputs, targets.lengths.to(z.device))), targets)


@dataclass(frozen=True)
class _Recurrent:
    adapter: RecurrentAdapter

    def encode_traced(self, texts: Sequence[str]) -> Traced:
        adapter = self.adapter
        tokens = [adapter.tokenize(text) for text in texts]
        ids, lengths = pad([[adapter.vocabulary.start_id, *item.ids[:-1]] for item in tokens])
        with _embeddings_of(adapter.network) as seen:
            _, posterior = adapter.network.read(ids.to(adapter.info.device), lengths)
        return Traced(posterior, seen[0], pad([[-1, *item.word_index[:-1]] for item in tokens], -1)[0])

    def score_traced(self, z: Tensor, targets: Targets) -> Tensor:
        network, inputs = self.adapter.network, shift_right(targets.ids, self.adapter.vocabulary.start_id)
        return _losses(network.output(network.advance(network.first_state(z), inputs)[0]), targets)


@dataclass(frozen=True)
class _Transformer:
    adapter: TransformerAdapter

    def encode_traced(self, texts: Sequence[str]) -> Traced:
        encoder = self.adapter.encoder
        states = self.adapter.states(texts)
        with _embeddings_of(encoder.model.get_input_embeddings(), whole=True) as seen:
            posterior = encoder(texts)
        word_index = torch.where(states.positions > states.word_counts[:, None], -1, states.positions - 1)
        return Traced(posterior, seen[0], word_index, states.offsets)

    def score_traced(self, z: Tensor, targets: Targets) -> Tensor:
        adapter = self.adapter
        state = adapter.decoder.start(z)
        if adapter.reads_states:
            source = adapter.start(z, targets.sources)
            state = replace(state, memory=source.memory, memory_mask=source.memory_mask)
        return adapter.decoder.plain_score(state, targets.ids)


_TRACERS: tuple[tuple[type, type], ...] = (
    (ReferenceAdapter, _Reference),
    (RecurrentAdapter, _Recurrent),
    (TransformerAdapter, _Transformer),
)


@contextmanager
def _embeddings_of(network: nn.Module, whole: bool = False) -> Iterator[list[Tensor]]:
    """Makes the output of each embedding table (or of the `whole` module) a leaf, and collects them."""
    seen: list[Tensor] = []

    def keep(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        seen.append(output.detach().requires_grad_())
        return seen[-1].clone()  # some models add position embeddings in place

    tables = (
        [network] if whole else [module for module in network.modules() if isinstance(module, nn.Embedding)]
    )
    hooks = [table.register_forward_hook(keep) for table in tables]
    try:
        yield seen
    finally:
        for hook in hooks:
            hook.remove()


def _losses(logits: Tensor, targets: Targets) -> Tensor:
    return -logits.log_softmax(2).gather(2, targets.ids[:, :, None])[:, :, 0]
