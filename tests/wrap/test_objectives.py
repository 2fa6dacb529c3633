"""A rate is that of the model's own objective, or there is none."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Normal
from torch.nn import functional as F

import vaeprobe
from tests.wrap import objectives, styles
from tests.wrap.styles import WORDS, H, V, Z
from tests.wrap.test_styles import TEXTS, assert_matches, ids_of
from vaeprobe import Corpus, Prior, wrap
from vaeprobe.protocols.distributions import DiagonalGaussian
from vaeprobe.utils.errors import CannotRunError, InputError

ROWS = [" ".join(f"w{word}" for word in row) for row in np.random.default_rng(0).integers(0, 19, (60, 4))]
IDS = torch.stack(list(map(ids_of, ROWS)))


def likelihood(adapter, data=ROWS, **settings):
    return vaeprobe.likelihood(adapter, data=data, samples=8, **settings).runs[0]


@pytest.mark.parametrize("name", objectives.PRIORS)
def test_the_prior_is_the_models_own(name):
    module = objectives.PRIORS[name]().eval()
    adapter, z = wrap(module, WORDS), 2 * torch.randn(9, Z)
    prior = adapter.info.prior
    assert prior is not None, adapter.info.no_prior
    assert any("the model's own KL" in note for note in adapter.info.notes)
    gaussian = DiagonalGaussian.of_prior(prior, z.shape[1:]).log_density(z[None])[0].float()
    found = prior.log_density(z) if prior.log_density else gaussian
    torch.testing.assert_close(found, module.log_prior(z), rtol=2e-4, atol=1e-3)


@pytest.mark.parametrize("kind", [objectives.Learned, objectives.Flow, objectives.QuieterInEvaluation])
@torch.no_grad()
def test_the_rate_is_that_of_many_samples(kind):
    module = kind().eval()
    mean, logvar = module.posterior(IDS)
    q = Normal(mean, (logvar / 2).exp())
    z = q.sample((2000,))
    expected = q.log_prob(z).sum(2).mean() - module.log_prior(z.flatten(0, 1)).mean()
    assert likelihood(wrap(module, WORDS)).value("likelihood.rate") == pytest.approx(float(expected), abs=0.1)


@pytest.mark.parametrize("name", objectives.NO_RATE)
def test_what_cannot_be_squared_has_no_rate_and_is_still_scored(name):
    kind, reason = objectives.NO_RATE[name]
    run = likelihood(wrap(kind(), WORDS))
    assert reason in run.skipped["likelihood.rate"] or name == "a ladder"
    assert any(reason in warning for warning in run.warnings)
    assert not {"likelihood.rate", "likelihood.elbo_nll", "likelihood.iw_nll"} & run.metrics.keys()
    assert run.value("likelihood.reconstruction") > 0


@pytest.mark.parametrize("kind", [objectives.Narrow, objectives.Flow])
def test_inference_mode_hides_no_prior(kind):
    module = kind()
    with torch.inference_mode():
        rate = likelihood(wrap(module, WORDS)).value("likelihood.rate")
    assert rate == pytest.approx(likelihood(wrap(module, WORDS)).value("likelihood.rate"))


def test_a_stated_prior_counts_only_where_the_model_shows_none():
    assert wrap(objectives.PriorOutside(), WORDS, prior=Prior(1.0)).info.prior == Prior(1.0)
    assert wrap(objectives.PriorOutside(), WORDS, unused_parts=["a", "b"]).info.prior == Prior()
    assert wrap(objectives.Standard(), WORDS, prior=Prior(1.0)).info.prior == Prior()
    assert wrap(objectives.Flow(), WORDS, prior=Prior()).info.prior.log_density is not None
    assert wrap(objectives.FlowOutside(), WORDS, prior=Prior()).info.prior is None
    assert wrap(objectives.Standard(), WORDS, prior=None).info.prior is None


def test_a_model_without_a_loss_keeps_its_rate_whatever_its_weights_are_called():
    module = styles.Recurrent()
    module.flow_prior = module.from_z
    assert wrap(module, WORDS).info.prior == Prior()


@pytest.mark.parametrize(("kind", "variance"), [(styles.Recurrent, 1), (objectives.Narrow, 0.09)])
def test_functions_given_by_hand_get_the_prior_of_the_forward_pass(kind, variance):
    prior = wrap(kind(), WORDS, encode=lambda model, batch: model.posterior(batch.ids)).info.prior
    assert torch.as_tensor(prior.logvar).exp().mean() == pytest.approx(variance, rel=1e-3)


@torch.no_grad()
def test_two_latents_stand_end_to_end():
    module = objectives.TwoLevels().eval()
    posterior, (mean, logvar) = wrap(module, WORDS).encode(ROWS), module.posterior(IDS)
    torch.testing.assert_close(posterior.mean, mean.roll(2, 1))
    torch.testing.assert_close(posterior.logvar, logvar.roll(2, 1))


@torch.no_grad()
def test_a_ladder_is_sampled_level_by_level():
    module, uniform = objectives.Ladder().eval(), torch.rand(len(ROWS), Z)
    noise, (mean, logvar) = torch.special.ndtri(uniform), module.posterior(IDS)
    upper = mean[:, 3:] + noise[:, :2] * (logvar[:, 3:] / 2).exp()
    lower = module.lower(mean, logvar, upper)[0] + noise[:, 2:] * (logvar[:, :3] / 2).exp()
    z = wrap(module, WORDS).sample_latent(ROWS, lambda count: uniform)
    torch.testing.assert_close(z, torch.cat([upper, lower], 1))


@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        (objectives.Quantising, {}),
        (objectives.Quantising, {"latent": "snap"}),
        (objectives.Residual, {}),
        (objectives.Rounding, {}),
    ],
)
@torch.no_grad()
def test_codes_have_their_rate_and_their_usage(kind, keywords):
    module = kind().eval()
    adapter, codes = wrap(module, WORDS, **keywords), module.quantise(IDS)[1]
    assert adapter.encode(ROWS).codes.long().equal(codes)
    run = likelihood(adapter)
    assert run.value("likelihood.rate") == pytest.approx(float(module.rate))
    loss = F.cross_entropy(module(IDS).transpose(1, 2), IDS[:, 1:], reduction="sum") / len(IDS)
    assert run.value("likelihood.reconstruction") == pytest.approx(float(loss), rel=1e-4)
    if kind is not objectives.Residual:
        assert run.value("likelihood.codebook_use") == pytest.approx(
            len(codes.unique()) / math.exp(module.rate / 3)
        )


def test_codes_that_do_not_settle_z_have_no_rate():
    class Leaky(objectives.Quantising):
        def quantise(self, x):
            return super().quantise(x)[0] + self.to_mean(self.summary(x)).view(-1, 3, 2), None

        def code(self, x):
            return self.quantise(x)[0]

        def forward(self, x):
            return self.write(self.code(x).flatten(1), x[:, :-1])

    assert "likelihood.rate" not in likelihood(wrap(Leaky(), WORDS, latent="code")).metrics


class TwoHeads(styles.Recurrent):
    """The loss inside is that of a second head. The caller scores the logits that come back."""

    ahead = 1

    def __init__(self):
        super().__init__()
        self.second = nn.Linear(H, V)

    def forward(self, x):
        z = self.sample(*self.posterior(x))
        guess = self.second(self.embed(x[:, : -self.ahead]) + self.from_z(z)[:, None])
        return F.cross_entropy(guess.transpose(1, 2), x[:, self.ahead :]), self.write(z, x[:, :-1])


def test_a_head_that_looks_further_ahead_is_not_the_decoder():
    module = TwoHeads()
    module.ahead = 2
    assert_matches(wrap(module, WORDS), module)


def test_of_two_heads_that_could_generate_neither_is_guessed():
    with pytest.raises(InputError, match=r"`out` and `second`.*output_layer='out'"):
        wrap(module := TwoHeads(), WORDS)
    assert_matches(wrap(module, WORDS, output_layer="out"), module)


def test_a_model_that_writes_no_tokens_keeps_its_encoder():
    class Vectors(objectives.Narrow):
        def reconstruction(self, z, x):
            return F.mse_loss(self.from_z(z), self.embed(x).mean(1))

    run = likelihood(wrap(module := Vectors().eval(), WORDS))
    mean, logvar = module.posterior(IDS)
    kl = torch.distributions.kl_divergence(Normal(mean, (logvar / 2).exp()), Normal(0.0, 0.3))
    assert run.value("likelihood.rate") == pytest.approx(kl.sum(1).mean().item(), rel=1e-3)
    assert "writes no tokens" in run.skipped["likelihood.reconstruction"]


CONDITIONAL = [objectives.Conditional, *objectives.Conditional.__subclasses__()]


@pytest.mark.parametrize("kind", CONDITIONAL)
@torch.no_grad()
def test_each_row_gets_its_label(kind):
    module, texts = kind().eval(), [*ROWS[:9], ROWS[0]]  # one text has two labels
    ids, labels = torch.stack(list(map(ids_of, texts))), torch.tensor([0, 1, 2] * 3 + [2])
    adapter = wrap(module, WORDS, label_order=["low", "mid", "high"])
    data = Corpus.of(
        test=[(text, ["low", "mid", "high"][at]) for text, at in zip(texts, labels, strict=True)]
    )
    rows = vaeprobe.export(adapter, data=data, use="mu")
    z = module.posterior(ids)[0] + (0 if kind is objectives.ConditionalEncoder else module.classes(labels))
    expected = F.cross_entropy(module.write(z, ids[:, :-1]).transpose(1, 2), ids[:, 1:], reduction="none")
    np.testing.assert_allclose(np.stack(rows.token_nll), expected, atol=1e-4)
    assert any("z is judged beside it" in warning for warning in likelihood(adapter, data).warnings)


@pytest.mark.parametrize("kind", [objectives.Conditional, objectives.ConditionalEncoder])
@torch.no_grad()
def test_a_swapped_z_leaves_the_decoder_its_own_label(kind):
    """The encoder ignores the text. So a swap costs nothing, unless z itself carries the other text's label."""
    module = kind().eval()
    for layer in (module.to_mean, module.to_logvar):
        layer.weight.mul_(1e-4)
    texts = [" ".join(f"w{word}" for word in row) for row in np.random.default_rng(0).integers(0, 3, (60, 6))]
    module.out.bias[ids_of("w0 w1 w2")[1:]] += 5  # so that it fits these texts
    data = Corpus.of(test=[(text, str(at % 3)) for at, text in enumerate(texts)])
    run = vaeprobe.verdict(wrap(module, WORDS), data=data, per_class=5).runs[0]
    cost = run.metrics["verdict.swap_cost"]
    assert (cost.high - cost.low < 1e-3) == (kind is objectives.Conditional)


@pytest.mark.parametrize("kind", [objectives.Conditional, objectives.ConditionalEncoder])
@pytest.mark.parametrize("probe", [vaeprobe.saliency, vaeprobe.robustness])
def test_a_text_that_a_probe_makes_keeps_its_rows_label(kind, probe):
    """With one label throughout, the numbers are those of a twin that has it built in."""

    class Twin(kind):
        def forward(self, x):
            return super().forward(x, x.new_full((len(x),), 2))

    module, twin = kind().eval(), Twin().eval()
    module.out.bias.data[styles.PAD] = -20  # as after training, it writes no padding
    twin.load_state_dict(module.state_dict())
    data = Corpus.of(test=[(text, "2") for text in ROWS])
    told, built_in = (probe(wrap(each, WORDS), data=data).runs[0].metrics for each in (module, twin))
    assert built_in and {name: x.value for name, x in told.items()} == pytest.approx(
        {name: x.value for name, x in built_in.items()}, abs=1e-5
    )


@torch.no_grad()
def test_a_label_that_only_the_encoder_is_told_is_in_z_and_not_in_the_control():
    module = objectives.ConditionalEncoder().eval()
    module.classes.weight.copy_(20 * torch.eye(3, Z))
    words = np.random.default_rng(0).integers(0, 19, (600, 6))
    labels = np.random.default_rng(1).integers(0, 3, 600)
    rows = [(" ".join(f"w{x}" for x in row), str(label)) for row, label in zip(words, labels, strict=True)]
    found = vaeprobe.content(wrap(module, WORDS), data=Corpus.of(train=rows[:400], test=rows[400:]))
    metrics = found.runs[0].metrics
    assert metrics["content.label_left"].value == pytest.approx(math.log(3), abs=0.1)
    assert metrics["content.label_left_control"].value == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (ROWS, "the data has none"),
        ([("w1", "good")], "label 'good'.*label_order"),
        ([("w1", "3")], "label '3'.*label_order"),
    ],
)
def test_a_label_is_never_guessed(data, message):
    adapter = wrap(objectives.Conditional(), WORDS)
    with pytest.raises(InputError, match=message):
        likelihood(adapter, data)
    with pytest.raises(CannotRunError, match="label"):
        adapter.start(torch.zeros(1, Z), ["w1"])


def test_an_argument_that_is_left_out_may_not_leave_weights_unused():
    class Styled(styles.Recurrent):
        def forward(self, x, style=None):
            z = self.sample(*self.posterior(x))
            return self.write(z if style is None else z + self.styling(style), x[:, :-1])

    module = Styled()
    module.styling = nn.Linear(4, Z)
    with pytest.raises(InputError, match=r"Without `style`.*styling.bias.*unused_parts=\['styling'\]"):
        wrap(module, WORDS)
    assert_matches(wrap(module, WORDS, unused_parts=["styling"]), module)


class OverPadding(styles.Recurrent):
    def summary(self, x, lengths=None):
        return self.encoder(self.embed(x))[1][0]


def test_padding_that_changes_z_is_asked_for():
    with pytest.raises(InputError, match=r"pad_batch=32.*pad_to=64.*pad_to=False"):
        wrap(OverPadding(), WORDS)


@pytest.mark.parametrize(
    ("keywords", "width"),
    [({"pad_to": False}, 0), ({"pad_to": 14}, 14), ({"pad_batch": 3}, 6), ({"pad_batch": 32}, 11)],
)
@torch.no_grad()
def test_texts_are_padded_as_in_training(keywords, width):
    """Of TEXTS, five in six have 6 tokens or fewer, so most batches of three are no wider."""
    adapter = wrap(module := OverPadding().eval(), WORDS, **keywords)
    padded = [F.pad(ids, (0, max(0, width - len(ids))), value=styles.PAD) for ids in map(ids_of, TEXTS)]
    expected = torch.cat([module.posterior(ids[None])[0] for ids in padded])
    np.testing.assert_allclose(vaeprobe.export(adapter, data=TEXTS, use="mu").mean, expected, atol=1e-5)
    diagnosis = vaeprobe.doctor(adapter, data=TEXTS)
    assert diagnosis["padding"].status == "warning" and not any(
        "Padding" in each for each in diagnosis.warnings
    )


def test_a_padding_that_training_cannot_have_used_is_refused():
    module = OverPadding()
    optimizer, ids = torch.optim.Adam(module.parameters(), 0.02), IDS[:20]
    for _ in range(150):
        optimizer.zero_grad()
        F.cross_entropy(module(ids, None)[0].transpose(1, 2), ids[:, 1:]).backward()
        optimizer.step()
    assert "likelihood.reconstruction" in likelihood(wrap(module, WORDS, pad_to=False), ROWS[:20]).metrics
    with pytest.raises(InputError, match=r"cannot have padded as was given.*, and 0\.\d with pad_"):
        likelihood(wrap(module, WORDS, pad_to=24), ROWS[:20])
