"""CALM, Cola, LD4LG, Cosmos, SONAR and MOSES: their maths one text at a time, and what their loaders refuse."""

import json
import math
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

import vaeprobe
from tests.adapters import autoencoders as build, tiny_transformers as tiny
from tests.adapters.autoencoders import END, LATENT, NAMES, PAD, START, WIDTH
from tests.adapters.builders import TEXTS, assert_same, load, nll
from vaeprobe.protocols import Targets
from vaeprobe.protocols.padding import pad
from vaeprobe.utils.errors import InputError


def outputs(model, texts=TEXTS):
    """Per text of one batch: the mean and the log-variance of its own slots, and its token losses."""
    posterior, found = model.encode(texts), []
    for row, text in enumerate(texts):
        own = row if posterior.mask is None else (row, posterior.mask[row])
        losses = model.score(posterior.mean[own][None], Targets(*pad([model.tokenize(text).ids]), [text]))[0]
        found.append(
            (posterior.mean[own], None if posterior.logvar is None else posterior.logvar[own], losses)
        )
    return found


def ids_of(text):
    return [NAMES.index(word) for word in text.split()]


@pytest.mark.parametrize("family", build.BUILDERS)
def test_a_family_is_detected_and_a_batch_changes_nothing(tmp_path, family):
    build.BUILDERS[family](tmp_path)
    model = load(tmp_path)
    assert model.info.family == family
    assert_same(outputs(model), [outputs(model, [text])[0] for text in TEXTS])


@pytest.mark.parametrize(("size", "layers", "bias"), [(3, 2, False), (2, 5, True)])
def test_calm_follows_its_maths_chunk_by_chunk(tmp_path, size, layers, bias):
    tensors = build.calm(tmp_path, size, layers, bias)
    embedding, linear = tensors["encoder.embed_tokens.weight"], tensors.linear

    def norm(name, states):
        return tensors[f"{name}.weight"] * states / (states.square().mean(-1, keepdim=True) + 1e-6).sqrt()

    def stage(half, number, states):
        for index in range(number * (layers // 2), (number + 1) * (layers // 2)):
            layer = f"{half}.{half}_layers.{index}"
            normed = norm(f"{layer}.layernorm", states)
            gate, up = (linear(f"{layer}.mlp.{name}_proj", normed) for name in ("gate", "up"))
            states = states + linear(f"{layer}.mlp.down_proj", functional.silu(gate) * up)
        return states

    def expected(text):
        ids, parts = [START, *ids_of(text), END], []
        for chunk in torch.tensor(ids + [PAD] * (-len(ids) % size)).split(size):
            state = linear("encoder.squeeze_layer", stage("encoder", 0, embedding[chunk]).flatten())
            state = linear("encoder.hidden_to_latent", norm("encoder.norm", stage("encoder", 1, state)))
            states = stage("decoder", 0, linear("decoder.latent_to_hidden", state[:LATENT]))
            states = stage("decoder", 1, linear("decoder.expand_layer", states).view(size, WIDTH))
            parts.append((state[:LATENT], 2 * state[LATENT:], norm("decoder.norm", states) @ embedding.T))
        mean, logvar, logits = map(torch.stack, zip(*parts, strict=True))
        return mean, logvar, nll(logits.flatten(0, 1)[1 : len(ids)], ids[1:])

    assert_same(outputs(load(tmp_path)), map(expected, TEXTS))


@pytest.mark.parametrize(
    ("patch", "switches"),
    [
        (1, {}),
        (
            2,
            {"post_norm": False, "qk_bias": True, "encoder_last_ln": False, "clip_qkv": 0.5, "rope_theta": 9},
        ),
    ],
)
def test_cola_follows_its_maths(tmp_path, patch, switches):
    tensors = build.cola(tmp_path, patch, **switches)
    linear, clip = tensors.linear, switches.get("clip_qkv", math.inf)

    def norm(name, states):
        weights = tensors.get(f"{name}.weight"), tensors.get(f"{name}.bias")
        return functional.layer_norm(states, states.shape[-1:], *weights, eps=1e-6)

    def attend(name, states):
        queries, keys, values = linear(f"{name}.qkv_proj", states).clamp(-clip, clip).chunk(3, dim=1)
        slots = torch.arange(len(states))
        angles = slots[:, None, None] * switches.get("rope_theta", 500000) ** -torch.tensor([0, 0.5])
        queries, keys = (  # a head of four as two complex numbers, which positions turn
            torch.complex(*norm(f"{name}.{which}_norm", part).view(-1, 2, 4).chunk(2, dim=2))
            * (1j * angles).exp()
            for which, part in (("q", queries), ("k", keys))
        )
        scores = torch.einsum("ihc,jhc->hij", queries, keys.conj()).real / 2
        weights = scores.masked_fill(slots // 2 > slots[:, None] // 2, -math.inf).softmax(2)
        return linear(
            f"{name}.attn_out_proj", torch.einsum("hij,jhc->ihc", weights, values.view(-1, 2, 4)).flatten(1)
        )

    def feed(name, states):
        values, gates = linear(f"{name}.ffn_proj", states).chunk(2, dim=1)
        return linear(f"{name}.ffn_out", values * functional.silu(gates))

    def block(name, states):
        if switches.get("post_norm", True):
            states = norm(f"{name}.norm_attn", states) + attend(name, states)
            return states + norm(f"{name}.norm_ffn", feed(name, states))
        states = states + attend(name, norm(f"{name}.norm_attn", states))
        return states + feed(name, norm(f"{name}.norm_ffn", states))

    def expected(text):
        ids = ids_of(text)
        patches = tensors["encoder.wte.weight"][ids + [PAD] * (-len(ids) % (2 * patch))].view(
            -1, patch, WIDTH
        )
        states = torch.einsum("spi,oip->so", patches, tensors["encoder.patch_embedder.weight"])
        states = block("encoder.blocks.0", states + tensors["encoder.patch_embedder.bias"])
        mean, logvar = linear("encoder.final_layer", states).chunk(2, dim=1)
        mean = norm("none", mean) if switches.get("encoder_last_ln", True) else mean
        states = linear("decoder.unpatch_layer", block("decoder.blocks.0", linear("decoder.in_layer", mean)))
        tokens = torch.stack([states[place // patch, place % patch :: patch] for place in range(len(ids))])
        return (
            mean,
            logvar.clamp(-30, 20),
            nll(linear("decoder.final_layer", norm("decoder.final_norm", tokens)), ids),
        )

    assert_same(outputs(load(tmp_path)), map(expected, TEXTS), atol=1e-3)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves the folder `remote`. Once that is gone, only what was cached can be had."""
    remote, snapshot = tmp_path / "remote", tmp_path / "snapshots" / "commit"

    def download(repository, name, revision=None):
        if (file := snapshot / name).is_file():
            return file
        if not remote.exists():
            raise InputError("The Hub is out of reach.")
        if not (remote / name).is_file():
            return None
        file.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(remote / name, file)

    def cached(repository, name):
        return str(snapshot / name) if (snapshot / name).is_file() else None

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", cached)
    for module in ("locating", "model_folder"):
        monkeypatch.setattr(f"vaeprobe.adapters.loading.{module}.download", download)
    return remote


@pytest.mark.parametrize("family", ["cola", "calm"])
def test_a_repository_is_fetched_without_its_prior_and_then_works_offline(hub, family, tmp_path):
    build.BUILDERS[family](hub)
    expected, options = outputs(load(hub)), {}
    if family == "calm":
        torch.save(load_file(hub / "model.safetensors"), hub / "pytorch_model.bin")
        (hub / "model.safetensors").unlink()
        options = {"tokenizer": str(shutil.copytree(hub, tmp_path / "tokenizer"))}
    assert_same(outputs(load("hf:owner/model", options=options)), expected)
    assert not list((tmp_path / "snapshots").rglob("cola_dit"))
    shutil.rmtree(hub)
    assert_same(outputs(load("hf:owner/model", options=options)), expected)


def test_a_repository_without_a_tokenizer_says_so(hub, tmp_path):
    build.cola(tmp_path / "whole")
    shutil.copytree(tmp_path / "whole/cola_dlm/cola_vae", hub)
    with pytest.raises(InputError, match="--vocab"):
        load("hf:owner/cola")


@pytest.mark.parametrize("name", ["owner/model@main", "owner/a--b", "a/b/c"])
def test_a_name_that_the_hub_cannot_have_is_refused(name):
    with pytest.raises(InputError, match="hf:OWNER/NAME"):
        load(f"hf:{name}")


def test_calms_tied_weight_may_be_saved_under_the_decoders_name_alone(tmp_path):
    build.calm(tmp_path)
    expected, tensors = outputs(load(tmp_path)), load_file(tmp_path / "model.safetensors")
    tensors["decoder.lm_head_weight"] = tensors.pop("encoder.embed_tokens.weight")
    save_file({name: value.clone() for name, value in tensors.items()}, tmp_path / "model.safetensors")
    assert_same(outputs(load(tmp_path)), expected)


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_ld4lg_scores_the_labels_that_its_tokenizer_truncates(tmp_path, family):
    tokenizer = getattr(tiny, f"{family}_tokenizer")()
    build.ld4lg(tmp_path, getattr(tiny, family)(), tokenizer, max_seq_len=8)
    model = load(tmp_path)
    labels = [ids[family == "bart" :] for ids in tokenizer(TEXTS, truncation=True, max_length=8)["input_ids"]]
    assert (
        [model.tokenize(text).ids for text in TEXTS] == model.tokenizer_shortcuts.token_ids(TEXTS) == labels
    )


def test_cola_without_variation_is_deterministic(tmp_path):
    build.cola(tmp_path, use_variation=False, scaling_factor=2)
    model = load(tmp_path)
    assert model.encode(TEXTS).logvar is None and "scales" in model.info.warnings[0]


@pytest.mark.parametrize(
    ("family", "name", "value"),
    [
        ("cola", "block_causal", False),
        ("cola", "act", "relu"),
        ("cola", "layer_norm_type", "rms"),
        ("cola", "use_emb", False),
        ("cola", "post_norm", "false"),
        ("cola", "encoder_num_blocks", 10**9),
        ("calm", "hidden_act", "unheard-of"),
        ("calm", "patch_size", "4"),
        ("calm", "kl_weight", math.nan),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(tmp_path, family, name, value):
    build.BUILDERS[family](tmp_path)
    tiny.amend(tmp_path / ("cola_dlm/cola_vae" if family == "cola" else "") / "config.json", **{name: value})
    with pytest.raises(InputError, match=f"has {name} = "):
        load(tmp_path)


def test_a_parallel_decoder_predicts_its_likeliest_tokens_and_guesses_past_its_slots(tmp_path):
    build.calm(tmp_path)
    model = load(tmp_path)
    z = model.encode(["a"]).mean  # one slot: the start token and two places
    every = torch.arange(len(NAMES))[:, None].expand(-1, 3)
    losses = model.score(z.expand(len(every), -1, -1), Targets(every, torch.full((len(every),), 3), []))
    assert model.predict(z)[0].tolist() == losses[:, :2].argmin(0).tolist()
    assert_same([(-losses).exp().sum(0), losses[0, 2]], [torch.ones(3), torch.tensor(math.log(len(NAMES)))])


def test_ld4lg_takes_what_leaves_no_trace_from_its_arguments(tmp_path):
    build.ld4lg(tmp_path, max_seq_len=8)
    model = load(tmp_path)
    z = model.encode(TEXTS).mean
    assert_same([z.norm(dim=2)], [torch.full((len(TEXTS), 2), LATENT**0.5)])
    assert model.tokenize(TEXTS[0]).truncated
    next(tmp_path.rglob("args.json")).unlink()
    with pytest.raises(InputError, match="slots are normalised"):
        load(tmp_path)
    raw = load(tmp_path, options={"l2_normalize_latents": "false", "base_model": "base"}).encode(["a"]).mean
    assert not torch.allclose(raw, model.encode(["a"]).mean)
    assert_same([functional.normalize(raw, dim=2) * LATENT**0.5], [model.encode(["a"]).mean])


def test_ld4lg_keeps_an_untied_output_layer_apart(tmp_path):
    base = tiny.t5()
    base.lm_head.weight = nn.Parameter(torch.randn_like(base.lm_head.weight))
    build.ld4lg(tmp_path, base, tiny.t5_tokenizer())
    tiny.amend(tmp_path / "base/config.json", tie_word_embeddings=False, scale_decoder_outputs=None)
    model = load(tmp_path)
    z, ids = model.encode(TEXTS[:1]).mean, model.tokenize(TEXTS[0]).ids
    states = base.decoder(torch.tensor([[0, *ids[:-1]]]), encoder_hidden_states=model.decoder.memory(z))[0]
    assert_same([outputs(model)[0][2]], [nll(base.lm_head(states[0]), ids)])


def test_cosmos_cuts_a_text_to_its_places_and_asks_when_the_weights_hide_them(tmp_path):
    build.cosmos(tmp_path, slots=12, places=8)
    with pytest.raises(InputError, match="how many places"):
        load(tmp_path)
    model = load(tmp_path, options={"max_tokens": "8"})
    long, fitting = TEXTS[0], " ".join(TEXTS[0].split()[:6])
    assert model.tokenize(long).truncated and not model.tokenize(fitting).truncated
    assert_same([model.encode([long]).mean], [model.encode([fitting]).mean])
    assert model.predict(model.encode([long]).mean).shape == (1, 7)


def test_cosmos_names_a_wrong_base_and_missing_statistics(tmp_path):
    build.cosmos(tmp_path)
    tiny.amend(
        shutil.copytree(tmp_path / "bert-base-cased", tmp_path / "other") / "config.json", vocab_size=99
    )
    with pytest.raises(InputError, match="was not trained over"):
        load(tmp_path, options={"base_model": "other"})
    file = next(tmp_path.rglob("*.pth"))
    torch.save({key: value for key, value in torch.load(file).items() if key != "encodings_std"}, file)
    with pytest.raises(InputError, match="lacks encodings_std"):
        load(tmp_path)


@torch.no_grad()
def test_sonar_is_the_mean_of_its_own_encoder_in_the_language_asked_for(tmp_path):
    encoder, decoder = build.sonar(tmp_path)
    model = load(tmp_path, options={"language": "fra_Latn"})
    language = model.encoder.tokenizer.convert_tokens_to_ids("fra_Latn")

    def expected(text):
        ids = model.tokenize(text).ids
        z = encoder(torch.tensor([[language, *ids]]))[0].mean(1, keepdim=True)
        logits = decoder(
            encoder_outputs=(z,), decoder_input_ids=torch.tensor([[2, language, *ids[:-1]]])
        ).logits
        return z[0, 0], None, nll(logits[0, 1:], ids)

    assert_same(outputs(model), map(expected, TEXTS))
    with pytest.raises(InputError, match="no language english"):
        load(tmp_path, options={"language": "english"})
    with pytest.raises(InputError, match="not SONAR's encoder"):
        load(tmp_path / "text_decoder")
    elsewhere = shutil.move(tmp_path / "text_decoder", tmp_path / "writer")
    assert "--set decoder" in load(tmp_path / "text_encoder").info.unavailable["score"]
    assert not load(tmp_path / "text_encoder", options={"decoder": str(elsewhere)}).info.unavailable


@pytest.mark.parametrize("bidirectional", [False, True])
@torch.no_grad()
def test_moses_follows_its_maths(tmp_path, bidirectional):
    layers = build.moses(tmp_path, bidirectional, vocab_save="out/letters.pt", kl_w_end=0, seed=3)

    def expected(text):
        ids = torch.tensor([build.CHARACTERS.index(name) for name in ["<bos>", *text, "<eos>"]])
        final = layers.encoder_rnn(layers.x_emb(ids))[1][-2 if bidirectional else -1 :].flatten()
        z = layers.q_mu(final)
        inputs = torch.cat([layers.x_emb(ids[:-1]), z.expand(len(ids) - 1, -1)], dim=1)
        states = layers.decoder_rnn(inputs, layers.decoder_lat(z).repeat(2, 1))[0]
        return z, layers.q_logvar(final), nll(layers.decoder_fc(states), ids[1:])

    model = load(tmp_path / "vae_model_000.pt")
    assert_same(outputs(model), map(expected, TEXTS))
    assert (model.info.seed, model.info.regularised) == (3, False)


def test_a_moses_vocabulary_that_needs_other_code_is_not_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return shutil.copy, (str(tmp_path / "vae_config.pt"), str(tmp_path / "ran"))

    build.moses(tmp_path)
    torch.save(Marker(), tmp_path / "vae_vocab.pt")
    with pytest.raises(InputError, match="more than weights"):
        load(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("family", ["calm", "cola", "cosmos"])
def test_a_parallel_decoder_passes_the_doctor_and_has_gradients(tmp_path, family):
    build.BUILDERS[family](tmp_path)
    assert vaeprobe.check_adapter(load(tmp_path), TEXTS)["padding"].status == "passed"
    whole, alone = (
        vaeprobe.saliency(tmp_path, text=texts).runs[0].details["saliency"]["examples"][-1]
        for texts in (TEXTS[:2], TEXTS[1:2])
    )
    assert min(whole["input"] + whole["output"]) > 0
    assert whole["input"] + whole["output"] == pytest.approx(alone["input"] + alone["output"], rel=1e-3)


def test_the_length_of_a_code_on_a_sphere_has_no_saliency(tmp_path):
    build.ld4lg(tmp_path)
    assert (
        "same length"
        in vaeprobe.saliency(tmp_path, text=TEXTS[:1]).runs[0].skipped["saliency.input_first_word"]
    )


FEW = ("--limit", 64, "--samples", 8, "--decode", "greedy", "--set", "max_steps=12")


def shared_run(shared, family):
    folder = shared / "checkpoints" / family
    return folder, *(["--set", "base_model=base"] if family == "cosmos" else [])


@pytest.mark.shared
@pytest.mark.parametrize("family", build.BUILDERS)
def test_an_export_has_the_originals_numbers(shared, probe, tmp_path, family):
    documents = json.loads((shared / "checkpoints" / family / "expected.json").read_bytes())["documents"]
    (data := tmp_path / "texts.txt").write_text("\n".join(row["text"] for row in documents), encoding="utf-8")
    outcome = probe(
        "export",
        *shared_run(shared, family),
        "--data",
        data,
        "--use",
        "mu",
        "--decode",
        "greedy",
        "--out",
        "-",
    )
    assert outcome.code == 0, outcome.err
    for row, expected in zip(map(json.loads, outcome.out.splitlines()), documents, strict=True):
        for ours, theirs in {"mean": "mean", "logvar": "logvar", "token_nll": "token_nll_at_mean"}.items():
            found, wanted = (torch.tensor(values or []) for values in (row.get(ours), expected[theirs]))
            torch.testing.assert_close(found, wanted, atol=1e-3, rtol=0)
        assert row["reconstruction"] == expected["greedy_at_mean"]


@pytest.mark.shared
@pytest.mark.parametrize("family", build.BUILDERS)
def test_a_report_runs(shared, probe, tmp_path, family):
    data = shared / "checkpoints/moses/test.csv"
    if family != "moses":
        lines = (shared / "data/yelp/test.tsv").read_text(encoding="utf-8").splitlines()
        (data := tmp_path / "test.tsv").write_text("\n".join(lines[:200]), encoding="utf-8")
    report = probe("report", *shared_run(shared, family), "--data", data, *FEW, "--json", "-").json
    assert report["runs"][0]["verdict"] == {"calm": "copy", "moses": "inconclusive"}.get(family, "unfit")
