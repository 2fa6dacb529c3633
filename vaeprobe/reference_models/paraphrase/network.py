"""One encoder-decoder whose switches give every model of the paper."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from vaeprobe.reference_models.paraphrase.bag import TINY, Bag, NeighbourHeads, Neighbours
from vaeprobe.reference_models.paraphrase.layers import LAYERS, Memory, ResidualLstm, real_steps
from vaeprobe.reference_models.paraphrase.presets import ParaphraserConfig

POINTERS = 3


class Reading(NamedTuple):
    states: Memory
    last: Tensor  # [batch, layers, hidden]: each LSTM's hidden state at the last word


class Plan(NamedTuple):
    """A bag as the decoder reads it."""

    ids: Tensor  # [batch, slots]
    words: Memory  # the weighted embeddings
    average: Tensor  # [batch, hidden]


class DecoderState(NamedTuple):
    layers: Tensor  # [batch, layers, 2 (hidden, cell), hidden]
    source: Memory | None
    plan: Plan | None


class Paraphraser(nn.Module):
    content: Tensor  # [vocabulary]: 1 for content words. It is saved, so a new stop list changes no model.

    def __init__(self, config: ParaphraserConfig) -> None:
        super().__init__()
        self.config = config
        size = config.hidden_size

        def stack(layers: int) -> nn.ModuleList:
            return nn.ModuleList(ResidualLstm(size, config.dropout) for _ in range(layers))

        self.embed = nn.Embedding(config.vocabulary_size, size)
        self.register_buffer("content", torch.ones(config.vocabulary_size))
        self.encoder = stack(0 if config.latent == "oracle" else LAYERS)
        self.heads = NeighbourHeads(config) if config.predicts_bag else None
        self.gaussian = nn.Linear(size, 2 * size) if config.latent == "gaussian" else None
        self.decoder = stack(LAYERS)
        self.source_query = nn.Linear(size, size) if config.attends_source else None
        self.bag_query = nn.Linear(size, size) if config.has_bag else None
        self.project = nn.Linear(size, size)
        self.output = None if config.tied else nn.Parameter(torch.zeros(config.vocabulary_size, size))
        self.output_bias = nn.Parameter(torch.zeros(config.vocabulary_size))
        self.pointers = nn.Linear(size, POINTERS * size + 1) if config.copy else None  # and their gate

    def read(self, ids: Tensor, lengths: Tensor) -> Reading:
        """`ids` [batch, words] are the words alone, at least one a row."""
        states, last = self.embed(ids), []
        rows = torch.arange(len(ids), device=ids.device)
        for layer in self.encoder:
            states, hidden, _ = layer(states)
            last.append(hidden[rows, lengths - 1])
        return Reading(Memory(states, real_steps(lengths, ids.shape[1])), torch.stack(last, dim=1))

    def neighbours(self, reading: Reading) -> Neighbours:
        assert self.heads is not None
        neighbours: Neighbours = self.heads(reading.states, self.embed.weight, self.content)
        return neighbours

    def posterior(self, reading: Reading) -> tuple[Tensor, Tensor]:
        """The β-VAE's mean and log-variance, from the average of the source's states."""
        assert self.gaussian is not None
        states, real = reading.states
        pooled = (states * real[:, :, None]).sum(1) / real.sum(1, keepdim=True)
        mean, logvar = self.gaussian(pooled).float().chunk(2, dim=1)
        return mean, logvar

    def start(self, reading: Reading | None, latent: Bag | Tensor | None) -> DecoderState:
        """`reading` is ignored by a decoder that does not see the source."""
        plan = self._plan(latent) if isinstance(latent, Bag) else None
        code = plan.average if plan else latent
        parts = [code[:, None].expand(-1, LAYERS, -1)] if isinstance(code, Tensor) else []
        source = None
        if self.config.sees_source:
            assert reading is not None
            parts.append(reading.last)
            source = reading.states if self.config.attends_source else None
        first = torch.stack(parts).float().sum(0)
        return DecoderState(torch.stack([first, first], dim=2), source, plan)

    def advance(self, state: DecoderState, ids: Tensor) -> tuple[Tensor, DecoderState]:
        """Feed `ids` [batch, steps]. Returns the next words' log-probabilities [batch, steps, vocabulary].

        Attention sits between the two layers, so that training needs no loop over the steps.
        """
        inputs = self.embed(ids)
        if state.plan and self.config.bag_embedding:
            inputs = inputs + state.plan.average[:, None]
        lower, _, lower_state = self.decoder[0](inputs, state.layers[:, 0])
        context = torch.zeros_like(lower)
        if state.source and self.source_query:
            context = context + state.source.read(self.source_query(lower))
        if state.plan and self.bag_query:
            context = context + state.plan.words.read(self.bag_query(lower))
        upper, _, upper_state = self.decoder[1](lower + context, state.layers[:, 1])
        table = self.embed.weight if self.output is None else self.output
        logits = functional.linear(self.project(upper) + context, table, self.output_bias)
        log_probabilities = logits.float().log_softmax(2)
        if state.plan and self.pointers:
            log_probabilities = _with_copying(log_probabilities, self.pointers(upper), state.plan)
        return log_probabilities, state._replace(layers=torch.stack([lower_state, upper_state], dim=1))

    def losses(self, state: DecoderState, ids: Tensor) -> Tensor:
        """The loss of each of `ids` [batch, 1 + steps] but the first, which is the start token."""
        log_probabilities, _ = self.advance(state, ids[:, :-1])
        return -log_probabilities.gather(2, ids[:, 1:, None])[:, :, 0]

    def _plan(self, bag: Bag) -> Plan:
        weighted = self.embed(bag.ids) * bag.weights[:, :, None]
        average = weighted.sum(1) / bag.weights.sum(1, keepdim=True).clamp_min(1e-12)
        # Probabilities are near 1 / k, so times k the vectors are the size of the source's states.
        scale = self.config.bag_size if self.config.weighted_bag else 1
        return Plan(bag.ids, Memory(scale * weighted, bag.weights > 0), average)


def _with_copying(log_probabilities: Tensor, pointers: Tensor, plan: Plan) -> Tensor:
    """(1 - gate) · the vocabulary's distribution + gate · the pointers' mean attention to the bag."""
    steps = pointers.shape[1]
    queries = pointers[:, :, 1:].reshape(len(pointers), steps * POINTERS, -1)
    pointed = plan.words.attention(queries).float().unflatten(1, (steps, POINTERS)).mean(2)
    gate = pointers[:, :, :1].float().sigmoid() * plan.words.real.any(1)[:, None, None]
    written = (1 - gate) * log_probabilities.exp()
    return (
        written.scatter_add(2, plan.ids[:, None].expand(-1, steps, -1), gate * pointed).clamp_min(TINY).log()
    )
