"""The evaluation fast path: the same numbers as the modules' `forward`, with less work.

An LSTM's input projection depends only on the word, so it is a table; z's part is computed once per row;
and the logits come in pieces that fit the processor's cache.
"""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from vaeprobe.protocols.capacity import scaled
from vaeprobe.reference_models.products import Product, product

MAX_TABLE_FLOATS = 2**25
PIECE_LOGITS = 2**21
_BITS = 1 / math.log(2)  # in a nat


class LstmStepper:
    """Single steps of a one-layer LSTM whose input is a word's embedding and then a code."""

    def __init__(self, embed: nn.Embedding, lstm: nn.LSTM, precision: str = "float32") -> None:
        weights = {name: value.detach() for name, value in lstm.named_parameters()}
        size = lstm.hidden_size
        # tanh(x) = 2 sigmoid(2x) - 1. With g doubled among the gates i, f, g, o, one fast sigmoid covers all.
        scale = embed.weight.new_tensor([1, 1, 2, 1]).repeat_interleave(size)
        inputs = weights["weight_ih_l0"].T * scale  # [embedding + code, gates]
        self._embeddings = embed.weight.detach()
        self._from_word = inputs[: embed.embedding_dim].contiguous()
        self._from_code = inputs[embed.embedding_dim :].contiguous()
        self._from_hidden = Product(weights["weight_hh_l0"] * scale[:, None], precision=precision)
        self._bias = (weights["bias_ih_l0"] + weights["bias_hh_l0"]) * scale
        fits = embed.num_embeddings * 4 * size <= MAX_TABLE_FLOATS
        self._table = torch.addmm(self._bias, self._embeddings, self._from_word) if fits else None
        self.size = size

    def code_gates(self, code: Tensor) -> Tensor:
        return code @ self._from_code

    def step(
        self, tokens: Tensor, hidden: Tensor, cell: Tensor, code_gates: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """tokens [batch] and states [batch, hidden] give the next hidden and cell states."""
        gates = self._from_hidden(hidden)
        if self._table is None:
            gates.addmm_(self._embeddings[tokens], self._from_word).add_(self._bias)
        else:
            gates += self._table.index_select(0, tokens)
        if code_gates is not None:
            gates += code_gates
        write, keep, new, show = gates.sigmoid_().chunk(4, dim=1)
        cell = (cell * keep).addcmul_(write, new.sub_(0.5), value=2)
        return (2 * cell).sigmoid_().mul_(2).sub_(1).mul_(show), cell

    def read(self, ids: Tensor) -> Tensor:
        """The hidden states [batch, steps, hidden] from a zero state. Equal prefixes are computed once."""
        states = self._bias.new_empty(*ids.shape, self.size)
        hidden = cell = self._bias.new_zeros(1, self.size)  # one row per distinct prefix
        prefix = torch.zeros_like(ids[:, 0])
        words = len(self._embeddings)
        for step in range(ids.shape[1]):
            extended, prefix = torch.unique(prefix * words + ids[:, step], return_inverse=True)
            parents = extended // words
            hidden, cell = self.step(extended % words, hidden[parents], cell[parents])
            states[:, step] = hidden[prefix]
        return states


@torch.no_grad()
def target_losses(output: Product | nn.Linear, features: Tensor, targets: Tensor) -> Tensor:
    """-log softmax(output(features)) at `targets` [rows, k], without holding all the logits."""
    size = output.size if isinstance(output, Product) else output.out_features
    logits_of = (
        output if isinstance(output, Product) else partial(product, weight=output.weight, bias=output.bias)
    )
    chunk = rows_per_piece(size, features.device)
    losses = features.new_empty(targets.shape)
    for first in range(0, len(features), chunk):
        rows = slice(first, first + chunk)
        logits = logits_of(features[rows])
        peak, own = logits.amax(1, keepdim=True), logits.gather(1, targets[rows])
        bits = torch.add(-_BITS * peak, logits, alpha=_BITS, out=logits)  # exp2 is the faster kernel
        losses[rows] = bits.exp2_().sum(1, keepdim=True).log_() + (peak - own)
    return losses


def rows_per_piece(vocabulary_size: int, device: torch.device) -> int:
    return scaled(max(128, PIECE_LOGITS // vocabulary_size), device)


def shift_right(targets: Tensor, start_id: int) -> Tensor:
    """The decoder's inputs for teacher forcing."""
    return functional.pad(targets[:, :-1], (1, 0), value=start_id)
