"""Accounting for a model's objective and for its weights, which says what its rate is measured against."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from vaeprobe.adapters.weights import some
from vaeprobe.adapters.wrapping import trials
from vaeprobe.adapters.wrapping.borrowing import seeded
from vaeprobe.adapters.wrapping.calls import library_parts
from vaeprobe.adapters.wrapping.encoder import Encoder
from vaeprobe.adapters.wrapping.keywords import MisfitError
from vaeprobe.adapters.wrapping.logits import candidates, vocabulary_sizes
from vaeprobe.adapters.wrapping.priors import Search
from vaeprobe.adapters.wrapping.tap import Tap
from vaeprobe.adapters.wrapping.tape import Tape, Value, ancestors, replay, weights_among
from vaeprobe.protocols import Prior

_DENSE = ("linear", "matmul", "addmm", "mm", "conv1d")
_OVER_TOKENS = ("log_softmax", "softmax", "logsumexp", "gather")
_CATEGORICAL = ("embedding", "one_hot", "scatter", "cross_entropy", "nll_loss")
FAR = 3.0  # a posterior made of numbers this large has a KL above any floor of free bits


@dataclass(frozen=True)
class Objective:
    prior: Prior | None
    finding: str  # what was seen
    has_kl: bool  # the model computes something of the kind
    has_flow: bool = False  # then the prior on z as it is drawn is none that a user could name


class Pass:
    """One recorded forward pass, with z a deviation from its mean and with rows of two classes."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, network = encoder, encoder.network
        rows = trials.block(network)
        self.rows, self.module, self.sizes = len(rows), network.module, vocabulary_sizes(network)
        self.tap = Tap(sizes=self.sizes, noise=[torch.ones(())] * network.sites)
        self.labels = torch.arange(len(rows)) % 2
        with Tape() as self.tape:
            sources, written = trials.whole(network, rows), trials.written(network, rows)
            found = candidates(network.run(sources, written, self.tap, labels=self.labels), Tap())
        self.returned = {self.tape.of(tensor): name for name, tensor in found.items()}

    def uncalled(self) -> set[str]:
        return self._trained - self._weights(each for value in self.tape.values for each in value.inputs)

    def idle(self) -> set[str]:
        """The trained weights that lead neither to z nor to a head."""
        return self._trained - self._weights(ancestors([*self._z, *self._heads_ends]))

    def looks_up_labels(self) -> bool:
        made = {each for value in self.tape.values for each in value.inputs if each.tensor is self.labels}
        for value in self.tape.values:
            if made.intersection(value.inputs):
                indexes_weight = value.name == "getitem" and value.inputs[0].tensor.dim() == 2
                if value.name in _CATEGORICAL or (indexes_weight and value.inputs[0].operation is None):
                    return True
                made |= set() if value.tensor.is_floating_point() else {value}
        return False

    def objective(self) -> Objective:
        with torch.enable_grad(), seeded(0, self.encoder.network.weight.device):
            try:
                return self._objective()
            except (RuntimeError, IndexError, MisfitError) as error:
                reason = " ".join(str(error).split())[:120].rstrip(".")
                return Objective(None, f"Its objective could not be followed ({reason}).", True)

    def _objective(self) -> Objective:
        sites = [tuple(map(self.tape.of, (s.mean, s.deviation, s.z))) for s in self.tap.sites]  # type: ignore[arg-type]
        search = Search(self.encoder, sites, self._far_posterior())  # type: ignore[arg-type]
        terms = self._terms(search)
        if not terms:
            if idle := self.idle():
                return Objective(None, f"It computes no KL, and {some(idle)} may belong to a prior.", False)
            return Objective(Prior(), "It computes no KL, and every trained weight is accounted for.", False)
        used = ancestors(terms, self._heads_ends)
        extra = self._weights(used) - self._weights(ancestors(self._z))
        slopes = [
            *terms.values(),
            *([sum(terms.values())] if len(terms) > 1 else []),
        ]  # a KL may come in parts
        for among in ([] if extra else [None]) + [ancestors(terms, {*self._heads_ends, *search.heads})]:
            for parts in filter(None, (search.square(slope, among) for slope in slopes)):  # type: ignore[arg-type]
                if extra <= self._weights(ancestors(value for part in parts for value in part.values)):
                    return Objective(search.prior(parts), "", True, any(part.flow for part in parts))
        name = next(
            (self.returned[term] for term in terms if term in self.returned), "a term that it computes"
        )
        return Objective(
            None,
            f"Apart from any reconstruction, {name} is not the KL of z, as it is drawn, to a Gaussian prior or "
            f"through a flow{f', and it rests on {some(extra)}' if extra else ''}.",
            True,
            bool(extra & self._weights(ancestors(self._heads_ends))),
        )

    def _far_posterior(self) -> dict[Value, Tensor]:
        """New values for the last layers before the posterior, and for the weights that enter it after them."""
        dense = {value for value in self.tape.values if value.name in _DENSE}
        moments = (
            part for site in self.tap.sites for part in (site.mean, site.deviation) if part is not None
        )
        found, heads = ancestors(map(self.tape.of, moments), dense), {}
        for value in dict.fromkeys(each for made in self.tape.values for each in (*made.inputs, made)):
            if value in found and value in dense:
                signs = torch.randint(2, value.tensor.shape) * 2 - 1
                heads[value] = ((FAR + torch.rand(value.tensor.shape)) * signs).to(value.tensor)
            elif value in found and isinstance(value.tensor, nn.Parameter):
                heads[value] = value.tensor.detach().clone()
        return {value: tensor.requires_grad_() for value, tensor in heads.items()}

    def _terms(self, search: Search) -> dict[Value, Tensor]:
        """What the posterior moves besides the heads, with its gradient: the results, and the last sums."""
        decoding, encoding = ancestors(self._heads_ends), ancestors(self._z)
        given = {value: value.tensor.detach() for value in self._heads_ends} | dict(search.heads)
        moved = set(search.heads)
        for value in self.tape.values:
            if value not in self._heads_ends and moved.intersection(value.inputs):
                moved.add(value)
        terms, covered = dict[Value, Tensor](), set[Value]()
        sums = {1, self.rows, self.rows * self.encoder.layouts[0].samples}
        for value in self.tape.values[::-1]:
            if value not in moved or value in encoding or not value.tensor.is_floating_point():
                continue
            is_sum = value.tensor.numel() in sums
            is_last = is_sum and value not in covered and value not in decoding
            if is_last or (value in self.returned and (is_sum or self._is_by_component(value.tensor))):
                slope = search.gradient(replay([value], given)[0].sum())
                if slope.any():  # otherwise annealing has its weight at 0, and the KL stands further back
                    terms[value] = slope
                    covered |= ancestors([value], given)
        return terms

    def _is_by_component(self, tensor: Tensor) -> bool:
        """Whether it has a number for each component of z, and is no way of writing z or its posterior."""
        if all(tensor.numel() != site.z.numel() for site in self.tap.sites):
            return False
        values = tensor.flatten().sort().values
        for mean, deviation, z in self.tap.sites:
            assert deviation is not None
            spread = deviation.abs().expand_as(z)
            for form in (mean, z, spread, spread**2, spread.log(), 2 * spread.log(), torch.ones_like(z)):
                if trials.agree(self.encoder.network, values, form.flatten().sort().values.to(values)):
                    return False
        return True

    @cached_property
    def _heads_ends(self) -> set[Value]:
        """Where a head's prediction is scored or returned: that of the decoder, or of any other."""

        def over_tokens(value: Value) -> bool:
            return bool({*value.tensor.shape} & self.sizes) and value.tensor.shape != self._z[0].tensor.shape

        return {
            value
            for value in self.tape.values
            if value.name.endswith("_loss")
            or "cross_entropy" in value.name
            or (value.name in _OVER_TOKENS and over_tokens(value.inputs[0]))
            or (value in self.returned and over_tokens(value))
        }

    @property
    def _z(self) -> list[Value]:
        return [self.tape.of(site.z) for site in self.tap.sites]

    @property
    def _trained(self) -> set[str]:
        """A stock model brings parts that few use, such as BERT's pooler."""
        weights = dict(self.module.named_parameters())
        trained = {name for name, weight in weights.items() if weight.requires_grad} or set(weights)
        unused = (f"{name}." for name in self.encoder.network.keywords.unused_parts)
        exempt = (*library_parts(self.module), *unused)
        return {name for name in trained if not f"{name}.".startswith(exempt)}

    def _weights(self, values: Iterable[Value]) -> set[str]:
        return weights_among(values, self.module)
