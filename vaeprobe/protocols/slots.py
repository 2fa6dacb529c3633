"""Latents with a varying number of slots.

In a tensor of such latents, [..., slots, size], a slot that only fills it up is NaN and comes last. So z keeps
its own length however it is indexed, and a sum that forgets the filling cannot pass for a number.
"""

import torch
from torch import Tensor


def filled(z: Tensor) -> Tensor:
    """[..., slots]: true on the slots that belong to a text."""
    return ~z.isnan().all(-1)


def slot_counts(z: Tensor) -> list[int] | None:
    """For z [rows, *latent]. None where no row has any filling."""
    if z.dim() != 3 or (own := filled(z)).all():
        return None
    counts: list[int] = own.sum(1).tolist()
    return counts


def trimmed(z: Tensor) -> Tensor:
    """Rows that have the same number of slots, without their filling: what a decoder is given."""
    counts = slot_counts(z[:1])
    return z if counts is None else z[:, : counts[0]]


def slot_mean(z: Tensor) -> Tensor:
    """[..., size]: the mean of each latent's own slots."""
    return z.nanmean(-2)


def resized(z: Tensor, count: int) -> Tensor:
    """Each latent with `count` slots: cut short, or continued from its own start."""
    places = torch.arange(count, device=z.device) % filled(z).sum(-1, keepdim=True)
    return z.take_along_dim(places[..., None], dim=-2)
