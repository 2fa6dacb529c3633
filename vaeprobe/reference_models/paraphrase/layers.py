"""The pieces that the encoder and the decoder are made of."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

LAYERS = 2


class Memory(NamedTuple):
    """Vectors to attend to."""

    vectors: Tensor  # [batch, slots, hidden]
    real: Tensor  # [batch, slots], False for padding

    def attention(self, queries: Tensor) -> Tensor:
        """Scaled dot-product weights [batch, queries, slots]. They are all 0 where no slot is real."""
        scores: Tensor = queries @ self.vectors.mT * queries.shape[-1] ** -0.5
        real = self.real[:, None]
        return scores.masked_fill(~real, torch.finfo(scores.dtype).min).softmax(2) * real

    def read(self, queries: Tensor) -> Tensor:
        return self.attention(queries) @ self.vectors


class ResidualLstm(nn.Module):
    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.lstm = nn.LSTM(size, size, batch_first=True)
        self.dropout = nn.Dropout(dropout)

    def forward(self, inputs: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """The outputs, the LSTM's own hidden states, and its last state [batch, 2 (hidden, cell), size]."""
        first = None if state is None else tuple(part[None].contiguous() for part in state.unbind(1))
        with torch.autocast(inputs.device.type, enabled=False):  # cuDNN would take float16
            hidden, last = self.lstm(inputs.float(), first)
        return inputs + self.dropout(hidden), hidden, torch.cat(last).transpose(0, 1)


def real_steps(lengths: Tensor, steps: int) -> Tensor:
    return torch.arange(steps, device=lengths.device) < lengths[:, None]
