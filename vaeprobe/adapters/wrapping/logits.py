"""Finding the logits among what a model returns, or hands to its loss."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import torch
from torch import Tensor, nn

from vaeprobe.adapters.wrapping import dummy_inputs
from vaeprobe.adapters.wrapping.encoder import SEEDS, Encoder, RandomError
from vaeprobe.adapters.wrapping.keywords import ASK_FORWARD, ASK_FUNCTIONS, MisfitError, UnscorableError, line
from vaeprobe.adapters.wrapping.network import Network, Rows, moved
from vaeprobe.adapters.wrapping.recorder import ForwardRecorder
from vaeprobe.adapters.wrapping.tape import Tape, ancestors, weights_among

DEPTH = 3
SPARE_ROWS = 256  # of an embedding table, for added tokens and a round size
_EACH_STEP = " at each step"
_RECEIVERS = ("cross_entropy", "nll_loss", "gather", "the output", "log_softmax")  # the most trusted first


@dataclass(frozen=True)
class Logits:
    """Where they are and how they are laid out."""

    encoder: Encoder
    site: str
    size: int
    axis: int  # of the vocabulary
    order: tuple[str, ...]  # of the other axes, which may be flattened into one
    are_probabilities: bool
    lead: int = 0  # steps before the text's own, as where z is a prefix

    def arrange(self, values: Tensor, rows: int) -> Tensor:
        """From the model's order, with any last axis, to [batch, steps, last]."""
        return self.by_sample(values, rows)[0, :, self.lead :]

    def by_sample(self, values: Tensor, rows: int) -> Tensor:
        sizes = {"batch": rows, "samples": self.encoder.layouts[0].samples, "steps": -1}
        if values.shape[:-1].numel() % (rows * sizes["samples"]):
            raise MisfitError("The logits do not come as whole rows.", ASK_FUNCTIONS, MisfitError.DECODER)
        arranged = values.reshape(*map(sizes.__getitem__, self.order), values.shape[-1])
        return arranged.permute(*map(self.order.index, ("samples", "batch", "steps")), 3)

    def read(
        self,
        z: Tensor,
        sources: Rows,
        written: Rows,
        recorder: ForwardRecorder | None = None,
        labels: Tensor | None = None,
    ) -> Tensor:
        """Log-probabilities [batch, steps, vocabulary] from one pass on made-up rows of the decoder's."""
        recorder, network = recorder or ForwardRecorder(until=self.site), self.encoder.network
        recorder.z, recorder.sizes = self.encoder.place(z), (self.size,)
        output = network.run(
            network.translated(sources, network.vocabulary), written, recorder, labels=labels
        )
        return self.among(candidates(output, recorder), len(z))

    def among(self, found: Mapping[str, Tensor], rows: int) -> Tensor:
        if self.site not in found:
            raise MisfitError(f"{self.site} is missing from some passes.", ASK_FUNCTIONS, MisfitError.DECODER)
        values = self.arrange(found[self.site].movedim(self.axis, -1), rows).float()
        return (values.log() if self.are_probabilities else values).log_softmax(-1)

    def own_loss(self, recorder: ForwardRecorder, rows: int) -> tuple[Tensor, Tensor] | None:
        """The targets and the token losses [batch, steps] of the model's own loss, if it took one of these."""
        name = self.site.removesuffix(_EACH_STEP)
        calls = [call for key, call in recorder.losses.items() if name in (key, key.split()[0])]
        if not calls:
            return None
        targets, losses = (
            torch.cat([part.reshape(-1, 1) for part in parts]) for parts in zip(*calls, strict=True)
        )
        return self.arrange(targets, rows)[..., 0].cpu(), self.arrange(losses, rows)[..., 0].float().cpu()


def candidates(output: Any, recorder: ForwardRecorder) -> dict[str, Tensor]:
    found = dict(_tensors(output, "the output", DEPTH)) | recorder.logits
    for name in _RECEIVERS:
        steps = [logits for key, logits in recorder.logits.items() if key.startswith(name)]
        if len(steps) > 1 and len({step.shape for step in steps}) == 1:
            found[name + _EACH_STEP] = torch.stack(steps)
    return found


class NoLogitsError(UnscorableError):
    """The model reads the tokenizer's ids, and writes none."""


def find_heads(encoder: Encoder) -> tuple[dict[str, Logits], RandomError | None]:
    """The logits of each head that could be the decoder, by its name, and what else is random in them."""
    network, stage = encoder.network, MisfitError.DECODER
    rows = dummy_inputs.block(network)
    z = encoder.one_pass(dummy_inputs.whole(network, rows))[:, 0]
    nudged = z.clone()
    nudged[0] += 3 * torch.linspace(1, 2, z[0].numel()).view_as(z[0]).to(z)
    sizes, recorders = vocabulary_sizes(network), list[ForwardRecorder]()

    def run(latent: Tensor, seed: int = 0, texts: Rows = rows) -> dict[str, Tensor]:
        recorders.append(recorder := ForwardRecorder(encoder.place(latent), sizes=sizes, uneven=bool(seed)))
        return candidates(
            network.run(
                dummy_inputs.whole(network, texts), dummy_inputs.written(network, texts), recorder, seed
            ),
            recorder,
        )

    with Tape() as tape:
        before = run(z)
    after, shaped = run(nudged), list(_shaped(encoder, before, sizes, dummy_inputs.written(network, rows)))
    if not shaped:
        raise _no_logits(network, before)
    sites = {logits.site for logits in shaped}
    if any(before[site].isnan().any() for site in sites):
        raise MisfitError("The logits hold NaN.", ASK_FORWARD, MisfitError.ENCODER)
    random = None
    for again in (run(z, seed) for seed in SEEDS):
        if any(site not in again or again[site].shape != before[site].shape for site in sites) or any(
            moved(again[site], before[site]).any() for site in sites
        ):
            random = RandomError("the logits", recorders[-1], stage)
    moving = [logits for logits in shaped if not before[logits.site].equal(after[logits.site])]
    if not moving:
        raise MisfitError(
            "The logits are exactly the same for any z: the decoder does not read it.", ASK_FUNCTIONS, stage
        )

    def fits(logits: Logits) -> bool:
        """Only the first text's z was changed, and all samples of a text are alike."""
        old, new = (logits.among(found, len(rows)) for found in (before, after))
        samples = logits.by_sample(after[logits.site].movedim(logits.axis, -1), len(rows))
        alike = network.agree(samples, samples[:1].expand_as(samples))
        return alike and not moved(old[1:], new[1:]).any()

    if not (fitting := list(filter(fits, moving))):
        raise UnscorableError(
            "One text's z changes the logits of other texts in its batch.",
            f"To read each text alone, which is not how it was trained, add {line('one_by_one', True)}.",
            stage,
        )
    # Beside a decoder that is fed the text, logits from z alone are a bag-of-words loss.
    other = run(z, texts=dummy_inputs.block(network, seed=1))
    fed = [each for each in fitting if not before[each.site].equal(other.get(each.site, before[each.site]))]
    heads: dict[frozenset[str], list[Logits]] = {}  # by the weights that they rest on
    for each in fed or fitting:
        weights = weights_among(ancestors([tape.of(before[each.site])]), network.module)
        heads.setdefault(frozenset(weights), []).append(each)
    if (layer := network.keywords.output_layer) is not None:
        wanted = {id(weight) for weight in network.module.get_submodule(layer).parameters()}
        own = {name for name, weight in network.module.named_parameters() if id(weight) in wanted}
        if not (heads := {weights: each for weights, each in heads.items() if own & weights}):
            raise MisfitError(f"No logits that z moves come from `{layer}`.", ASK_FUNCTIONS, stage)
    # Logits that others are made of, as in a mixture with a copying head, are not the final ones.
    final = [weights for weights in heads if not any(weights < other for other in heads)]
    return {
        _last_layer(
            weights.difference(*(other for other in final if other != weights)), tape, network
        ): _only(heads[weights], before, len(rows))
        for weights in final
    }, random


def _last_layer(weights: frozenset[str], tape: Tape, network: Network) -> str:
    used = (weights_among(value.inputs, network.module) & weights for value in tape.values[::-1])
    return min(next(filter(None, used), [""])).rpartition(".")[0]


def _no_logits(network: Network, found: Mapping[str, Tensor]) -> MisfitError:
    size = network.decoder_vocabulary.size
    shapes = ", ".join(str(list(tensor.shape)) for tensor in found.values()) or "no tensor"
    seen = f"no logits over the {size:,} tokens of the vocabulary: {network.call or 'it'} gives {shapes}."
    if not network.has_two_tokenizers and any(0 <= rows - size <= SPARE_ROWS for rows in _tables(network)):
        fix = "If it has a decoder with another tokenizer, add --decoder-tokenizer."
        return NoLogitsError(f"The model writes no tokens. There are {seen}", fix, MisfitError.ENCODER)
    return MisfitError(
        f"Found {seen}", f"Check that the tokenizer is the model's own. {ASK_FUNCTIONS}", MisfitError.ENCODER
    )


def _only(fitting: list[Logits], found: Mapping[str, Tensor], rows: int) -> Logits:
    """What the model's loss receives outranks what it returns. Rivals of one rank must say the same."""

    def rank(logits: Logits) -> tuple[int, int]:
        receiver = next(at for at, name in enumerate(_RECEIVERS) if logits.site.startswith(name))
        return logits.size, receiver

    best, *rivals = (logits for logits in fitting if rank(logits) == min(map(rank, fitting)))
    for rival in rivals:
        if rival.site != best.site and not best.encoder.network.agree(
            rival.among(found, rows), best.among(found, rows)
        ):
            raise MisfitError(
                f"Both {best.site} and {rival.site} could be the logits.",
                "Return only the right ones: forward=lambda model, batch: model(batch.ids)[0], or "
                "--set wrap.forward=FILE.py:FUNCTION.",
                MisfitError.DECODER,
            )
    return best


def vocabulary_sizes(network: Network) -> set[int]:
    """The decoder's vocabulary's size, or that of an embedding table with room to spare."""
    size = network.decoder_vocabulary.size
    return {size, *(rows for rows in _tables(network) if rows > size)}


def _tables(network: Network) -> list[int]:
    return [part.num_embeddings for part in network.module.modules() if isinstance(part, nn.Embedding)]


def _shaped(encoder: Encoder, found: Mapping[str, Tensor], sizes: set[int], rows: Rows) -> Iterator[Logits]:
    """Every reading of a tensor as a distribution over the vocabulary for each step of each row."""
    copies = len(rows) * encoder.layouts[0].samples
    for site, tensor in found.items():
        axis = next((at for at in range(-1, -tensor.dim() - 1, -1) if tensor.shape[at] in sizes), None)
        if axis is None:
            continue
        steps, rest = divmod(tensor.numel() // tensor.shape[axis], copies)
        bounded = bool(((tensor >= 0) & (tensor <= 1)).all()) and not site.startswith("cross_entropy")
        totals = tensor.float().sum(axis)
        normalised = bool((((totals - 1).abs() < 0.01) | (totals == 0)).all())
        if not rest and steps >= len(rows[0]) - 2 and (normalised or not bounded):
            for order in permutations(("batch", "samples", "steps")):
                yield Logits(encoder, site, tensor.shape[axis], axis, order, bounded)


def _tensors(value: Any, path: str, depth: int) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        if value.is_floating_point():
            yield path, value
    elif depth and isinstance(value, Mapping):
        for key, item in value.items():
            yield from _tensors(item, f"{path}[{key!r}]", depth - 1)
    elif depth and isinstance(value, list | tuple):
        if value and all(isinstance(item, Tensor) and item.shape == value[0].shape for item in value):
            yield from (
                _tensors(torch.stack(list(value)), path + _EACH_STEP, depth) if type(value) is list else ()
            )
        for name, item in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            yield from _tensors(
                item, f"{path}.{name}" if isinstance(name, str) else f"{path}[{name}]", depth - 1
            )
    elif depth and not isinstance(value, nn.Module):
        for name in (*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())):
            if not name.startswith("_"):
                yield from _tensors(getattr(value, name, None), f"{path}.{name}", depth - 1)
