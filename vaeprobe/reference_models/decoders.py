"""LSTM and unigram decoders. Each gives features per position, and `output` turns those into logits."""

import torch
from torch import Tensor, nn

from vaeprobe.reference_models.config import LENGTH_CODE_SIZES, VaeConfig
from vaeprobe.reference_models.recurrence import run_lstm


class LstmDecoder(nn.Module):
    """z sets the first state and is appended to every input. With an empty z this is the LSTM-LM."""

    def __init__(self, config: VaeConfig) -> None:
        super().__init__()
        self.config = config
        code_size = config.latent_size + LENGTH_CODE_SIZES[config.length_code]
        self.embed = nn.Embedding(config.vocabulary_size, config.embedding_size)
        self.first_cell = nn.Linear(code_size, config.decoder_size, bias=False) if code_size else None
        self.lstm = nn.LSTM(config.embedding_size + code_size, config.decoder_size, batch_first=True)
        self.dropout = nn.Dropout(config.dropout)
        self.output = nn.Linear(config.decoder_size, config.vocabulary_size, bias=config.output_bias)

    def forward(self, z: Tensor, inputs: Tensor, lengths: Tensor) -> Tensor:
        """z [batch, latent] and `<s> w1..wn` [batch, steps] give features [batch, steps, hidden]."""
        steps = inputs.shape[1]
        if self.config.length_code == "countdown":
            left = lengths[:, None] - torch.arange(steps, device=lengths.device)
            codes = self.code(z.repeat_interleave(steps, 0), left.flatten(), 0).view(len(z), steps, -1)
        else:
            codes = self.code(z, lengths, 0)[:, None].expand(-1, steps, -1)
        hidden, cell = self.first_state(codes[:, 0])
        embedded = self.dropout(self.embed(inputs))
        states = run_lstm(self.lstm, torch.cat([embedded, codes], dim=-1), (hidden[None], cell[None]))
        features: Tensor = self.dropout(states)
        return features

    def code(self, z: Tensor, lengths: Tensor, step: int) -> Tensor:
        """z followed by the length code, if any. `lengths` counts the targets: the words and `</s>`."""
        if self.config.length_code == "digits":
            total = lengths + 1  # the code counts `<s>` too
            digits = torch.stack([total // 100, total // 10 % 10, total % 10], dim=-1)
            return torch.cat([z, digits / 10], dim=-1)
        if self.config.length_code == "countdown":
            remaining = (lengths - step).clamp(min=1)
            return torch.cat([z, 2 - remaining.log()[:, None]], dim=-1)
        return z

    def first_state(self, code: Tensor) -> tuple[Tensor, Tensor]:
        size = self.config.decoder_size
        cell = code.new_zeros(len(code), size) if self.first_cell is None else self.first_cell(code)
        return cell.tanh(), cell


class UnigramDecoder(nn.Module):
    """One distribution for every position, from z alone."""

    def __init__(self, config: VaeConfig) -> None:
        super().__init__()
        self.hidden = nn.Linear(config.latent_size, config.decoder_size)
        self.dropout = nn.Dropout(config.dropout)
        self.output = nn.Linear(config.decoder_size, config.vocabulary_size, bias=config.output_bias)

    def forward(self, z: Tensor) -> Tensor:
        """z [batch, latent] gives features [batch, hidden]."""
        features: Tensor = self.dropout(self.hidden(z).relu())
        return features
