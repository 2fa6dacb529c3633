"""Text VAEs with all kinds of objective.

Each has `log_prior(z)`, written with torch's distributions and apart from its forward pass.
"""

import torch
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

from tests.wrap.styles import PAD, H, Recurrent, V, Z


def gaussian_kl(mean, logvar, prior_mean=0.0, prior_logvar=None):
    if prior_logvar is None:
        return (mean.pow(2) + logvar.exp() - logvar - 1) / 2
    return (prior_logvar - logvar + (logvar.exp() + (mean - prior_mean) ** 2) / prior_logvar.exp() - 1) / 2


class Standard(Recurrent):
    def penalty(self, mean, logvar, z):
        return gaussian_kl(mean, logvar).sum(1).mean()

    def reconstruction(self, z, x):
        return F.cross_entropy(self.write(z, x[:, :-1]).transpose(1, 2), x[:, 1:], ignore_index=PAD)

    def forward(self, x):
        mean, logvar = self.posterior(x)
        z = self.sample(mean, logvar)
        return self.reconstruction(z, x) + self.penalty(mean, logvar, z)

    def log_prior(self, z):
        return Normal(0.0, 1.0).log_prob(z).sum(1)


def penalised(penalty, base=Standard):
    return type("Penalised", (base,), {"penalty": lambda self, *parts: penalty(self, *parts)})


def _in_place(model, mean, logvar, z):
    return mean.pow(2).add_(logvar.exp()).mul_(-1).add_(1).add_(logvar).sum().mul_(-0.5)


STANDARD = {
    "plain": Standard,
    "weighted": penalised(lambda m, mean, logvar, z: 1e-3 * gaussian_kl(mean, logvar).mean()),
    "annealed to nothing": penalised(lambda m, mean, logvar, z: 0.0 * gaussian_kl(mean, logvar).sum()),
    "free bits": penalised(lambda m, mean, logvar, z: gaussian_kl(mean, logvar).sum(1).mean().clamp(min=8)),
    "free bits by component": penalised(
        lambda m, mean, logvar, z: gaussian_kl(mean, logvar).mean(0).clamp(min=2).sum()
    ),
    "free bits in Python": penalised(
        lambda m, mean, logvar, z: max(gaussian_kl(mean, logvar).sum(1).mean(), 8)
    ),
    "a capacity": penalised(
        lambda m, mean, logvar, z: 5 * (gaussian_kl(mean, logvar).sum(1).mean() - 900).abs()
    ),
    "in place": penalised(_in_place),
    "sampled": penalised(
        lambda m, mean, logvar, z: (
            Normal(mean, (logvar / 2).exp()).log_prob(z) - Normal(0.0, 1.0).log_prob(z)
        ).sum()
    ),
}


class Narrow(Standard):
    """The prior's deviation is a number in the code."""

    def penalty(self, mean, logvar, z):
        return ((mean**2 + logvar.exp()) / 0.18 - logvar / 2).sum(1).mean()

    def log_prior(self, z):
        return Normal(0.0, 0.3).log_prob(z).sum(1)


class Learned(Standard):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Parameter(torch.randn(Z)), nn.Parameter(torch.randn(Z))

    def penalty(self, mean, logvar, z):
        return 0.3 * gaussian_kl(mean, logvar, self.a, self.b).sum(1).mean().clamp(min=30)

    def log_prior(self, z):
        return Normal(self.a, (self.b / 2).exp()).log_prob(z).sum(1)


class NotYetLearned(Learned):
    def __init__(self):
        super().__init__()
        self.a.data.zero_(), self.b.data.zero_()


class ByDistributions(Learned):
    """It returns its KL by component, beside the logits."""

    def forward(self, x):
        mean, logvar = self.posterior(x)
        q = Normal(mean, (logvar / 2).exp())
        return self.write(q.rsample(), x[:, :-1]), kl_divergence(q, Normal(self.a, (self.b / 2).exp()))


class InAnotherMethod(Narrow):
    def forward(self, x):
        return self.write(self.sample(*self.posterior(x)), x[:, :-1])

    def training_step(self, batch, index):
        return Narrow.forward(self, batch)


class Flow(Standard):
    """Two affine couplings, and then N(0, I)."""

    def __init__(self):
        super().__init__()
        self.steps = nn.ModuleList(nn.Linear(2, 6) for _ in range(2))

    def moved(self, z):
        log_volume = 0
        for step in self.steps:
            shift, log_scale = step(z[:, :2]).tanh().chunk(2, 1)
            z, log_volume = (
                torch.cat([z[:, 2:] * log_scale.exp() + shift, z[:, :2]], 1),
                log_volume + log_scale.sum(1),
            )
        return z, log_volume

    def forward(self, x):
        mean, logvar = self.posterior(x)
        z, log_volume = self.moved(drawn := self.sample(mean, logvar))
        log_q = Normal(mean, (logvar / 2).exp()).log_prob(drawn).sum(1) - log_volume
        return self.reconstruction(z, x), log_q + z.square().sum(1) / 2

    def log_prior(self, z):
        z, log_volume = self.moved(z)
        return super().log_prior(z) + log_volume


class TwoLevels(Standard):
    """The prior of z's first three components rests on the last two."""

    def __init__(self):
        super().__init__()
        self.down = nn.Linear(2, 6)

    def lower(self, mean, logvar, upper):
        return mean[:, :3], logvar[:, :3]

    def forward(self, x):
        mean, logvar = self.posterior(x)
        upper = self.sample(mean[:, 3:], logvar[:, 3:])
        lower = self.lower(mean, logvar, upper)
        loss = self.reconstruction(torch.cat([upper, self.sample(*lower)], 1), x)
        kl = gaussian_kl(*lower, *self.down(upper).chunk(2, 1))
        return loss, gaussian_kl(mean[:, 3:], logvar[:, 3:]).sum(), kl.sum()

    def log_prior(self, z):
        mean, logvar = self.down(z[:, :2]).chunk(2, 1)
        return super().log_prior(z[:, :2]) + Normal(mean, (logvar / 2).exp()).log_prob(z[:, 2:]).sum(1)


class Ladder(TwoLevels):
    """The lower posterior rests on the upper sample too."""

    def lower(self, mean, logvar, upper):
        return mean[:, :3] + self.down(upper)[:, :3], logvar[:, :3]


class Classifying(Standard):
    """A second head predicts the parity of the first word."""

    def __init__(self):
        super().__init__()
        self.prior_like_name = nn.Linear(Z, 2)

    def reconstruction(self, z, x):
        return super().reconstruction(z, x) + F.cross_entropy(self.prior_like_name(z), x[:, 1] % 2)


class QuieterInEvaluation(Standard):
    def sample(self, mean, logvar):
        return mean + torch.randn_like(mean) * (logvar / 2).exp() * (1.0 if self.training else 0.1)


class KlBesidePenalty(Standard):
    def forward(self, x):
        mean, logvar = self.posterior(x)
        kl = gaussian_kl(mean, logvar).sum()
        return {"kl": kl, "loss": self.reconstruction(self.sample(mean, logvar), x) + kl + 0.2 * logvar.sum()}


PRIORS = {
    "the KL beside a penalty": KlBesidePenalty,
    **STANDARD,
    **{
        kind.__name__: kind
        for kind in (
            Narrow,
            Learned,
            NotYetLearned,
            ByDistributions,
            InAnotherMethod,
            Flow,
            TwoLevels,
            Classifying,
            QuieterInEvaluation,
        )
    },
}


class Mixture(Learned):
    def penalty(self, mean, logvar, z):
        parts = torch.stack([Normal(centre, 1.0).log_prob(z).sum(1) for centre in (self.a, self.b)])
        return -(logvar.sum(1) / 2 + parts.logsumexp(0)).mean()


class ByFirstWord(Standard):
    """Its prior is another for each text."""

    def __init__(self):
        super().__init__()
        self.centres = nn.Parameter(torch.randn(V, Z))

    def forward(self, x):
        mean, logvar = self.posterior(x)
        return self.reconstruction(self.sample(mean, logvar), x), gaussian_kl(
            mean - self.centres[x[:, 1]], logvar
        ).sum()


class SmallNoise(Standard):
    """The KL is not that of the z that it draws."""

    def sample(self, mean, logvar):
        return mean + 0.01 * torch.randn_like(mean) * (logvar / 2).exp()


class PriorOutside(Learned):
    """It leaves its KL to the caller."""

    def forward(self, x):
        mean, logvar = self.posterior(x)
        return self.write(self.sample(mean, logvar), x[:, :-1]), mean, logvar


class FlowOutside(Flow):
    def forward(self, x):
        mean, logvar = self.posterior(x)
        z, log_volume = self.moved(self.sample(mean, logvar))
        return self.write(z, x[:, :-1]), gaussian_kl(mean, logvar).sum(), log_volume


class BufferOutside(PriorOutside):
    def __init__(self):
        Standard.__init__(self)
        self.register_buffer("width", torch.full((Z,), 0.3))


class DistributionOutside(Standard):
    def forward(self, x):
        mean, logvar = self.posterior(x)
        q = Normal(mean, (logvar / 2).exp())
        return self.write(q.rsample(), x[:, :-1]), q, Normal(0.0, 0.3)


class VariancePenalty(Standard):
    def penalty(self, mean, logvar, z):
        return gaussian_kl(mean, logvar).sum() + 0.2 * logvar.sum()


class FixedSpread(Standard):
    """Its prior cannot be told from a weight on the usual KL."""

    def sample(self, mean, logvar):
        return mean + 0.5 * torch.randn_like(mean)

    def penalty(self, mean, logvar, z):
        return mean.square().sum() / 0.18


NO_RATE = {
    "a KL that needs a trainer": (
        penalised(lambda m, mean, logvar, z: m.trainer.kl),
        "could not be run past",
    ),
    "a buffer for the caller's KL": (BufferOutside, "width may belong to a prior"),
    "a distribution for the caller's KL": (DistributionOutside, "a distribution that it returns"),
    "a penalty on the variance": (VariancePenalty, "is not the KL"),
    "a fixed spread": (FixedSpread, "is not the KL"),
    "a mixture": (Mixture, "rests on a, b"),
    "a prior for each text": (ByFirstWord, "rests on centres"),
    "small noise": (SmallNoise, "is not the KL"),
    "an idle prior": (PriorOutside, "a, b may belong to a prior"),
    "a flow apart from the KL": (FlowOutside, "rests on steps"),
    "a penalty on the mean": (penalised(lambda m, mean, logvar, z: mean.abs().sum()), "is not the KL"),
    "a ladder": (Ladder, "rests on another's sample"),
}


class Nearest(nn.Module):
    def __init__(self, entries=7):
        super().__init__()
        self.book = nn.Parameter(torch.randn(entries, 2) / 3)

    def forward(self, raw):
        codes = (raw[..., None, :] - self.book).square().sum(-1).argmin(-1)
        return F.mse_loss(self.book[codes], raw), raw + (self.book[codes] - raw).detach(), codes


class Quantising(Recurrent):
    """Three codes a text. `quantise` gives z and the codes."""

    rate = 3 * torch.tensor(7.0).log()

    def __init__(self):
        super().__init__()
        self.to_mean, self.to_logvar, self.from_z = nn.Linear(H, 6), None, nn.Linear(6, H)
        self.to_mean.weight.data *= 5
        self.snap = Nearest()

    def quantise(self, x):
        return self.snap(self.to_mean(self.summary(x)).view(-1, 3, 2))[1:]

    def forward(self, x):
        return self.write(self.quantise(x)[0].flatten(1), x[:, :-1])


class Residual(Quantising):
    rate = 3 * torch.tensor(7.0 * 4).log()

    def __init__(self):
        super().__init__()
        self.again = Nearest(4)

    def quantise(self, x):
        raw = self.to_mean(self.summary(x)).view(-1, 3, 2)
        _, first, codes = self.snap(raw)
        _, second, more = self.again(raw - first)
        return first + second, torch.cat([codes, more], 1)


class Rounding(Quantising):
    """Each of three vectors has one component of three levels and one of five."""

    rate = 3 * torch.tensor(15.0).log()

    def quantise(self, x):
        bounded = self.to_mean(self.summary(x)).view(-1, 3, 2).tanh() * torch.tensor([1.0, 2.0])
        z = bounded + (bounded.round() - bounded).detach()
        return z, (bounded.round() @ torch.tensor([1.0, 3.0]) + 7).long()


class Conditional(Standard):
    """The decoder is told the class."""

    def __init__(self):
        super().__init__()
        self.classes = nn.Embedding(3, Z)

    def forward(self, x, labels):
        return self.reconstruction(self.sample(*self.posterior(x)) + self.classes(labels), x)


class OptionalCondition(Conditional):
    def forward(self, x, topic=None):
        return self.reconstruction(
            self.sample(*self.posterior(x)) + (0 if topic is None else self.classes(topic)), x
        )


class FirstClassByDefault(Conditional):
    def forward(self, x, topic=None):
        return super().forward(x, torch.zeros(len(x), dtype=torch.long) if topic is None else topic)


class ConditionInTheBatch(Conditional):
    def forward(self, batch):
        return super().forward(*batch)


class ConditionAsField(Conditional):
    def forward(self, batch):
        return super().forward(batch["input_ids"], batch["topic"])


class ConditionalEncoder(Conditional):
    def forward(self, x, labels):
        mean, logvar = self.posterior(x)
        return self.reconstruction(self.sample(mean - self.classes(labels), logvar) + self.classes(labels), x)
