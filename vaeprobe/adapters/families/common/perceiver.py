"""The layers with which LD4LG and Cosmos squeeze a text's states into a fixed number of slots."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class GammaNorm(nn.Module):
    """Divides by the root mean square. Unlike in `nn.RMSNorm`, `floor` bounds it and is not added to it."""

    def __init__(self, width: int, floor: float) -> None:
        super().__init__()
        self.gamma, self.floor = nn.Parameter(torch.ones(width)), floor

    def forward(self, states: Tensor) -> Tensor:
        size: Tensor = states.norm(dim=-1, keepdim=True) * states.shape[-1] ** -0.5
        return states / size.clamp(min=self.floor) * self.gamma


class Positions(nn.Module):
    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.emb = nn.Embedding(count, width)

    def forward(self, states: Tensor) -> Any:
        return states + self.emb.weight[: states.shape[1]] * self.emb.embedding_dim**-0.5


def feed_forward(width: int, inner: int) -> nn.Sequential:
    """The identity stands where dropout was, so that the layers keep their numbers."""
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, inner), nn.GELU(), nn.Identity(), nn.Linear(inner, width)
    )


class NormedHeads(nn.Module):
    """Attention that normalises queries and keys within each head, unless `floor` is None."""

    def __init__(self, head_size: int, floor: float | None) -> None:
        super().__init__()
        self.head_size = head_size
        self.query_norm, self.key_norm = (
            nn.Identity() if floor is None else GammaNorm(head_size, floor) for _ in range(2)
        )

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None = None) -> Tensor:
        """Each is [batch, steps, width]. `visible` [batch, steps] marks the keys that may be seen."""
        queries, keys, values = (
            part.unflatten(2, (-1, self.head_size)).transpose(1, 2) for part in (queries, keys, values)
        )
        mask = None if visible is None else visible[:, None, None]
        mixed = functional.scaled_dot_product_attention(
            self.query_norm(queries), self.key_norm(keys), values, mask
        )
        return mixed.transpose(1, 2).flatten(2)

    def attend_to_both(self, queries: Tensor, own: Tensor, other: Tensor, real: Tensor | None) -> Tensor:
        """`own` and `other` each hold keys, then values. `real` is false on the padding of `other`."""
        visible = None if real is None else functional.pad(real, (own.shape[1], 0), value=True)
        keys, values = torch.cat([own, other], dim=1).chunk(2, dim=-1)
        return self.attend(queries, keys, values, visible)
