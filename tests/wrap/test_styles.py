"""Each style is read exactly: against its own layers, run on one text at a time."""

import pytest
import torch

from tests.wrap import styles
from tests.wrap.styles import END, START, WORDS
from vaeprobe.adapters.wrapping import wrap
from vaeprobe.engine.decoding import decode
from vaeprobe.engine.encoding import encode
from vaeprobe.engine.scoring import score

TEXTS = ["w3 w1", "w5 w6 w7 w8 w9 w2 w2 w11 w0", "w4", "w9 stranger w1 w12", "w2 w17 w5 w6", "w1 w3"]
STYLES = {
    "Recurrent": {},
    "QuietInEvaluation": {},
    "Softplus": {},
    "Sorting": {"reads": "start+words"},
    "Reversing": {"reads": "start+words"},
    "TimeFirst": {},
    "Samples": {},
    "Layers": {"pad_to": False},
    "Listed": {},
    "Lightning": {},
    "TupleBatch": {},
    "ThreeTexts": {"reads": "words"},
    "OwnStart": {},
    "OneHot": {},
    "Looping": {},
    "LossAtEachStep": {},
    "BagOfWordsLoss": {},
    "MaxPooled": {"pad_to": False},
    "Convolutional": {"pad_to": False},
    "Transformer": {"reads": "start+words+end"},
    "MaskHides": {},
    "CallerMasks": {"reads": "start+words+end"},
    "Attending": {"reads": "start+words+end"},
    "AllAtOnce": {
        "forward": lambda model, batch: styles.MaskHides.forward(model, batch.ids, batch.mask == 0)
    },
    "FixedWidth": {},
    "Deterministic": {"latent": "to_mean"},
    "Mixing": {"one_by_one": True, "pad_to": False},
}


def ids_of(text):
    return torch.tensor([START, *(WORDS.index(word) if word in WORDS else 0 for word in text.split()), END])


@torch.no_grad()
def assert_matches(adapter, module, steps=0):
    module.eval()
    posterior = encode(adapter, TEXTS)
    z = torch.randn_like(posterior.mean)
    losses = score(adapter, list(map(adapter.tokenize, TEXTS)), TEXTS, z[:, None])[:, 0].float()
    for at, text in enumerate(TEXTS):
        own_z = z[at].to(module.out.weight.dtype)
        mean, logvar, expected = (part.float() for part in module.truth(ids_of(text), own_z))
        torch.testing.assert_close(posterior.mean[at], mean, atol=1e-4, rtol=0)
        if not isinstance(module, styles.Deterministic):
            torch.testing.assert_close(posterior.logvar[at], logvar, atol=1e-4, rtol=0)
        torch.testing.assert_close(losses[at, : len(expected)], expected, atol=1e-4, rtol=0)

    state, fed = adapter.start(z[3:5], TEXTS[3:5]), torch.stack([ids_of(text) for text in TEXTS[3:5]])
    for step in range(steps):
        logits, state = adapter.step(state, fed[:, step])
        stepped = styles.token_losses(logits, fed[:, step + 1])
        torch.testing.assert_close(stepped, losses[3:5, step], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", STYLES)
def test_a_style_matches_its_own_layers(name):
    module = getattr(styles, name)()
    adapter = wrap(module, WORDS, **STYLES[name])
    assert_matches(adapter, module, steps=5)
    assert adapter.info.sees_source == (name == "Attending")
    assert adapter.info.told_length == (name == "AllAtOnce")
    assert adapter.info.max_pooled == (name == "MaxPooled")
    assert adapter.info.regularised == (name != "Deterministic")


@pytest.mark.parametrize("name", styles.NOISES)
def test_a_way_of_drawing_noise(name):
    module = styles.sampling(styles.NOISES[name])()
    assert_matches(wrap(module, WORDS), module)


def test_double_precision():
    module = styles.Recurrent().double()
    assert_matches(wrap(module, WORDS), module)


def test_functions_given_by_hand():
    module = styles.Recurrent()
    adapter = wrap(
        module,
        WORDS,
        encode=lambda model, batch: model.posterior(batch.ids, batch.lengths),
        decode=lambda model, z, batch: model.write(z, batch.decoder_ids),
    )
    assert_matches(adapter, module, steps=5)


@pytest.mark.parametrize("name", ["Recurrent", "ThreeTexts"])
@torch.no_grad()
def test_decoding_is_the_models_own_and_never_reads_the_source(name):
    module = getattr(styles, name)().eval()
    module.out.bias[[styles.UNK, styles.PAD]] = -20
    adapter, z = wrap(module, WORDS, max_tokens=12, **STYLES[name]), 3 * torch.randn(6, styles.Z)
    expected = []
    for latent in z:
        ids = [START]
        while len(ids) <= adapter.token_space.max_steps and ids[-1] != END:
            ids.append(int(module.write(latent[None], torch.tensor([ids]))[0, -1].argmax()))
        expected.append(" ".join(WORDS[index] for index in ids[1:] if index != END))
    assert len(set(expected)) > 2
    assert decode(adapter, z, TEXTS, method="greedy") == expected
    assert decode(adapter, z, TEXTS, width=3) == decode(adapter, z, ["w1"] * 6, width=3)


@torch.no_grad()
def test_the_encoder_is_skipped_only_where_the_decoder_shares_none_of_its_work():
    class Sharing(styles.Recurrent):
        def forward(self, x):
            fed = self.to_fed(self.embed(x[:, :-1]))
            z = self.sample(*self.posterior(x))
            return self.out(self.decoder(fed, self.from_z(z)[None])[0])

        def write(self, z, x):
            return self.out(self.decoder(self.to_fed(self.embed(x)), self.from_z(z)[None])[0])

    sharing, plain, seen = Sharing(), styles.Recurrent(), []
    sharing.to_fed = torch.nn.Linear(styles.H, styles.H)
    assert_matches(wrap(sharing, WORDS), sharing)
    adapter = wrap(plain, WORDS)
    plain.encoder.register_forward_hook(lambda part, inputs, output: seen.append(output[1]))
    score(adapter, [adapter.tokenize("w1 w2")], ["w1 w2"], torch.zeros(1, 1, styles.Z))
    assert seen[0].unique().tolist() == [1]


def test_a_text_is_cut_to_the_positions_that_the_model_has():
    adapter = wrap(styles.MaskHides(), WORDS)
    tokens = adapter.tokenize(text := "w1 w2 w3 " * 10)
    assert (len(tokens.ids), tokens.truncated, adapter.token_space.max_steps) == (12, True, 13)
    assert score(adapter, [tokens], [text], adapter.encode([text]).mean[:, None]).shape == (1, 1, 12)


@pytest.mark.parametrize("name", ["TimeFirst", "MaxPooled"])
def test_gradients_are_those_of_the_models_own_layers(name):
    module = getattr(styles, name)().eval()
    traced = wrap(module, WORDS, **STYLES[name]).encode_traced(TEXTS)
    (found,) = torch.autograd.grad(traced.posterior.mean.square().sum(), traced.embeddings)
    seen = []
    module.embed.register_forward_hook(lambda part, inputs, output: seen.append(output))
    mean, _ = module.posterior(ids_of(TEXTS[3])[None])
    torch.testing.assert_close(
        found[3, :6], torch.autograd.grad(mean.square().sum(), seen)[0][0], atol=1e-5, rtol=0
    )
    assert traced.word_index[3].tolist() == [-1, 0, 1, 2, 3, *[-1] * 6]


@torch.no_grad()
def test_the_states_are_those_that_are_pooled():
    module = styles.MaxPooled().eval()
    states = wrap(module, WORDS, pad_to=False).states(TEXTS)
    torch.testing.assert_close(states.values[3, :6], module.encoder(module.embed(ids_of(TEXTS[3])))[0])
    assert states.positions[3].tolist() == [0, 1, 2, 3, 4, 5, *[-1] * 5]
    assert states.word_counts.tolist() == [2, 9, 1, 4, 4, 2]
