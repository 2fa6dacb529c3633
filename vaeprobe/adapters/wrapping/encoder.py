"""The posterior inside a forward pass: finding it, proving it, and reading it for any rows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from vaeprobe.adapters.wrapping import dummy_inputs
from vaeprobe.adapters.wrapping.calls import own_classes
from vaeprobe.adapters.wrapping.dummy_inputs import whole
from vaeprobe.adapters.wrapping.keywords import ASK_FORWARD, ASK_FUNCTIONS, MisfitError, line
from vaeprobe.adapters.wrapping.network import Network, Rows, in_order, moved
from vaeprobe.adapters.wrapping.recorder import LATENT, UNEVEN_NOISE, ForwardRecorder, Site
from vaeprobe.adapters.wrapping.temporary_state import weights_kept

MOST_SITES = 16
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
            raise MisfitError("The shape of z changes with the text.", ASK_FUNCTIONS, MisfitError.LATENT)
        rows = rows[(slice(None), *map(slice, self.kept))]
        return rows.reshape(len(rows), *([size for size in self.kept if size > 1] or [1]))

    def place(self, z: Tensor) -> Tensor:
        rows = z.reshape(len(z), *self.kept).expand(len(z), *self.shape)
        return rows[0] if self.batch_axis is None else rows.movedim(0, self.batch_axis)


@dataclass(frozen=True)
class Encoder:
    """With several sites, z is their parts end to end."""

    network: Network
    layouts: tuple[LatentLayout, ...]  # one for each site
    padded: bool = False  # whether texts of different lengths may share a pass
    chained: bool = False  # a site's posterior rests on what was drawn at an earlier one

    @property
    def is_deterministic(self) -> bool:
        return self.layouts[0].is_deterministic

    def take(self, parts: Sequence[Tensor]) -> Tensor:
        """From a tensor for each site to [batch, *latent]."""
        taken = [layout.take(part).float() for layout, part in zip(self.layouts, parts, strict=True)]
        return taken[0] if len(taken) == 1 else torch.cat([part.flatten(1) for part in taken], dim=1)

    def place(self, z: Tensor) -> list[Tensor]:
        parts = z.flatten(1).split([torch.Size(layout.kept).numel() for layout in self.layouts], dim=1)
        return [layout.place(part) for layout, part in zip(self.layouts, parts, strict=True)]

    def each_pass(self, rows: Rows, compute: Callable[[list[int]], Tensor]) -> Tensor:
        """`compute` is given the numbers of the rows that share a pass."""
        groups = list(self.network.groups([(len(row),) for row in rows], self.padded))
        return in_order(groups, list(map(compute, groups)))

    def posterior(self, rows: Rows, labels: Tensor | None = None) -> Tensor:
        """[rows, 2, *latent]: the mean and the log-variance. A deterministic encoder gives [rows, 1, *latent]."""
        return self.each_pass(rows, lambda group: self.one_pass_over(rows, group, ForwardRecorder(), labels))

    def sample(self, rows: Rows, labels: Tensor | None, noise: Tensor) -> Tensor:
        def sampled(group: list[int]) -> Tensor:
            self.one_pass_over(
                rows, group, recorder := ForwardRecorder(noise=self.place(noise[group])), labels
            )
            return self.take([site.z for site in recorder.sites])

        return self.each_pass(rows, sampled)

    def one_pass_over(
        self, rows: Rows, group: list[int], recorder: ForwardRecorder, labels: Tensor | None
    ) -> Tensor:
        return self.one_pass(
            [rows[at] for at in group], recorder, labels=None if labels is None else labels[group]
        )

    def one_pass(
        self,
        rows: Rows,
        recorder: ForwardRecorder | None = None,
        seed: int = 0,
        written: Rows | None = None,
        labels: Tensor | None = None,
    ) -> Tensor:
        """The posterior, from one pass."""
        recorder = recorder or ForwardRecorder()
        recorder.until = LATENT
        self.network.run(rows, written, recorder, seed, labels)
        if not recorder.has_z:
            raise MisfitError("The model samples z in some passes only.", ASK_FUNCTIONS, MisfitError.LATENT)
        parts = [self.take([site.mean for site in recorder.sites])]
        if deviations := [site.deviation for site in recorder.sites if site.deviation is not None]:
            parts.append(2 * self.take(deviations).abs().log())
        return torch.stack(parts, dim=1)


class UnsortedError(MisfitError):
    """The rows of z come in an order of the model's own."""


class RandomError(MisfitError):
    """Something besides z is random."""

    def __init__(self, what: str, recorder: ForwardRecorder, stage: int) -> None:
        calls = ", ".join(f"`{name}`" for name in dict.fromkeys(recorder.random)) or "word dropout, say"
        cause = f"Besides z, something random changes {what}: {calls}."
        super().__init__(cause, f"Turn it off in evaluation mode. {ASK_FUNCTIONS}", stage)
        self.is_gaussian = any(name.startswith(("randn", "normal")) for name in recorder.random)


def find_encoder(network: Network) -> Encoder:
    blocks = [dummy_inputs.encoder_rows(network, variant=variant) for variant in (0, 1)]
    if network.quantised:  # a residual quantiser has several stages
        replace(network, sites=MOST_SITES).run(blocks[0], None, recorder := ForwardRecorder(until=LATENT))
        network = replace(network, sites=max(1, len(recorder.sites)))
    recorders = [ForwardRecorder(until=LATENT) for _ in blocks]
    for rows, recorder in zip(blocks, recorders, strict=True):
        network.run(rows, None, recorder)
        if not recorder.has_z or any(
            s.deviation is not None and not s.deviation.any() for s in recorder.sites
        ):
            raise _no_latent(network, rows, recorder.drew and not recorder.has_z)
    sites = zip(*(recorder.sites for recorder in recorders), strict=True)
    encoder = Encoder(network, tuple(_layout(network, blocks, pair) for pair in sites))
    encoder = replace(encoder, chained=_prove_gaussian(encoder))
    encoder = replace(encoder, network=replace(network, min_width=_min_width(encoder)))
    return replace(encoder, padded=_prove_batching(encoder))


def _layout(network: Network, blocks: Sequence[Rows], sites: Sequence[Site]) -> LatentLayout:
    first, second = means = [site.mean for site in sites]
    changed = [
        axis for axis, sizes in enumerate(zip(first.shape, second.shape, strict=False)) if len(set(sizes)) > 1
    ]
    counts = [[mean.shape[axis] for mean in means] for axis in changed]
    if first.dim() != second.dim() or counts != ([] if network.one_by_one else [list(map(len, blocks))]):
        raise MisfitError(
            f"z has the shape {list(first.shape)} for {len(blocks[0])} texts of {len(blocks[0][0])} tokens, and "
            f"{list(second.shape)} for {len(blocks[1])} of {len(blocks[1][0])}: it is not one code of a fixed "
            "size for each text.",
            ASK_FUNCTIONS,
            MisfitError.LATENT,
        )
    axis = changed[0] if changed else None
    rows_first = first[None] if axis is None else first.movedim(axis, 0)
    shape = rows_first.shape[1:]
    kept = (
        1 if (rows_first == rows_first.narrow(at + 1, 0, 1)).all() else size for at, size in enumerate(shape)
    )
    return LatentLayout(axis, tuple(shape), tuple(kept), sites[0].deviation is None)


def _no_latent(network: Network, rows: Rows, drew: bool) -> MisfitError:
    name = type(network.module).__name__
    if network.latent is not None:
        cause = f"{name} never calls `{network.latent}`, or it returns no vectors."
        return MisfitError(cause, ASK_FUNCTIONS, MisfitError.LATENT)
    if drew:
        return MisfitError(
            f"{name} draws noise, but not as mean + deviation × noise.", ASK_FUNCTIONS, MisfitError.LATENT
        )
    layers = _narrow_layers(network, rows)
    fix = f"If it is deterministic, name the layer or method that returns z: {line('latent', layers[0])}"
    return MisfitError(
        f"{name} draws no Gaussian noise, so its z cannot be found.",
        f"{fix}{''.join(f', or {layer!r}' for layer in layers[1:4])}. {ASK_FUNCTIONS}",
        MisfitError.LATENT,
        may_need_training=True,
    )


def _narrow_layers(network: Network, rows: Rows) -> list[str]:
    """The submodules that return one vector a text, narrowest first."""
    widths: dict[str, int] = {}
    names = {part: name for name, part in network.module.named_modules() if name}

    def note(part: torch.nn.Module, inputs: Any, output: Any) -> None:
        for found in tree_leaves(output):
            if isinstance(found, Tensor) and found.dim() > 1 and found.shape[:-1].numel() == len(rows):
                widths.setdefault(names[part], found.shape[-1])

    hooks = [part.register_forward_hook(note) for part in names]
    try:
        network.run(rows, None, ForwardRecorder())
    finally:
        for hook in hooks:
            hook.remove()
    return sorted(widths, key=widths.__getitem__) or ["NAME"]


def _prove_gaussian(encoder: Encoder) -> bool:
    """The posterior depends on the text alone, and z is the mean plus noise that is only scaled. Returns
    whether the sites are chained."""
    network, stage = encoder.network, MisfitError.ENCODER
    rows, others = (dummy_inputs.encoder_rows(network, seed) for seed in (0, 1))
    posterior = encoder.one_pass(rows)
    if not posterior.isfinite().all():
        raise MisfitError("The posterior holds NaN or infinite values.", ASK_FORWARD, MisfitError.LATENT)
    for seed in SEEDS:
        again = encoder.one_pass(rows, recorder := ForwardRecorder(uneven=True), seed)
        if moved(again[:, 0], posterior[:, 0]).any():
            raise RandomError("the mean", recorder, stage)
        if recorder.follows == "noise":
            noise = ((again[:, 1] - posterior[:, 1]) / 2).exp().cpu()[..., None]
            if not torch.isclose(noise, torch.tensor(UNEVEN_NOISE).abs(), rtol=0.02).any(-1).all():
                raise MisfitError("The posterior is not a diagonal Gaussian.", ASK_FUNCTIONS, stage)
    written = network.translated(others, network.decoder_vocabulary)
    if moved(encoder.one_pass(rows, written=written), posterior).any():
        raise MisfitError(
            f"The posterior also reads the decoder's text in {network.call}.", ASK_FORWARD, stage
        )
    alike = encoder.one_pass(others, recorder := ForwardRecorder()).equal(posterior)
    if alike and not recorder.choices:  # codes may well coincide
        raise MisfitError(
            "The posterior is exactly the same for any text.", ASK_FUNCTIONS, MisfitError.LATENT
        )
    if encoder.is_deterministic:
        return False
    _prove_spread(encoder, rows, posterior)
    drawn = ForwardRecorder(noise=encoder.place(torch.ones_like(posterior[:, 0])))
    return network.sites > 1 and bool(moved(encoder.one_pass(rows, drawn), posterior).any())


def _prove_spread(encoder: Encoder, rows: Rows, posterior: Tensor) -> None:
    """Some models draw less noise in evaluation mode than they were trained with."""
    network = encoder.network
    training = replace(network, training=frozenset(own_classes(network.module)), without_dropout=True)
    try:
        with weights_kept(network.module):
            trained = replace(encoder, network=training).one_pass(rows)
    except MisfitError:
        return
    same_mean, same_spread = (network.agree(trained[:, at], posterior[:, at]) for at in (0, 1))
    if same_mean and not same_spread:
        cause = "The spread of z in evaluation mode is not that of training."
        raise MisfitError(cause, ASK_FUNCTIONS, MisfitError.LATENT, may_need_training=True)


def _prove_batching(encoder: Encoder) -> bool:
    """Other rows change nothing. Returns whether padding changes nothing either."""
    network = encoder.network
    if network.one_by_one:
        return False
    rows, checked = (
        whole(network, dummy_inputs.words(network, dummy_inputs.CROWD)),
        list(dummy_inputs.CHECKED),
    )
    alone = torch.cat([encoder.posterior([rows[at]]) for at in checked])
    with suppress(MisfitError):
        if network.agree(replace(encoder, padded=True).posterior(rows)[checked], alone, strictness=10):
            return True
    together = encoder.posterior(rows)
    if network.agree(together[checked], alone):
        return False
    if all(any(network.agree(found, row) for found in together) for row in alone):
        raise UnsortedError("The model reorders its batch.")
    raise MisfitError(
        "A text's posterior depends on the other texts in its batch: look for a `view` of [layers, batch, "
        "hidden] without a transpose, or for statistics of the batch.",
        f"To read each text alone, which is not how it was trained, add {line('one_by_one', True)}.",
        MisfitError.DECODER,
    )


def reads_padding(encoder: Encoder) -> bool:
    network = replace(encoder.network, pad_to=None)
    rows = whole(network, dummy_inputs.words(network, (dummy_inputs.WORDS, 4, 3, 2)))
    widened = replace(encoder, network=replace(network, min_width=network.min_width + dummy_inputs.WORDS + 3))
    with suppress(MisfitError):  # a model that cannot take padding was trained without
        return not network.agree(
            widened.posterior(rows), replace(encoder, network=network, padded=False).posterior(rows)
        )
    return False


def _min_width(encoder: Encoder) -> int:
    """The fewest steps that the model runs on."""
    network = encoder.network
    rows = dummy_inputs.encoder_rows(network)
    for width in range(1, len(rows[0])):
        with suppress(MisfitError):
            encoder.one_pass([row[:width] for row in rows])
            return width
    return len(rows[0])
