"""LSTM and bag-of-words encoders. Both read `<s> w1..wn </s>`, padded on the right."""

import math

import torch
from torch import Tensor, nn

from vaeprobe.reference_models.config import VaeConfig
from vaeprobe.reference_models.recurrence import run_lstm


class PoolingEncoder(nn.Module):
    """Embeds, optionally runs an LSTM, pools over positions and projects to a Gaussian."""

    def __init__(self, config: VaeConfig) -> None:
        super().__init__()
        self.config = config
        self.embed = nn.Embedding(config.vocabulary_size, config.embedding_size)
        recurrent = config.encoder == "lstm"
        width = config.encoder_size if recurrent else config.embedding_size
        self.lstm = nn.LSTM(config.embedding_size, width, batch_first=True) if recurrent else None
        pooled_width = 2 * width if config.pooling == "max_avg" else width
        self.posterior = nn.Linear(pooled_width, 2 * config.latent_size, bias=False)

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """ids [batch, steps] and lengths [batch] give the mean and log-variance, each [batch, latent]."""
        return self.gaussian(self.represent(ids, lengths))

    def represent(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """The pooled states, [batch, width]."""
        states = self.embed(self.reading_order(ids, lengths))
        if self.lstm is not None:
            states = run_lstm(self.lstm, states)  # padding comes last, so it cannot reach a real state
        return self._pool(states, lengths)

    def reading_order(self, values: Tensor, lengths: Tensor) -> Tensor:
        """Flip each row of [batch, steps, ...] within its length if the encoder reads backwards."""
        if not self.config.reverse:
            return values
        steps = torch.arange(values.shape[1], device=values.device)
        rows = torch.arange(len(values), device=values.device)
        return values[rows[:, None], (lengths[:, None] - 1 - steps).clamp(min=0)]

    def pooled_positions(self, lengths: Tensor, width: int) -> Tensor:
        """[batch, width], true where a state takes part in the pooling."""
        steps = torch.arange(width, device=lengths.device)
        return (steps < lengths[:, None]) & (steps >= (2 if self.config.skip_first_word else 0))

    def project(self, states: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return self.gaussian(self._pool(states, lengths))

    def gaussian(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        mean, logvar = self.posterior(pooled).chunk(2, dim=-1)
        if self.config.fixed_variance is not None:
            logvar = torch.full_like(mean, math.log(self.config.fixed_variance))
        return mean, logvar

    def _pool(self, states: Tensor, lengths: Tensor) -> Tensor:
        pooling = self.config.pooling
        if pooling == "last":
            return states[torch.arange(len(states), device=states.device), lengths - 1]
        pooled = self.pooled_positions(lengths, states.shape[1])[..., None]  # [batch, steps, 1]
        parts = []
        if pooling in ("avg", "max_avg"):  # the mean comes first, despite the name
            parts.append((states * pooled).sum(1) / pooled.sum(1))
        if pooling in ("max", "max_avg"):
            parts.append(states.masked_fill(~pooled, -math.inf).amax(1))
        return torch.cat(parts, dim=-1)
