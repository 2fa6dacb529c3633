"""The posterior inside a forward pass: finding it, proving it, and reading it for any rows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from vaeprobe.adapters.wrapping import trials
from vaeprobe.adapters.wrapping.keywords import ASK_FORWARD, ASK_HALVES, MisfitError, line
from vaeprobe.adapters.wrapping.network import Network, Rows, in_order
from vaeprobe.adapters.wrapping.tap import LATENT, UNEVEN_NOISE, Tap
from vaeprobe.adapters.wrapping.vocabulary import Frame

WHOLE = Frame(start=True, end=True)
SEEDS = range(1, 5)


@dataclass(frozen=True)
class LatentLayout:
    """How the model holds z: [layers, batch, size], say, or [batch, samples, size]."""

    batch_axis: int | None  # None when the model is run on one text at a time
    shape: tuple[int, ...]  # of the other axes
    kept: tuple[int, ...]  # the same, with 1 for an axis of samples
    is_deterministic: bool

    @property
    def samples(self) -> int:
        return torch.Size(self.shape).numel() // torch.Size(self.kept).numel()

    def take(self, own: Tensor) -> Tensor:
        """To [batch, *latent]."""
        rows = own[None] if self.batch_axis is None else own.movedim(self.batch_axis, 0)
        if rows.shape[1:] != self.shape:
            raise MisfitError("The shape of z changes with the text.", ASK_HALVES, MisfitError.LATENT)
        rows = rows[(slice(None), *map(slice, self.kept))]
        return rows.reshape(len(rows), *([size for size in self.kept if size > 1] or [1]))

    def place(self, z: Tensor) -> Tensor:
        rows = z.reshape(len(z), *self.kept).expand(len(z), *self.shape)
        return rows[0] if self.batch_axis is None else rows.movedim(0, self.batch_axis)


@dataclass(frozen=True)
class Encoder:
    network: Network
    layout: LatentLayout
    padded: bool = False  # whether texts of different lengths may share a pass

    def posterior(self, rows: Rows, tap_for: Callable[[list[int]], Tap] = lambda group: Tap()) -> Tensor:
        """[rows, 2, *latent]: the mean and the log-variance. A deterministic encoder gives [rows, 1, *latent]."""
        groups = list(self.network.groups([(len(row),) for row in rows], self.padded))
        return in_order(groups, [self.heard([rows[at] for at in group], tap_for(group)) for group in groups])

    def heard(self, rows: Rows, tap: Tap, seed: int = 0, written: Rows | None = None) -> Tensor:
        """The same for one pass."""
        tap.until = LATENT
        self.network.run(rows, written or rows, tap, seed)
        if tap.mean is None:
            raise MisfitError("The model samples z in some passes only.", ASK_HALVES, MisfitError.LATENT)
        parts = [tap.mean] if tap.deviation is None else [tap.mean, 2 * tap.deviation.float().abs().log()]
        return torch.stack([self.layout.take(part).float() for part in parts], dim=1)


class UnsortedError(MisfitError):
    """The rows of z come in an order of the model's own."""


class RandomError(MisfitError):
    """Something besides z is random."""

    def __init__(self, what: str, stage: int) -> None:
        cause = f"Besides z, something random changes {what}: word dropout, say, or a second latent."
        super().__init__(cause, f"Turn it off in evaluation mode. {ASK_HALVES}", stage)


def whole(network: Network, rows: Rows) -> list[list[int]]:
    return [network.vocabulary.framed(row, WHOLE) for row in rows]


def find_encoder(network: Network) -> Encoder:
    encoder = Encoder(network, _layout(network))
    _prove_gaussian(encoder)
    return replace(encoder, padded=_prove_batching(encoder))


def _layout(network: Network) -> LatentLayout:
    blocks = [whole(network, trials.block(network, variant=variant)) for variant in (0, 1)]
    means = []
    for rows in blocks:
        network.run(rows, rows, tap := Tap(until=LATENT))
        if tap.mean is None or (tap.deviation is not None and not tap.deviation.any()):
            raise _no_latent(network, rows, tap.drew and tap.mean is None)
        means.append(tap.mean)
    first, second = means
    changed = [
        axis for axis, sizes in enumerate(zip(first.shape, second.shape, strict=False)) if len(set(sizes)) > 1
    ]
    counts = [[mean.shape[axis] for mean in means] for axis in changed]
    if first.dim() != second.dim() or counts != ([] if network.one_by_one else [list(map(len, blocks))]):
        raise MisfitError(
            f"z has the shape {list(first.shape)} for {len(blocks[0])} texts of {len(blocks[0][0])} tokens, and "
            f"{list(second.shape)} for {len(blocks[1])} of {len(blocks[1][0])}: it is not one code of a fixed "
            "size for each text.",
            ASK_HALVES,
            MisfitError.LATENT,
        )
    axis = changed[0] if changed else None
    rows_first = first[None] if axis is None else first.movedim(axis, 0)
    shape = rows_first.shape[1:]
    kept = (
        1 if (rows_first == rows_first.narrow(at + 1, 0, 1)).all() else size for at, size in enumerate(shape)
    )
    return LatentLayout(axis, tuple(shape), tuple(kept), tap.deviation is None)


def _no_latent(network: Network, rows: Rows, drew: bool) -> MisfitError:
    name = type(network.module).__name__
    if network.latent is not None:
        cause = f"{name} never calls `{network.latent}`, or it returns no single tensor."
        return MisfitError(cause, ASK_HALVES, MisfitError.LATENT)
    if drew:
        return MisfitError(
            f"{name} draws noise, but not as mean + deviation × noise.", ASK_HALVES, MisfitError.LATENT
        )
    layers = _narrow_layers(network, rows)
    fix = f"If it is deterministic, name the layer or method that returns z: {line('latent', layers[0])}"
    return MisfitError(
        f"{name} draws no Gaussian noise, so its z cannot be found.",
        f"{fix}{''.join(f', or {layer!r}' for layer in layers[1:4])}. {ASK_HALVES}",
        MisfitError.LATENT,
        may_need_training=True,
    )


def _narrow_layers(network: Network, rows: Rows) -> list[str]:
    """The submodules that return one vector a text, narrowest first."""
    widths: dict[str, int] = {}
    names = {part: name for name, part in network.module.named_modules() if name}

    def note(part: torch.nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor) and output.dim() > 1 and output.shape[:-1].numel() == len(rows):
            widths.setdefault(names[part], output.shape[-1])

    hooks = [part.register_forward_hook(note) for part in names]
    try:
        network.run(rows, rows, Tap())
    finally:
        for hook in hooks:
            hook.remove()
    return sorted(widths, key=widths.__getitem__) or ["NAME"]


def _prove_gaussian(encoder: Encoder) -> None:
    """The posterior depends on the text alone, and z is the mean plus noise that is only scaled."""
    network, stage = encoder.network, MisfitError.ENCODER
    rows, others = (whole(network, trials.block(network, seed)) for seed in (0, 1))
    posterior = encoder.heard(rows, plain := Tap())
    if not posterior.isfinite().all():
        raise MisfitError("The posterior holds NaN or infinite values.", ASK_FORWARD, MisfitError.LATENT)
    for seed in SEEDS:
        again = encoder.heard(rows, tap := Tap(uneven=True), seed)
        if trials.moved(again[:, 0], posterior[:, 0]).any():
            raise RandomError("the mean", stage)
        if tap.follows_noise and tap.deviation is not None and plain.deviation is not None:
            noise = (tap.deviation / plain.deviation).float().cpu()[..., None]
            if not torch.isclose(noise, torch.tensor(UNEVEN_NOISE), rtol=0.02).any(-1).all():
                raise MisfitError("The posterior is not a diagonal Gaussian.", ASK_HALVES, stage)
    if trials.moved(encoder.heard(rows, Tap(), written=others), posterior).any():
        raise MisfitError(
            f"The posterior also reads the decoder's text in {network.call}.", ASK_FORWARD, stage
        )
    if encoder.heard(others, Tap()).equal(posterior):
        raise MisfitError("The posterior is exactly the same for any text.", ASK_HALVES, MisfitError.LATENT)


def _prove_batching(encoder: Encoder) -> bool:
    """Other rows change nothing. Returns whether padding changes nothing either."""
    network = encoder.network
    if network.one_by_one:
        return False
    rows, checked = whole(network, trials.words(network, trials.CROWD)), list(trials.CHECKED)
    encoder = replace(encoder, network=replace(network, min_width=min_width(encoder)))
    alone = torch.cat([encoder.posterior([rows[at]]) for at in checked])
    with suppress(MisfitError):
        if trials.agree(
            network, replace(encoder, padded=True).posterior(rows)[checked], alone, strictness=10
        ):
            return True
    together = encoder.posterior(rows)
    if trials.agree(network, together[checked], alone):
        return False
    if all(any(trials.agree(network, found, row) for found in together) for row in alone):
        raise UnsortedError("The model reorders its batch.")
    raise MisfitError(
        "A text's posterior depends on the other texts in its batch: look for a `view` of [layers, batch, "
        "hidden] without a transpose, or for statistics of the batch.",
        f"To read each text alone, which is not how it was trained, add {line('one_by_one', True)}.",
        MisfitError.DECODER,
    )


def min_width(encoder: Encoder) -> int:
    """The fewest steps that the model runs on."""
    network = encoder.network
    rows = whole(network, trials.block(network))
    for width in range(1, len(rows[0])):
        with suppress(MisfitError):
            encoder.heard([row[:width] for row in rows], Tap())
            return width
    return len(rows[0])
