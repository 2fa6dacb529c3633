"""Matrix products at the speed of the hardware, in float32 or rounded."""

import torch
from torch import Tensor

# Seven bits: without VNNI, x86 adds pairs of products in 16 bits, which must not overflow.
INT8_WEIGHT_LEVELS = 63


def has_fast_bf16(device: str) -> bool:
    """Elsewhere bfloat16 is emulated, and several times slower than float32."""
    if device.startswith("cuda"):
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def _through_onednn(weight: Tensor) -> bool:
    """torch gives float32 products to MKL, which on AMD processors takes up to twice as long."""
    plain = weight.device.type == "cpu" and weight.dtype == torch.float32 and weight.numel() > 0
    return plain and torch.backends.mkldnn.is_available()


def product(features: Tensor, weight: Tensor) -> Tensor:
    """features [rows, inputs] @ weight [outputs, inputs].T, without a gradient."""
    if not _through_onednn(weight) or not len(features):
        return features @ weight.T
    result: Tensor = torch.ops.mkldnn._linear_pointwise(features, weight, None, "none", [], "")
    return result
