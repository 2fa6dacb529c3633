"""Each check has a model that is broken in just that way."""

import math
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn import functional

from tests.adapters.builders import TEXTS, WORDS
from vaeprobe.api.doctor import check_adapter, diagnose
from vaeprobe.checks import preflight
from vaeprobe.planted import NAMES, planted
from vaeprobe.protocols import END, ModelInfo, Posterior, Tokens, TokenSpace
from vaeprobe.protocols.padding import pad
from vaeprobe.utils.errors import CheckFailedError, InputError

VOCABULARY = ["<s>", "</s>", "<unk>", *WORDS, *(f"unused{i}" for i in range(40))]


class Sound(nn.Module):
    token_space = TokenSpace(len(VOCABULARY), start_id=0, end_id=1, unknown_id=2)

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Embedding(len(VOCABULARY), 8)
        self.head = nn.Linear(8, 16)
        self.rnn = nn.GRU(8, 8, batch_first=True)
        self.output = nn.Linear(8, len(VOCABULARY))
        self.output.bias.data[3 + len(WORDS) :] = -5  # better than a uniform guess
        self.output.bias.data[:2] = -1

    def tokenize(self, text):
        words = text.split()
        ids = [VOCABULARY.index(word) if word in VOCABULARY else 2 for word in words]
        return Tokens(words, [*ids, 1], [*range(len(words)), END])

    def pooled(self, texts):
        return torch.stack([self.embed(torch.tensor(self.tokenize(text).ids)).mean(0) for text in texts])

    def encode(self, texts):
        return Posterior(*self.head(self.pooled(texts)).chunk(2, 1))

    def inputs(self, targets):
        return self.embed(functional.pad(targets.ids[:, :-1], (1, 0)))

    def features(self, z, targets):
        return self.rnn(self.inputs(targets), z[None].contiguous())[0]

    def score(self, z, targets):
        return functional.cross_entropy(
            self.output(self.features(z, targets)).mT, targets.ids, reduction="none"
        )

    def start(self, z, sources):
        return z

    def step(self, state, tokens):
        features = self.rnn(self.embed(tokens)[:, None], state[None].contiguous())[0][:, 0]
        return self.output(features), features

    def detokenize(self, ids):
        return " ".join(VOCABULARY[index] for index in ids)


def variant(**members):
    return type("Variant", (Sound,), members)()


def with_posterior(change):
    def encode(self, texts):
        sound = Sound.encode(self, texts)
        return Posterior(*change(sound.mean, sound.logvar))

    return variant(encode=encode)


def nan_weight():
    model = Sound()
    model.rnn.weight_hh_l0.data[0, 0] = math.nan
    return model


def looks_ahead(self, z, targets):
    real = torch.arange(targets.ids.shape[1]) < targets.lengths[:, None]
    return Sound.features(self, z, targets) + (self.inputs(targets) * real[..., None]).sum(1, keepdim=True)


def mixes_states(self, texts):
    layers = torch.stack(Sound.pooled(self, texts).chunk(2, 1))  # [2, batch, 4]
    return layers.reshape(len(texts), 8)


def sees_itself(self, z, targets):
    logits = self.output(self.features(z, targets)) + 9 * functional.one_hot(targets.ids, len(VOCABULARY))
    return functional.cross_entropy(logits.mT, targets.ids, reduction="none")


def crash(self, *arguments):
    raise RuntimeError("expected a hidden state of size (2, 1, 8)")


FAULTS = {
    "a NaN weight": ("weights", nan_weight),
    "a NaN latent": ("outputs", lambda: with_posterior(lambda mean, logvar: (mean, logvar.log()))),
    "a tuple for a posterior": ("outputs", lambda: variant(encode=lambda self, texts: (1, 2))),
    "summed losses": ("outputs", lambda: variant(score=lambda *given: Sound.score(*given).sum(1))),
    "log-probabilities": ("outputs", lambda: variant(score=lambda *given: -Sound.score(*given))),
    "ids past the vocabulary": ("outputs", lambda: variant(token_space=TokenSpace(5))),
    "words out of line": (
        "outputs",
        lambda: variant(tokenize=lambda *given: replace(Sound.tokenize(*given), words=["one"])),
    ),
    "a sampled mean": (
        "repeatable",
        lambda: with_posterior(lambda mean, logvar: (torch.normal(mean), logvar)),
    ),
    "dropout": (
        "repeatable",
        lambda: variant(inputs=lambda *given: functional.dropout(Sound.inputs(*given))),
    ),
    "sorted by length": (
        "order",
        lambda: variant(pooled=lambda self, texts: Sound.pooled(self, sorted(texts, key=len))),
    ),
    "a reshape across rows": ("batch_mates", lambda: variant(pooled=mixes_states)),
    "a batch norm on z": (
        "batch_mates",
        lambda: variant(features=lambda self, z, targets: Sound.features(self, z - z.mean(0), targets)),
    ),
    "padding in the pooling": (
        "padding",
        lambda: variant(
            pooled=lambda self, texts: self.embed(pad([self.tokenize(t).ids for t in texts])[0]).mean(1)
        ),
    ),
    "padding in the loss": (
        "padding",
        lambda: variant(
            score=lambda self, z, targets: (
                Sound.score(self, z, targets) * targets.ids.shape[1] / targets.lengths[:, None]
            )
        ),
    ),
    "a bidirectional decoder": ("causal", lambda: variant(features=looks_ahead)),
    "unshifted inputs": ("causal", lambda: variant(score=sees_itself)),
    "another start token": ("stepwise", lambda: variant(token_space=replace(Sound.token_space, start_id=1))),
    "a state that is not carried": (
        "stepwise",
        lambda: variant(step=lambda self, state, tokens: (Sound.step(self, state, tokens)[0], state)),
    ),
    "an undeclared path": (
        "latent_path",
        lambda: variant(
            features=lambda self, z, targets: Sound.features(self, self.pooled(targets.sources), targets)
        ),
    ),
}
DOUBTS = {
    "an ignored z": (
        "latent_path",
        lambda: variant(
            features=lambda self, z, targets: Sound.features(self, 0 * z, targets),
            start=lambda self, z, _: 0 * z,
        ),
    ),
    "empty reconstructions": ("decoding", lambda: variant(detokenize=lambda self, ids: "")),
    "worse than uniform": ("fit", lambda: variant(score=lambda *given: Sound.score(*given) + 150, step=None)),
    "a huge variance": ("variance", lambda: with_posterior(lambda mean, logvar: (mean, logvar + 200))),
    "no variance": ("variance", lambda: with_posterior(lambda mean, logvar: (mean, logvar - 30))),
    "a constant encoder": ("posterior", lambda: with_posterior(lambda mean, logvar: (0 * mean + 1, logvar))),
    "a collapsed posterior": (
        "posterior",
        lambda: with_posterior(lambda mean, logvar: (mean / 99, 0 * logvar)),
    ),
}


def test_a_sound_model_passes_every_check():
    diagnosis = check_adapter(Sound(), TEXTS)
    assert {check.status for check in diagnosis.checks} == {"passed"}
    assert preflight(Sound(), TEXTS) == []
    assert diagnosis.probes["memorization"] is None and "pool" in diagnosis.probes["pooling"]
    tripped = {name for name, _ in [*FAULTS.values(), *DOUBTS.values()]} | {"vocabulary"}
    assert tripped == {check.name for check in diagnosis.checks}


@pytest.mark.parametrize(
    "texts", [TEXTS, [], ["a cat sat", "the dog ran"]], ids=["given", "stock", "one length"]
)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_its_check_and_stops_every_probe(fault, texts):
    name, build = FAULTS[fault]
    if fault == "sorted by length" and len(texts) == 2:
        texts = ["a cat sat", "the dog ran ."]
    diagnosis = diagnose(build(), texts)
    assert diagnosis[name].status == "failed"
    assert diagnosis.exit_code == 1 and None not in diagnosis.probes.values()
    for check in (check_adapter, preflight):
        with pytest.raises(CheckFailedError, match=name):
            check(build(), texts)


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubt_warns_and_passes(doubt):
    name, build = DOUBTS[doubt]
    assert check_adapter(build(), TEXTS)[name].status == "warning"


def test_the_first_bad_tensor_is_named_inside_a_wrapper():
    wrapper = type("Wrapper", (), {"encode": None})()
    wrapper.network, wrapper.encode = nan_weight(), Sound().encode
    assert diagnose(wrapper)["weights"].message.startswith("network.rnn.weight_hh_l0 holds NaN")


def test_an_extreme_variance_is_reported_unclamped():
    diagnosis = diagnose(with_posterior(lambda mean, logvar: (0.1 * mean, 0 * logvar + 200)), TEXTS)
    assert "200" in diagnosis["variance"].message
    assert f"{4 * math.exp(200):.3g} nats" in diagnosis["posterior"].message


def test_unknown_words_and_casing():
    assert (
        "75.0% of the corpus's words are unknown"
        in preflight(Sound(), ["a zebra ate hay", "the gnu had tea"])[0]
    )
    assert "25.0% of the corpus's words are unknown to the model, but 0.0% in lower case" in "".join(
        preflight(Sound(), ["The cat sat .", "A dog ran ."])
    )
    assert diagnose(Sound(), ["a <unk> <unk>", "the <unk>"])["vocabulary"].status == "passed"


def test_a_declared_side_input_passes():
    model = FAULTS["an undeclared path"][1]()
    model.info, model.step = ModelInfo(sees_source=True), None
    assert "as declared" in check_adapter(model, TEXTS)["latent_path"].message


def test_a_decoder_that_is_told_the_length_must_say_so():
    def features(self, z, targets):
        return Sound.features(
            self, z + torch.tensor([[len(text.split())] for text in targets.sources]) / 9, targets
        )

    model = variant(features=features, step=None)
    assert "told_length" in diagnose(model, TEXTS)["latent_path"].fix
    model.info = ModelInfo(told_length=True)
    assert "told the length" in check_adapter(model, TEXTS)["latent_path"].message


def test_a_crash_in_generation_leaves_the_other_probes():
    model = variant(step=crash)
    diagnosis = diagnose(model, TEXTS)
    assert "RuntimeError: expected a hidden state" in diagnosis["decoding"].message
    assert "test_checks.py" in diagnosis["decoding"].message
    assert diagnosis.probes["position"] is None and "decoding fails" in diagnosis.probes["memorization"]
    assert "left out" in preflight(model, TEXTS)[0]
    assert "RuntimeError" in model.info.unavailable["decode"]


def test_rounding_in_half_precision_is_no_fault():
    model = variant(
        features=lambda self, z, targets: Sound.features(self, z.bfloat16(), targets),
        start=lambda self, z, sources: z.bfloat16(),
    )
    assert check_adapter(model.bfloat16(), TEXTS)["padding"].status == "passed"


@pytest.mark.parametrize("name", NAMES)
def test_planted_models_pass(name):
    from vaeprobe.corpus.generated import generated_corpus

    texts = [row.text for row in generated_corpus()["test"].shuffled[:40]]
    assert check_adapter(planted(name), texts)["causal"].status == "passed"


@pytest.mark.parametrize("thing", ["model.pt", nn.Linear(1, 1), Sound])
def test_what_is_no_adapter(thing):
    with pytest.raises(InputError, match="not an adapter"):
        check_adapter(thing)
