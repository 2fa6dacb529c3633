"""Accounting for a model's objective and for its weights, which says what its rate is measured against."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from vaeprobe.adapters.loading.weights import some
from vaeprobe.adapters.wrapping import dummy_inputs
from vaeprobe.adapters.wrapping.calls import library_parts
from vaeprobe.adapters.wrapping.encoder import Encoder
from vaeprobe.adapters.wrapping.keywords import MisfitError
from vaeprobe.adapters.wrapping.logits import candidates, vocabulary_sizes
from vaeprobe.adapters.wrapping.priors import Search
from vaeprobe.adapters.wrapping.recorder import ForwardRecorder
from vaeprobe.adapters.wrapping.tape import Tape, Value, ancestors, replay, weights_among
from vaeprobe.adapters.wrapping.temporary_state import seeded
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
        rows = dummy_inputs.block(network)
        self.rows, self.module, self.sizes = len(rows), network.module, vocabulary_sizes(network)
        self.recorder = ForwardRecorder(sizes=self.sizes, noise=[torch.ones(())] * network.sites)
        self.labels = torch.arange(len(rows)) % 2
        with Tape() as self.tape:
            sources, written = dummy_inputs.whole(network, rows), dummy_inputs.written(network, rows)
            self.output = network.run(sources, written, self.recorder, labels=self.labels)
            found = candidates(self.output, ForwardRecorder())
        self.returned = {self.tape.of(tensor): name for name, tensor in found.items()}

    def uncalled(self) -> set[str]:
        return self._trained - self._weights(each for value in self.tape.values for each in value.inputs)

    def idle(self) -> set[str]:
        """The trained weights that lead neither to z nor to a head."""
        return self._trained - self._weights(ancestors([*self._z, *self._heads_ends]))

    def encoding(self) -> set[str]:
        """The weights that lead to z."""
        return self._weights(ancestors(self._z))

    def decoding(self) -> set[str]:
        """The weights that lead to a head other than through z."""
        return self._weights(ancestors(self._heads_ends, set(self._z)))

    def normalises_batches(self) -> bool:
        return any(value.name == "batch_norm" for value in ancestors(self._z))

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
        of = self.tape.of
        sites = [
            (of(mean), of(spread), of(z)) for mean, spread, z in self.recorder.sites if spread is not None
        ]
        search = Search(self.encoder, sites, self._far_posterior())
        terms = self._terms(search)
        if not terms:
            if not self.recorder.finished:
                return Objective(
                    None, "Its forward pass could not be run past the reconstruction loss.", False
                )
            if idle := self.idle() | self._fixed_priors(search):
                return Objective(None, f"It computes no KL, and {some(idle)} may belong to a prior.", False)
            return Objective(Prior(), "It computes no KL, and every trained weight is accounted for.", False)
        used = ancestors(terms, self._heads_ends)
        extra = self._weights(used) - self.encoding()
        inside = ancestors(terms, {*self._heads_ends, *search.heads})
        ordered = [value for value in self.tape.values if value in inside]
        wholes = [[term] for term in terms] + [list(terms)] * (len(terms) > 1)  # a KL may come in parts
        # With nothing to be made of, a prior is N(0, σ²I).
        for among, whole in product([ordered] if extra else [[], ordered], wholes):
            parts = search.square(torch.stack([terms[term] for term in whole]).sum(0), among)
            if not parts or not extra <= self._weights(ancestors(x for part in parts for x in part.values)):
                continue
            prior = search.prior(parts)
            # A penalty on the log-variance, added to the usual KL, would pass for a prior of another width.
            if not (any(part.factor != 1 for part in parts) and self._holds_usual_kl(whole, search)):
                return Objective(prior, "", True, any(part.flow for part in parts))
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

    def _holds_usual_kl(self, terms: list[Value], search: Search) -> bool:
        inside = ancestors(terms, {*self._heads_ends, *search.heads}) - {*terms, *self._heads_ends}
        sums = (value for value in inside if self._is_sum(value) and value.operation)
        found = (search.square(slope, []) for value in sums if (slope := self._slope(value, search)).any())
        return any(parts and all(part.factor == 1 for part in parts) for parts in found)

    def _fixed_priors(self, search: Search) -> set[str]:
        """What a caller's KL might rest on: unused buffers of z's size, and returned distributions."""
        reached = {id(value.tensor) for value in ancestors([*self._z, *self._heads_ends])}
        size = sum(torch.Size(layout.kept).numel() for layout in self.encoder.layouts)
        fixed = chain(self.module.named_buffers(), self.module.named_parameters())
        found = {
            name
            for name, tensor in fixed
            if tensor.numel() == size
            and id(tensor) not in reached
            and not f"{name}.".startswith(self._exempt)
            and bool(tensor.any() and (tensor != 1).any())  # zeros and ones would make N(0, I)
        }
        for each in tree_leaves(self.output):
            if isinstance(each := getattr(each, "base_dist", each), torch.distributions.Normal):
                is_posterior = ancestors(map(self.tape.of, (each.loc, each.scale))) & search.heads.keys()
                if not is_posterior and (each.loc.any() or (each.scale != 1).any()):
                    found.add("a distribution that it returns")
        return found

    def _slope(self, value: Value, search: Search) -> Tensor:
        given = {end: end.tensor.detach() for end in self._heads_ends} | dict(search.heads)
        return search.gradient(replay([value], given)[0].sum())

    def _is_sum(self, value: Value) -> bool:
        """Whether it has one number, or one for each text."""
        counts = (1, self.rows, self.rows * self.encoder.layouts[0].samples)
        return value.tensor.is_floating_point() and value.tensor.numel() in counts

    def _far_posterior(self) -> dict[Value, Tensor]:
        """New values for the last layers before the posterior, and for the weights that enter it after them."""
        dense = {value for value in self.tape.values if value.name in _DENSE}
        moments = (
            part for site in self.recorder.sites for part in (site.mean, site.deviation) if part is not None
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
        moved = set(search.heads)
        for value in self.tape.values:
            if value not in self._heads_ends and moved.intersection(value.inputs):
                moved.add(value)
        terms, covered = dict[Value, Tensor](), set[Value]()
        for value in self.tape.values[::-1]:
            if value not in moved or value in encoding or not value.tensor.is_floating_point():
                continue
            is_sum = self._is_sum(value)
            is_last = is_sum and value not in covered and value not in decoding
            if is_last or (value in self.returned and (is_sum or self._is_by_component(value.tensor))):
                slope = self._slope(value, search)
                if slope.any():  # otherwise annealing has its weight at 0, and the KL stands further back
                    terms[value] = slope
                    covered |= ancestors([value], {*self._heads_ends, *search.heads})
        return terms

    def _is_by_component(self, tensor: Tensor) -> bool:
        """Whether it has a number for each component of z, and is no way of writing z or its posterior."""
        if all(tensor.numel() != site.z.numel() for site in self.recorder.sites):
            return False
        values = tensor.flatten().sort().values
        for mean, deviation, z in self.recorder.sites:
            assert deviation is not None
            spread = deviation.abs().expand_as(z)
            for form in (mean, z, spread, spread**2, spread.log(), 2 * spread.log(), torch.ones_like(z)):
                if self.encoder.network.agree(values, form.flatten().sort().values.to(values)):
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
        return [self.tape.of(site.z) for site in self.recorder.sites]

    @property
    def _trained(self) -> set[str]:
        weights = dict(self.module.named_parameters())
        trained = {name for name, weight in weights.items() if weight.requires_grad} or set(weights)
        return {name for name in trained if not f"{name}.".startswith(self._exempt)}

    @cached_property
    def _exempt(self) -> tuple[str, ...]:
        """Prefixes of weights that may go unused. A stock model brings such parts, as BERT does its pooler."""
        return (
            *library_parts(self.module),
            *(f"{name}." for name in self.encoder.network.keywords.unused_parts),
        )

    def _weights(self, values: Iterable[Value]) -> set[str]:
        return weights_among(values, self.module)
