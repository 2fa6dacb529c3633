"""A wrapped module's posterior as something to train."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vaeprobe.adapters.wrapping.calls import library_parts
from vaeprobe.adapters.wrapping.encoder import Encoder
from vaeprobe.adapters.wrapping.network import Rows
from vaeprobe.adapters.wrapping.objective import Pass
from vaeprobe.utils.errors import InputError


@dataclass(frozen=True)
class TrainableEncoder:
    """It makes no new proofs when the weights change."""

    encoder: Encoder
    rows: Rows
    labels: Tensor

    @property
    def device(self) -> torch.device:
        return self.encoder.network.weight.device

    def posterior(self, chosen: Sequence[int]) -> Sequence[Tensor]:
        """The mean and the log-variance of these rows, each [batch, *latent]."""
        return self.encoder.posterior([self.rows[at] for at in chosen], self.labels[list(chosen)]).unbind(1)

    def weights(self) -> "EncoderWeights":
        module = self.encoder.network.module
        with torch.no_grad():
            recorded = Pass(self.encoder)
        stock, leading = library_parts(module), recorded.encoding()
        weights = {name: weight for name, weight in module.named_parameters() if weight.requires_grad}
        return EncoderWeights(
            weights,
            leading & weights.keys(),
            recorded.decoding(),
            {name for name in weights if name.startswith(stock)},
            recorded.normalises_batches(),
        )

    def require_gradients(self, weights: "EncoderWeights") -> None:
        leading = [weights.trainable[name] for name in weights.leading]
        if not leading:
            raise InputError(
                "Every weight that leads to the posterior is frozen, so there is nothing to pretrain.",
                "Give a new model, or thaw the encoder with requires_grad_(True).",
            )
        if any(weight.element_size() < 4 for weight in leading):
            raise InputError("Half precision would lose the encoder's updates.", "Call module.float() first.")
        for part in self.posterior([0]):
            found = (
                torch.autograd.grad(part.sum(), leading, retain_graph=True, allow_unused=True)
                if part.requires_grad
                else ()
            )
            if all(gradient is None for gradient in found):
                raise InputError(
                    "No gradient passes from z to the encoder.",
                    "Draw z with `rsample`, not `sample`, and look for `detach` or `no_grad` before it.",
                )


@dataclass(frozen=True)
class EncoderWeights:
    trainable: dict[str, nn.Parameter]  # all of the module's, since a rare text may reach more of them
    leading: set[str]  # to z on made-up texts, with or without a gradient
    decoding: set[str]
    stock: set[str]  # of `transformers` models, which are taken to be pretrained
    has_batch_norm: bool
