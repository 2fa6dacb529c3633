"""The evaluation fast path: the same numbers as the modules' `forward`, with less work.

An LSTM's input projection depends only on the word, so it is a table; z's part is computed once per row;
and the logits pass through one buffer that fits the processor's cache.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

MAX_TABLE_FLOATS = 2**25
CPU_LOGIT_FLOATS = 2**21
GPU_LOGIT_FLOATS = 2**26
TILE_WORDS = 1024
# Seven bits: without VNNI, x86 adds pairs of products in 16 bits, which must not overflow.
INT8_WEIGHT_LEVELS = 63
_BITS = 1 / math.log(2)  # in a nat


def wide_product(features: Tensor, weight: Tensor, out: Tensor | None = None) -> Tensor:
    """features @ weight.T. On a CPU it is faster by a third in narrow pieces, written to aligned rows."""
    if features.device.type != "cpu" or len(weight) <= 2 * TILE_WORDS:
        return torch.mm(features, weight.T, out=out)
    out = _aligned(features, len(features), len(weight)) if out is None else out
    for words, columns in zip(weight.split(TILE_WORDS), out.split(TILE_WORDS, 1), strict=True):
        torch.mm(features, words.T, out=columns)
    return out


def _aligned(like: Tensor, rows: int, size: int) -> Tensor:
    """An empty matrix whose rows each start a cache line."""
    return like.new_empty(rows, 16 * (math.ceil(size / 16) | 1))[:, :size]  # an odd count spreads the sets


class OutputLayer:
    """A linear layer in float32, or rounded to bf16 or int8. For int8 the inputs must lie in [-1, 1], as an
    LSTM's do: one fixed scale then serves all, so a row's logits do not depend on its batch."""

    def __init__(self, layer: nn.Linear, precision: str = "float32") -> None:
        self.size, self.precision = layer.out_features, precision
        self._bias = None if layer.bias is None else layer.bias.detach()
        self._weight = layer.weight.detach()
        if precision == "bf16":
            self._weight = self._weight.bfloat16()
        if precision == "int8":
            self._scales = self._weight.abs().amax(1).clamp(min=1e-12) / INT8_WEIGHT_LEVELS
            self._zeros = torch.zeros(self.size, dtype=torch.long)
            levels = (self._weight / self._scales[:, None]).round().to(torch.int8)
            self._weight = torch.ops.onednn.qlinear_prepack(levels, None)

    def __call__(self, features: Tensor, buffer: Tensor | None = None) -> Tensor:
        """Float32 logits, perhaps in `buffer`."""
        if self.precision == "int8":
            inputs = ((features * 127 + 128.5).to(torch.uint8), 1 / 127, 128)  # levels, scale, zero point
            weights = (self._weight, self._scales, self._zeros)
            logits: Tensor = torch.ops.onednn.qlinear_pointwise(
                *inputs, *weights, None, 1.0, 0, torch.float32, "none", [], ""
            )
        elif self.precision == "bf16":
            logits = (features.bfloat16() @ self._weight.T).float()
        else:
            logits = wide_product(features, self._weight, buffer)
        return logits if self._bias is None else logits.add_(self._bias)


class LstmStepper:
    """Single steps of a one-layer LSTM whose input is a word's embedding and then a code."""

    def __init__(self, embed: nn.Embedding, lstm: nn.LSTM) -> None:
        weights = {name: value.detach() for name, value in lstm.named_parameters()}
        size = lstm.hidden_size
        # tanh(x) = 2 sigmoid(2x) - 1. With g doubled among the gates i, f, g, o, one fast sigmoid covers all.
        scale = embed.weight.new_tensor([1, 1, 2, 1]).repeat_interleave(size)
        inputs = weights["weight_ih_l0"].T * scale  # [embedding + code, gates]
        self._embeddings = embed.weight.detach()
        self._from_word = inputs[: embed.embedding_dim].contiguous()
        self._from_code = inputs[embed.embedding_dim :].contiguous()
        self._from_hidden = (weights["weight_hh_l0"].T * scale).contiguous()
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
        if self._table is None:
            gates = torch.addmm(self._bias, self._embeddings[tokens], self._from_word)
        else:
            gates = self._table.index_select(0, tokens)
        if code_gates is not None:
            gates += code_gates
        gates.addmm_(hidden, self._from_hidden)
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


def target_losses(output: OutputLayer | nn.Linear, features: Tensor, targets: Tensor) -> Tensor:
    """-log softmax(output(features)) at `targets` [rows, k], without holding all the logits."""
    output = output if isinstance(output, OutputLayer) else OutputLayer(output)
    budget = CPU_LOGIT_FLOATS if features.device.type == "cpu" else GPU_LOGIT_FLOATS
    chunk = min(len(features), max(128, budget // output.size))
    buffer = _aligned(features, chunk, output.size)
    losses = features.new_empty(targets.shape)
    for first in range(0, len(features), chunk):
        rows = slice(first, first + chunk)
        logits = output(features[rows], buffer[: len(features[rows])])
        peak, own = logits.amax(1, keepdim=True), logits.gather(1, targets[rows])
        bits = torch.add(-_BITS * peak, logits, alpha=_BITS, out=logits)  # exp2 is the faster kernel
        losses[rows] = bits.exp2_().sum(1, keepdim=True).log_() + (peak - own)
    return losses


def shift_right(targets: Tensor, start_id: int) -> Tensor:
    """The decoder's inputs for teacher forcing."""
    return functional.pad(targets[:, :-1], (1, 0), value=start_id)
