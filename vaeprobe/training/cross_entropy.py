"""An output layer and its cross-entropy as one operation.

Autograd would write three arrays of [tokens, vocabulary] beside the logits, and take the exponential twice.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vaeprobe.reference_models.products import product

FUSED_ON = ("cpu",)  # selecting by a mask would wait for a GPU, whose own kernels are fast


def summed_cross_entropy(output: nn.Linear, features: Tensor, targets: Tensor, real: Tensor) -> Tensor:
    """The total loss of `targets` [tokens] given `features` [tokens, hidden], where `real` is true."""
    if features.device.type in FUSED_ON:
        kind = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else output.weight.dtype
        features, weight = features[real], output.weight
        if output.bias is not None:  # the weight of a feature that is always 1
            features = functional.pad(features, (0, 1), value=1)
            weight = torch.cat([weight, output.bias[:, None]], dim=1)
        loss: Tensor = _Fused.apply(features.to(kind), weight.to(kind), targets[real])  # type: ignore[no-untyped-call]
        return loss
    return (functional.cross_entropy(output(features).float(), targets, reduction="none") * real).sum()


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
        bits = product(features / math.log(2), weight)  # base 2, because exp2 is the faster kernel
        bits -= bits.amax(1, keepdim=True)
        wide = torch.promote_types(bits.dtype, torch.float32)
        own = bits.gather(1, targets[:, None]).to(wide)
        odds = bits.exp2_()
        totals = odds.sum(1, keepdim=True)
        odds.scatter_add_(1, targets[:, None], -totals)  # odds / totals is now the logits' gradient
        context.save_for_backward(features, weight, odds, totals)
        return (totals.to(wide).log() - own * math.log(2)).sum()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight, odds, totals = context.saved_tensors
        scale = (gradient / totals).to(odds.dtype)
        return product(odds, weight.T) * scale, product((features * scale).T, odds.T).T, None
