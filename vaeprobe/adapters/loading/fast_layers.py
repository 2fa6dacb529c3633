"""The linear layers of a `transformers` model that we loaded, through the faster product of `products`."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

from vaeprobe.reference_models.products import product


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) if _is_traced() else product(input, self.weight, self.bias)


class _Conv1D(Conv1D):
    def forward(self, x: Tensor) -> Tensor:
        return (functional.linear if _is_traced() else product)(x, self.weight.T, self.bias)


def _is_traced() -> bool:
    return torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")


def speed_up(model: nn.Module) -> None:
    faster: dict[type, type] = {nn.Linear: _Linear, Conv1D: _Conv1D}
    for module in model.modules():
        if type(module) is Conv1D:  # the same values, in the order that the product reads them
            module.weight.data = module.weight.data.T.contiguous().T
        module.__class__ = faster.get(type(module), type(module))
