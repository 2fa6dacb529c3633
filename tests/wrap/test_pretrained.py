"""Pretrained parts: two tokenizers, the decoder's cache, checkpoints of the trained weights, and ready-made models."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import vaeprobe
from tests.adapters import tiny_transformers as tiny
from tests.adapters.builders import TEXTS
from tests.wrap import pretrained
from vaeprobe.engine.decoding import decode
from vaeprobe.engine.scoring import score
from vaeprobe.utils.errors import InputError

pytestmark = pytest.mark.slow

KINDS = {
    "Prefix": {},
    "PrefixWithLabels": {},
    "PrefixAsStart": {},
    "PrefixLeftIn": {"writes": "start+words+end"},
    "Added": {},
    "CrossAttention": {},
    "T5Memory": {},
}


def wrapped(module, **keywords):
    return vaeprobe.wrap(module, tiny.bert_tokenizer(), decoder_tokenizer=module.tokenizer(), **keywords)


@torch.no_grad()
def assert_matches(adapter, module):
    posterior, tokenizer = adapter.encode(TEXTS), module.tokenizer()
    losses = score(adapter, list(map(adapter.tokenize, TEXTS)), TEXTS, posterior.mean[:, None])[:, 0].float()
    for at, text in enumerate(TEXTS):
        read = tiny.bert_tokenizer()(text, return_tensors="pt")
        mean, logvar = module.eval().posterior(read.input_ids, read.attention_mask)
        ids = torch.tensor([0, *tokenizer(text, add_special_tokens=False).input_ids, tokenizer.eos_token_id])
        expected = F.cross_entropy(module.logits(mean, ids[None, :-1])[0], ids[1:], reduction="none")
        torch.testing.assert_close(posterior.logvar[at], logvar[0], atol=1e-4, rtol=0)
        torch.testing.assert_close(
            losses[at], F.pad(expected, (0, losses.shape[1] - len(expected))), atol=1e-3, rtol=0
        )


@pytest.mark.parametrize("name", KINDS)
@torch.no_grad()
def test_two_tokenizers_give_the_models_own_losses_and_texts(name):
    module = getattr(pretrained, name)()
    adapter = wrapped(module, **KINDS[name])
    assert_matches(adapter, module)
    assert adapter.info.prior == vaeprobe.Prior()

    space, z = adapter.token_space, 3 * torch.randn(4, pretrained.Z)
    adapter.token_space = vaeprobe.TokenSpace(space.size, space.start_id, space.end_id, max_steps=6)
    expected = []
    for latent in z:
        ids = [0]
        while len(ids) <= 6 and space.end_id not in ids[1:]:
            ids.append(int(module.logits(latent[None], torch.tensor([ids]))[0, -1].argmax()))
        expected.append(module.tokenizer().decode(ids[1:], skip_special_tokens=True).strip())
    fed = []
    part = next(part for part in list(module.decoder.modules())[::-1] if type(part).__name__.endswith("Norm"))
    part.register_forward_hook(lambda part, inputs, output: fed.append(output.shape[1]))
    assert decode(adapter, z, TEXTS[:1] * 4, method="greedy") == expected
    assert set(fed[1:]) == {1}  # after the first step, the cache holds all that came before


@pytest.mark.parametrize(
    ("kind", "keywords", "message"),
    [
        (
            pretrained.PrefixLeftIn,
            {"decoder_tokenizer": tiny.gpt2_tokenizer},
            "3 steps before the text.*writes=",
        ),
        (pretrained.Prefix, {}, "--decoder-tokenizer"),
    ],
)
def test_what_the_decoder_was_given_is_asked_for(kind, keywords, message):
    with pytest.raises(InputError, match=message):
        vaeprobe.wrap(kind(), tiny.bert_tokenizer(), **{name: make() for name, make in keywords.items()})


def test_an_end_token_that_the_models_loss_takes_for_padding_is_not_scored():
    class MasksById(pretrained.PrefixWithLabels):
        def decode(self, z, ids, mask):
            return super().decode(z, ids, F.pad(ids[:, 1:] != 0, (1, 0), value=True).long())

    assert list(wrapped(MasksById()).tokenize(TEXTS[0]).ids) == tiny.gpt2_tokenizer()(TEXTS[0]).input_ids


@pytest.mark.hub
def test_the_guide_opens_with_commands_that_run(probe, tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    block = (root / "docs/own-model.md").read_text().split("```")[1].replace("\\\n", "")
    training, reporting = map(str.split, block.replace("examples/", f"{root}/examples/").splitlines()[1:])
    monkeypatch.chdir(tmp_path)
    Path("data/yelp").mkdir(parents=True)
    for split in ("train", "test"):
        rows = vaeprobe.read_corpus("generated:reviews")[split].documents[:12]
        Path(f"data/yelp/{split}.tsv").write_text("".join(f"{each.label}\t{each.text}\n" for each in rows))
    subprocess.run([sys.executable, *training[1:], "8"], check=True)
    report = probe("likelihood", *reporting[2:], "--limit", "4", "--samples", "8", "--json", "-").json
    assert "Checked: the rate is the model's own KL. The prior is N(0, I)." in report["runs"][0]["notes"]


MODEL = """
import torch
from transformers import AutoModel, AutoModelForCausalLM
from tests.wrap.pretrained import Prefix

def build(frozen=True, fresh=False, lora=False):
    module = Prefix(AutoModel.from_pretrained("bert"), AutoModelForCausalLM.from_pretrained("gpt"))
    if fresh:
        torch.nn.init.normal_(module.decoder.transformer.wpe.weight)
    module.encoder.requires_grad_(False)
    module.decoder.requires_grad_(not frozen)
    if lora:
        import peft
        config = peft.LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True, init_lora_weights=False)
        module.decoder = peft.get_peft_model(module.decoder, config)
    return module
"""
OWN = {"model": "model.py:build", "tokenizer": "bert", "decoder_tokenizer": "gpt"}


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.saved("bert", tiny.bert(), tiny.bert_tokenizer())
    tiny.saved("gpt", tiny.gpt2(), tiny.gpt2_tokenizer())
    Path("model.py").write_text(MODEL)

    def built(**arguments):
        exec(MODEL, scope := {})
        torch.manual_seed(7)
        module = scope["build"](**arguments)
        torch.save(
            {name: weight.data for name, weight in module.named_parameters() if weight.requires_grad},
            "run.pt",
        )
        return module

    return built


def load(**options):
    return vaeprobe.load("run.pt", **OWN, set={"trust_vocab": "true", **options})


def test_a_checkpoint_of_the_trained_weights_alone(build):
    module = build()
    assert_matches(load(), module)


@pytest.mark.parametrize(
    ("option", "key"), [({"frozen": "false"}, "decoder.lm_head"), ({"fresh": "true"}, "wpe.weight")]
)
def test_what_is_left_out_must_be_loaded_and_frozen(build, option, key):
    build()
    with pytest.raises(InputError, match=f"lacks these keys.*{key}"):
        load(**option)


@pytest.mark.parametrize("adapter_name", [".default", ""])
def test_lora_weights(build, adapter_name):
    module = build(lora=True)
    torch.save(
        {key.replace(".default", adapter_name): x for key, x in torch.load("run.pt").items()}, "run.pt"
    )
    assert_matches(adapter := load(lora="true"), module)
    assert adapter.convention.decoder.memory


def test_the_fingerprint_covers_the_weights_that_the_constructor_loads(build):
    build()
    before, changed = load().info.fingerprint, tiny.gpt2()
    assert before and load().info.fingerprint == before
    changed.transformer.wpe.weight.data[-1] += 1  # a position that no proof reaches
    tiny.saved("gpt", changed)
    assert load().info.fingerprint != before


@torch.no_grad()
def test_a_causal_model_is_a_baseline(build):
    build()
    run = vaeprobe.position("run.pt", **OWN, set={"trust_vocab": "true"}, data=TEXTS, baseline="gpt").runs[0]
    rows = [torch.tensor([[0, *tiny.gpt2_tokenizer()(text).input_ids, 0]]) for text in TEXTS]
    expected = np.mean([tiny.gpt2()(ids, labels=ids).loss.item() * (ids.shape[1] - 1) for ids in rows])
    assert run.value("position.total_loss") + run.value("position.total_gain") == pytest.approx(
        expected, rel=1e-4
    )


def test_a_sentence_embedder_gives_its_own_vectors(build):
    from sentence_transformers import SentenceTransformer

    embedder = SentenceTransformer("bert", device="cpu")
    embedder.save("embedder")
    np.testing.assert_allclose(
        vaeprobe.export("embedder", data=TEXTS).mean, embedder.encode(list(TEXTS)), atol=1e-5
    )
    run = vaeprobe.ssl("embedder", data="generated:reviews", per_class=5, limit=60).runs[0]
    assert run.checkpoint.family == "sentence-embedder"
    assert {name for name in run.metrics if "f1" in name} == {"ssl.z.f1_5"}
    run = vaeprobe.verdict("embedder", data="generated:reviews", per_class=5, limit=60).runs[0]
    assert run.verdict and not run.advice


def test_a_model_that_does_not_write_its_input_back_is_no_autoencoder(tmp_path):
    model, tokenizer = tiny.t5(), tiny.t5_tokenizer()
    texts = [" ".join(tiny.WORDS[at : at + 3]) for at in range(4)]
    folder = tiny.saved(tmp_path / "before", model, tokenizer)
    assert "no autoencoder" in vaeprobe.doctor(folder, data=texts)["decoding"].message
    batch, optimizer = (
        tokenizer(texts, padding=True, return_tensors="pt"),
        torch.optim.Adam(model.parameters(), 0.01),
    )
    for _ in range(150):
        optimizer.zero_grad()
        model(**batch, labels=batch.input_ids).loss.backward()
        optimizer.step()
    assert (
        vaeprobe.doctor(tiny.saved(tmp_path / "after", model, tokenizer), data=texts)["decoding"].status
        == "passed"
    )
