"""Matrix products at the speed of the hardware, in float32 or rounded."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# Seven bits: without VNNI, x86 adds pairs of products in 16 bits, which must not overflow.
INT8_WEIGHT_LEVELS = 63
MIN_ONEDNN_WEIGHTS = 2**17  # it compiles a kernel for each shape, which a small product does not repay


def has_fast_bf16(device: str) -> bool:
    """Elsewhere bfloat16 is emulated, and several times slower than float32."""
    if device.startswith("cuda"):
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def _through_onednn(weight: Tensor) -> bool:
    """torch gives float32 products to MKL, which on AMD processors takes up to twice as long."""
    if weight.device.type != "cpu" or weight.numel() < MIN_ONEDNN_WEIGHTS:
        return False
    if weight.dtype == torch.bfloat16:
        return has_fast_bf16("cpu")
    return weight.dtype == torch.float32 and torch.backends.mkldnn.is_available()


def product(features: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """features [..., inputs] @ weight [outputs, inputs].T + bias, without a gradient."""
    if not _through_onednn(weight) or not features.numel():
        return functional.linear(features, weight, bias)
    result: Tensor = torch.ops.mkldnn._linear_pointwise(features, weight, bias, "none", [], "")
    return result


class Product:
    """`product` with weights that are laid out once, in float32 or rounded to bf16 or int8. For int8 the inputs
    must lie in [-1, 1], as an LSTM's states do: one fixed scale then serves all, so a row's result does not
    depend on its batch."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None, precision: str = "float32") -> None:
        self.size, self.precision = len(weight), precision
        self._weight, self._bias = weight.detach(), None if bias is None else bias.detach()

    def __call__(self, features: Tensor) -> Tensor:
        """In float32, whatever the precision."""
        if self.precision == "int8":
            inputs = ((features * 127).add_(128.5).to(torch.uint8), 1 / 127, 128)  # levels, scale, zero point
            result: Tensor = torch.ops.onednn.qlinear_pointwise(
                *inputs, *self._levels, self._bias, 1.0, 0, torch.float32, "none", [], ""
            )
            return result
        if self.precision == "float32":
            return product(features, self._packed, self._bias)
        result = product(features.bfloat16(), self._packed).float()
        return result if self._bias is None else result.add_(self._bias)

    @cached_property
    def _packed(self) -> Tensor:
        weight = self._weight.bfloat16() if self.precision == "bf16" else self._weight.contiguous()
        return torch.ops.mkldnn._reorder_linear_weight(weight, 256) if _through_onednn(weight) else weight

    @cached_property
    def _levels(self) -> tuple[Tensor, Tensor, Tensor]:
        scales = self._weight.abs().amax(1).clamp(min=1e-12) / INT8_WEIGHT_LEVELS
        levels = (self._weight / scales[:, None]).round().to(torch.int8).contiguous()
        return (
            torch.ops.onednn.qlinear_prepack(levels, None),
            scales,
            torch.zeros(self.size, dtype=torch.long),
        )

    def __getstate__(self) -> dict[str, Any]:
        """oneDNN's layouts can be neither copied nor pickled."""
        return {name: value for name, value in vars(self).items() if name not in ("_packed", "_levels")}
