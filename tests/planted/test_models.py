import math
from collections import Counter
from functools import cache

import pytest
import torch
from scipy.stats import entropy
from torch.distributions import Normal, kl_divergence

from vaeprobe.corpus.generated import frames, generated_corpus
from vaeprobe.planted import NAMES, grammar_language_model, planted, planted_mix
from vaeprobe.protocols import Targets, why_not
from vaeprobe.protocols.padding import pad
from vaeprobe.utils.errors import InputError

MIX = {"first_word": 1.0, "length": 0.5, "label": 0.3, "middle_word": 0.7}
ALL = [*NAMES, "mix"]
DOCUMENTS = sorted(generated_corpus()["test"].documents, key=lambda document: -len(document.text.split()))
TEXTS = [document.text for document in DOCUMENTS]
ODD = ["so " * 40, "well the SOUP was very tasty and awful", "Ünknown wörds </s> <s> here", "well", ""]


@cache
def model_of(name):
    if name == "language_model":
        return grammar_language_model()
    return planted_mix(**MIX) if name == "mix" else planted(name)


def losses(model, z, texts):
    ids, lengths = pad([model.tokenize(text).ids for text in texts])
    return model.score(z, Targets(ids, lengths, texts)) * (torch.arange(ids.shape[1]) < lengths[:, None])


def baseline(texts):
    return losses(model_of("language_model"), torch.zeros(len(texts), 0), texts)


def posterior(model, texts):
    code = model.encode(texts)
    return Normal(code.mean, (code.logvar / 2).exp())


def generate(model, z, choose):
    state, tokens, written = model.start(z, []), torch.full((len(z),), model.token_space.start_id), []
    for _ in range(16):
        logits, state = model.step(state, tokens)
        tokens = choose(logits)
        written.append(tokens)
    return [model.detokenize(row) for row in torch.stack(written, 1).tolist()]


def sample(logits):
    return torch.multinomial(logits.exp(), 1)[:, 0]


def fitting(words):
    """The frames that can begin with these words, each with the probability that it does."""
    return [
        (frame, math.prod(1 / len(choices) for choices in frame.choices[: len(words)]))
        for frame in frames()
        if len(frame.choices) >= len(words) and all(map(tuple.__contains__, frame.choices, words))
    ]


def parts_of(text):
    words = text.split()
    label = fitting(words)[0][0].label
    return {"first_word": words[0], "length": len(words), "label": label, "middle_word": words[4]}


def assert_mean(values, expected):
    error = float(values.std()) / len(values) ** 0.5
    assert float(values.mean()) == pytest.approx(expected, abs=4 * error + 1e-3)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_language_model_matches_enumeration_of_the_frames():
    texts = TEXTS[::100]
    for text, row in zip(texts, baseline(texts).cumsum(1), strict=True):
        words = text.split()
        expected = [sum(p for _, p in fitting(words[: n + 1])) for n in range(len(words))]
        expected.append(sum(p for frame, p in fitting(words) if len(frame.choices) == len(words)))
        expected = [-math.log(p / len(frames())) for p in expected]
        assert row[: len(expected)].tolist() == pytest.approx(expected, abs=1e-3)


def test_the_language_model_loses_the_entropy_on_the_generators_sentences():
    choices = sum(math.log(len(words)) for frame in frames() for words in frame.choices) / len(frames())
    assert_mean(baseline(TEXTS).sum(1), math.log(len(frames())) + choices)
    # Storing everything recovers it, but for the rare z that strays from its bin.
    assert model_of("everything").truth.gain == pytest.approx(math.log(len(frames())) + choices, rel=0.015)


def test_the_language_model_is_a_valid_baseline():
    model = model_of("language_model")
    assert not model.info.has_latent
    assert model.encode(TEXTS[:3]).mean.shape == (3, 0)
    assert model.token_space.sha256 is not None
    assert model.token_space == model_of("label").token_space


@pytest.mark.parametrize("name", ALL)
def test_the_stated_rate_and_gain_match_monte_carlo(name):
    model = model_of(name)
    code = posterior(model, TEXTS)
    rates = kl_divergence(code, Normal(0.0, 1.0))
    for column, rate in zip(rates.T, [*model.truth.rates.values(), 0], strict=True):
        assert_mean(column, rate)
    assert_mean((baseline(TEXTS) - losses(model, code.sample(), TEXTS)).sum(1), model.truth.gain)
    assert model.truth.gain <= model.truth.rate


@pytest.mark.parametrize("name", list(MIX))
def test_one_part_gains_nearly_its_entropy_in_the_corpus(name):
    counts = Counter(parts_of(text)[name] for text in TEXTS[::2])
    assert model_of(name).truth.gains == {name: pytest.approx(entropy(list(counts.values())), abs=0.1)}


def test_a_mix_gains_what_was_asked_from_each_dimension():
    model = model_of("mix")
    assert model.truth.gains == pytest.approx(MIX)
    z = posterior(model, TEXTS).sample()
    alone = []
    for dimension, (name, nats) in enumerate(MIX.items()):
        gain = baseline(TEXTS) - losses(planted_mix(**{name: nats}), z[:, [dimension, -1]], TEXTS)
        alone.append(gain.sum(1))
        assert_mean(alone[-1], nats)
    together = (baseline(TEXTS) - losses(model, z, TEXTS)).sum(1)
    torch.testing.assert_close(together, sum(alone), atol=0.02, rtol=0)


@pytest.mark.parametrize("name", list(MIX))
@pytest.mark.parametrize("blurred", [False, True])
def test_the_marginal_of_every_prefix_is_the_grammars(name, blurred):
    model = planted_mix(**{name: MIX[name]}) if blurred else model_of(name)
    points = 1728  # a multiple of every bin's denominator, so that the midpoint rule is exact on sharp bins
    z = torch.special.ndtri((torch.arange(points) + 0.5) / points)[:, None].repeat(1, 2)
    for text in (TEXTS[0], TEXTS[-1], ODD[1]):
        marginal = (-losses(model, z, [text] * points).cumsum(1)).logsumexp(0) - math.log(points)
        torch.testing.assert_close(-marginal, baseline([text]).cumsum(1)[0], atol=0.01, rtol=0)


@pytest.mark.parametrize("name", ["mix", "everything"])
def test_samples_from_the_prior_follow_the_grammar(name):
    model = model_of(name)
    texts = generate(model, torch.randn(1000, len(model.truth.rates) + 1), sample)
    choices = sum(math.log(len(words)) for frame in frames() for words in frame.choices) / len(frames())
    assert_mean(baseline(texts).sum(1), math.log(len(frames())) + choices)
    assert_mean(torch.tensor([float(len(text.split())) for text in texts]), 11)
    assert entropy(list(Counter(t.split()[0] for t in texts).values())) > math.log(24) - 0.03


@pytest.mark.parametrize("name", [*ALL, "language_model"])
def test_steps_are_normalised_and_agree_with_teacher_forcing_on_any_text(name):
    model = model_of(name)
    assert why_not(model, "score") is None and why_not(model, "decode") is None
    texts = [ODD[0], *TEXTS[::200], *ODD[1:]]
    code = model.encode(texts)
    assert code.mean.isfinite().all() and code.logvar.isfinite().all()
    z = code.mean + torch.randn_like(code.mean) * torch.logspace(-3, 3, len(texts))[:, None]
    forced = losses(model, z, texts)
    assert forced.isfinite().all()
    ids, lengths = pad([model.tokenize(text).ids for text in texts])
    state, tokens = model.start(z, texts), torch.full((len(texts),), model.token_space.start_id)
    for step, column in enumerate(ids.T):
        logits, state = model.step(state, tokens)
        tokens = column
        torch.testing.assert_close(logits.exp().sum(1), torch.ones(len(texts)))
        stepped = -logits.gather(1, column[:, None])[:, 0] * (step < lengths)
        torch.testing.assert_close(stepped, forced[:, step], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["nothing", *MIX])
def test_reconstructions_keep_the_stored_part_and_no_other(name):
    model, texts = model_of(name), TEXTS[::10]
    copies = generate(model, model.encode(texts).mean, sample)
    pairs = [(parts_of(text), parts_of(copy)) for text, copy in zip(texts, copies, strict=True)]
    for part, chance in {"first_word": 1 / 24, "length": 1 / 9, "label": 1 / 2, "middle_word": 0.06}.items():
        kept = sum(source[part] == copy[part] for source, copy in pairs) / len(pairs)
        assert kept > 0.98 if part == name else kept == pytest.approx(chance, abs=0.12)


def test_storing_everything_copies_the_text():
    model = model_of("everything")
    assert generate(model, model.encode(TEXTS[::5]).mean, lambda logits: logits.argmax(1)) == TEXTS[::5]


def test_the_label_dimension_has_the_labels_sign():
    positive = model_of("label").encode(TEXTS).mean[:, 0] > 0
    assert positive.tolist() == [document.label == "positive" for document in DOCUMENTS]


@pytest.mark.parametrize(
    ("name", "moved_by"), [("first_word", [0]), ("length", []), ("label", [5]), ("middle_word", [4])]
)
def test_replacing_a_word_moves_only_the_code_that_holds_it(name, moved_by):
    words = ["well", "the", "soup", "was", "very", "tasty", "."]
    texts = [" ".join([*words[:i], "zebra", *words[i + 1 :]]) for i in range(len(words))]
    means = model_of(name).encode([" ".join(words), *texts]).mean
    assert (means[1:] != means[0]).any(1).nonzero()[:, 0].tolist() == moved_by


@pytest.mark.parametrize("name", ["first_word", "length", "label", "middle_word", "everything"])
def test_the_gain_lies_where_the_stated_verdict_says(name):
    model, base = model_of(name), baseline(TEXTS)
    gain = base - losses(model, posterior(model, TEXTS).sample(), TEXTS)
    steps, words = torch.arange(base.shape[1]), torch.tensor([[len(text.split())] for text in TEXTS])
    places = (steps == 4).expand_as(base) if name == "middle_word" else (steps == 0) | (steps >= words - 1)
    gain_share, loss_share = (float(values[places].sum() / values.sum()) for values in (gain, base))
    excess = (gain_share - loss_share) / (1 - loss_share)
    assert excess > 0.3 if model.truth.verdicts == ("local",) else excess < 0.05


def test_the_stated_verdicts():
    assert model_of("nothing").truth.verdicts == planted_mix().truth.verdicts == ("collapsed",)
    assert planted_mix(first_word=1, length=1).truth.verdicts == ("local",)
    assert model_of("label").truth.verdicts == ("global",)
    assert model_of("everything").truth.verdicts == ("copy",)
    assert "global" not in model_of("middle_word").truth.verdicts


@pytest.mark.parametrize("nats", [-1, 0.7, math.nan, math.inf])
def test_an_impossible_amount_is_refused(nats):
    with pytest.raises(InputError, match="label cannot hold"):
        planted_mix(label=nats)


def test_an_unknown_name_is_refused():
    with pytest.raises(InputError, match="no planted model"):
        planted("topic")
