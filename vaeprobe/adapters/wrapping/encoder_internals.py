"""The encoder's embeddings, for saliency, and its states before a maximum, for the pooling probe."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from vaeprobe.adapters.wrapping import dummy_inputs
from vaeprobe.adapters.wrapping.dummy_inputs import whole
from vaeprobe.adapters.wrapping.encoder import Encoder
from vaeprobe.adapters.wrapping.network import Rows, moved
from vaeprobe.adapters.wrapping.recorder import ForwardRecorder
from vaeprobe.adapters.wrapping.temporary_state import differentiable
from vaeprobe.protocols.padding import pad
from vaeprobe.utils.errors import CannotRunError, ProbeError


def traced(encoder: Encoder, rows: Rows, labels: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The posterior, and the embeddings [rows, steps, size] by which it can be differentiated."""
    network = encoder.network
    ids = pad(rows, network.vocabulary.padding)[0].to(network.weight.device)
    tables: list[Tensor] = []
    leaves: list[Tensor] = []
    unclear = CannotRunError("the encoder does not embed the text as it is given, with one table")

    def compute(group: list[int]) -> Tensor:
        def swap(looked_up: Tensor, table: Tensor, result: Tensor) -> Tensor:
            width = max(len(rows[at]) for at in group)
            own = ids[group, :width]
            flipped = looked_up.dim() == 2 and not looked_up[:, :width].equal(own)
            if looked_up.dim() != 2 or not (looked_up.T if flipped else looked_up)[:, :width].equal(own):
                return result  # positions, or the decoder's input
            if not tables:
                tables.append(table)
                leaves.append(table.detach()[ids].requires_grad_())
            if table is not tables[0]:
                raise unclear
            padding = (result.transpose(0, 1) if flipped else result)[:, width:]
            swapped = torch.cat([leaves[0][group, :width], padding], dim=1)
            return swapped.transpose(0, 1).contiguous() if flipped else swapped

        return encoder.one_pass_over(rows, group, ForwardRecorder(on_lookup=swap), labels)

    with differentiable():
        posterior = encoder.each_pass(rows, compute)
    if not leaves:
        raise unclear
    return posterior, leaves[0]


@torch.inference_mode(False)
def can_trace(encoder: Encoder) -> bool:
    rows = whole(encoder.network, dummy_inputs.words(encoder.network, (5, 4, 4)))
    try:
        posterior, embeddings = traced(encoder, rows)
        torch.autograd.grad(posterior[:, 0].sum(), embeddings)
    except (ProbeError, RuntimeError):  # the embeddings are unused, or the model changes them in place
        return False
    return True


@dataclass(frozen=True)
class Pooling:
    encoder: Encoder
    axes: tuple[int, int, int]  # of the batch, the steps and the components

    def states(self, rows: Rows, labels: Tensor | None = None) -> Tensor:
        """[rows, steps, components]"""

        def pooled(group: list[int]) -> Tensor:
            self.encoder.one_pass_over(rows, group, recorder := ForwardRecorder(), labels)
            states = recorder.pooled[0][0].permute(self.axes)
            return functional.pad(states, (0, 0, 0, max(map(len, rows)) - states.shape[1]))

        return self.encoder.each_pass(rows, pooled)


def find_pooling(encoder: Encoder) -> Pooling | None:
    """One maximum over exactly the text's steps, in their order, on which the posterior depends."""
    network = encoder.network
    rows = dummy_inputs.encoder_rows(network)
    posterior = encoder.one_pass(rows, recorder := ForwardRecorder())
    if len(recorder.pooled) != 1 or network.pad_to or network.min_width > 1 or network.keywords.pad_batch:
        return None
    states, steps = recorder.pooled[0]
    batch, components = (axis for axis in range(3) if axis != steps)
    if (states.shape[batch], states.shape[steps]) != (len(rows), len(rows[0])):
        return None
    if not moved(encoder.one_pass(rows, ForwardRecorder(pooling_shift=1.0)), posterior).any():
        return None
    pooling = Pooling(encoder, (batch, steps, components))
    changed = [[row[0], row[2], *row[2:]] for row in rows]
    change = (pooling.states(changed) - pooling.states(rows)).abs().nan_to_num().sum((0, 2))
    return pooling if change[1] > change[-2] else None
