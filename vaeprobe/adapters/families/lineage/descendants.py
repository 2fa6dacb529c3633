"""BN-VAE (Zhu et al. 2020) and DU-VAE (Shen et al. 2021): He's network with another posterior.

Several variants have exactly the plain keys, so the log matters as much as the weights.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from vaeprobe.adapters.families.common.reference import ReferenceAdapter
from vaeprobe.adapters.loading.source import Source
from vaeprobe.adapters.loading.weights import load_strictly
from vaeprobe.protocols import ModelInfo, Posterior
from vaeprobe.reference_models.vae import TextVae
from vaeprobe.reference_models.vocabulary import Vocabulary
from vaeprobe.utils.errors import InputError

OPTIONS = ("posterior", "delta_rate")
BATCH_NORM = "encoder.mu_bn."
FLOW = "encoder.q_z_flow."
_BN_VAE_POSTERIORS = {3: "delta-VAE", 4: "von Mises-Fisher"}  # by `fb`
_FOLDER_MARK = re.compile(r"_dr(?!0\.00)\d+\.\d\d_nz|_fb[34](?!\d)")
_WRAP = "Wrap the model yourself and pass --adapter, or save its latents to an .npz for `probe ssl`."


@dataclass(frozen=True)
class Adjustment:
    """mean * scale + shift, and variance + floor."""

    name: str
    scale: Tensor
    shift: Tensor
    floor: float
    note: str


class AdjustedAdapter(ReferenceAdapter):
    def __init__(
        self, network: TextVae, vocabulary: Vocabulary, info: ModelInfo, adjustment: Adjustment
    ) -> None:
        super().__init__(network, vocabulary, info)
        self.adjustment = adjustment

    def encode(self, texts: Sequence[str]) -> Posterior:
        plain, change = super().encode(texts), self.adjustment
        mean, logvar = plain.mean, plain.logvar
        if change.floor and logvar is not None:
            logvar = torch.logaddexp(logvar, logvar.new_tensor(math.log(change.floor)))
        return Posterior(mean * change.scale.to(mean) + change.shift.to(mean), logvar)


def refuse_flow(source: Source) -> None:
    if source.weights.under(FLOW).tensors:
        raise InputError(
            f"{source.name} has a flow posterior (IAF, keys {FLOW}*), which is not supported: it is not a "
            "diagonal Gaussian, so its means, samples and KL would all be wrong.",
            _WRAP,
        )


def find_adjustment(source: Source, arguments: dict[str, Any], latent_size: int) -> Adjustment | None:
    """How the posterior differs from He's, or None if it does not."""
    weights = source.weights.under(BATCH_NORM)
    if not weights.tensors and source.choice("posterior", ["gaussian"]) is None:
        _refuse_hidden_posteriors(source, arguments)
    gamma = _logged_number(arguments, "gamma")
    rate = source.number("delta_rate")
    rate = _logged_number(arguments, "delta_rate") if rate is None else rate
    scale, shift, steps = torch.ones(latent_size), torch.zeros(latent_size), []
    if weights.tensors:
        norm = nn.BatchNorm1d(latent_size)
        counted = {"num_batches_tracked": torch.tensor(1)} | weights.tensors  # absent before PyTorch 0.4.1
        load_strictly(norm, replace(weights, tensors=counted))
        assert norm.running_mean is not None and norm.running_var is not None
        # bn-vae saves the layer even when gamma = 0 turns it off.
        if (norm.num_batches_tracked != 0) if gamma is None else gamma > 0:
            if gamma is None and rate is None:
                raise InputError(
                    f"{source.name} normalises its means (BN-VAE or DU-VAE). DU-VAE also adds to the "
                    "variance, which only the run's log shows.",
                    "Put log.txt beside it, or add --set delta_rate=R (0 for BN-VAE).",
                )
            gain = norm.weight.detach()
            if gamma and "delta_rate" in arguments:  # DU-VAE holds the gains' root mean square at gamma
                gain = gain * gamma / gain.square().mean().sqrt()
            scale = gain / (norm.running_var + norm.eps).sqrt()
            shift = norm.bias.detach() - norm.running_mean * scale
            steps.append("the mean passes through a batch norm with its running statistics")
    elif gamma and gamma > 0 and "delta_rate" in arguments:
        raise InputError(
            f"The log of {source.name} has gamma={gamma}, but the weights have no batch norm: it is "
            "another run's.",
            "Put the run's own log there.",
        )
    floor = max(rate or 0, 0) / (2 * math.pi * math.e)
    if floor:
        steps.append(f"{floor:.4f} is added to the variance (delta_rate={rate:g}), as at KL weight 1")
    name = "DU-VAE" if floor or "delta_rate" in arguments else "BN-VAE"
    return Adjustment(name, scale, shift, floor, f"{name}: {'; '.join(steps)}.") if steps else None


def _refuse_hidden_posteriors(source: Source, arguments: dict[str, Any]) -> None:
    override = "If its posterior is a plain Gaussian, add --set posterior=gaussian."
    mode = _logged_number(arguments, "fb")
    marks = {"gamma", "delta"} & arguments.keys()  # options that bn-vae added to Li's script
    if mode == 4 or (mode == 3 and marks):  # Li's own fb=3 is a loss, with the plain posterior
        verb = "is" if len(marks) == 2 else "may be"
        raise InputError(
            f"{source.name} {verb} bn-vae's {_BN_VAE_POSTERIORS[int(mode or 0)]} model (its log has "
            f"fb={mode:g}), which is not supported: it has the plain keys but another posterior.",
            f"{_WRAP} {override}",
        )
    folder = source.path.absolute().parent.name
    if not arguments and "delta_rate" not in source.options and _FOLDER_MARK.search(folder):
        raise InputError(
            f"{source.name} has no log, and its folder is named like a DU-VAE, delta-VAE or von Mises-Fisher "
            "run. Those have the plain keys but another posterior.",
            f"Put log.txt beside it, or give DU-VAE's --set delta_rate=R. {override}",
        )


def _logged_number(arguments: dict[str, Any], name: str) -> float | None:
    value = arguments.get(name)
    return float(max(-1e300, min(value, 1e300))) if isinstance(value, int | float) else None
