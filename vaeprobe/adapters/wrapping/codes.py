"""A quantiser's codes, and how many there are to choose from."""

from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from vaeprobe.adapters.wrapping import dummy_inputs
from vaeprobe.adapters.wrapping.encoder import Encoder
from vaeprobe.adapters.wrapping.keywords import MisfitError
from vaeprobe.adapters.wrapping.network import Rows
from vaeprobe.adapters.wrapping.recorder import ForwardRecorder
from vaeprobe.protocols.codebook import MAX_CODES, Quantised

SATURATING = 1e3  # given to whatever bounds the numbers before they are rounded


@dataclass(frozen=True)
class Codebook:
    encoder: Encoder
    lowest: Tensor  # [codes, digits]: a rounded vector is one code, with a digit for each component
    levels: Tensor  # [codes, digits]

    def posterior(self, rows: Rows, labels: Tensor | None) -> Quantised:
        latent = torch.Size()

        def compute(group: list[int]) -> Tensor:
            nonlocal latent
            mean = self.encoder.one_pass_over(rows, group, recorder := ForwardRecorder(), labels)[:, 0]
            latent = mean.shape[1:]
            return torch.cat([mean.flatten(1).cpu(), _chosen(recorder, len(group))], dim=1)

        mean, digits = self.encoder.each_pass(rows, compute).tensor_split([latent.numel()], dim=1)
        worth = self.levels.cumprod(1) / self.levels
        codes = ((digits.unflatten(1, self.levels.shape) - self.lowest) * worth).sum(2)
        return Quantised(mean.unflatten(1, latent), codes, self.levels.prod(1).expand_as(codes))


def find_codebook(encoder: Encoder) -> Codebook | None:
    """Where the choices alone settle z, and each text has its own, from a fixed number."""
    network = encoder.network
    rows, others = (dummy_inputs.encoder_rows(network, seed) for seed in (0, 1))
    z = encoder.one_pass(rows, recorder := ForwardRecorder())
    if not recorder.choices or not encoder.is_deterministic:
        return None
    with suppress(MisfitError, RuntimeError):  # the choices do not come as whole rows
        own, forced = (
            _chosen(recorder, len(rows)),
            ForwardRecorder(codes=[choice.codes for choice in recorder.choices]),
        )
        shorter = dummy_inputs.encoder_rows(network, variant=1)
        encoder.one_pass(shorter, short := ForwardRecorder())
        encoder.one_pass(rows[::-1], backwards := ForwardRecorder())
        if (
            network.agree(encoder.one_pass(others, forced), z)
            and _chosen(short, len(shorter)).shape[1] == own.shape[1]
            and _chosen(backwards, len(rows)).flip(0).equal(own)
        ):
            return _measured(encoder, rows, recorder)
    return None


def _measured(encoder: Encoder, rows: Rows, recorder: ForwardRecorder) -> Codebook | None:
    if all(choice.entries for choice in recorder.choices):
        sizes = [
            choice.entries for choice in recorder.choices for _ in range(choice.codes.numel() // len(rows))
        ]
        return Codebook(encoder, torch.zeros(len(sizes), 1), torch.tensor(sizes)[:, None].float())

    def pushed(value: float) -> Tensor:
        encoder.one_pass(rows, saturated := ForwardRecorder(placeholder=value))
        return _chosen(saturated, len(rows))[0]

    low, high = torch.stack([pushed(-SATURATING), pushed(SATURATING)]).aminmax(dim=0)
    own, is_bounded = _chosen(recorder, len(rows)), pushed(2 * SATURATING).equal(pushed(SATURATING))
    if len(recorder.choices) > 1 or not is_bounded or ((own < low) | (own > high) | (low == high)).any():
        return None
    levels = (high - low + 1).view(-1, recorder.choices[0].codes.shape[-1])
    levels = levels if levels.prod(1).max() <= MAX_CODES else levels.view(-1, 1)
    return Codebook(encoder, low.view_as(levels), levels)


def _chosen(recorder: ForwardRecorder, rows: int) -> Tensor:
    return torch.cat([choice.codes.reshape(rows, -1).float().cpu() for choice in recorder.choices], dim=1)
