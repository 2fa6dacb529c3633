"""The general adapter and plain sequence-to-sequence models, against each model's own forward pass."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from tests.adapters import tiny_transformers as tiny
from tests.adapters.builders import TEXTS, assert_same, load, nll, outputs
from vaeprobe import check_adapter
from vaeprobe.adapters.transformer import LatentDecoder, PooledEncoder, TransformerAdapter
from vaeprobe.engine.decoding import decode
from vaeprobe.protocols import END
from vaeprobe.utils.errors import InputError

WIDTH = tiny.WIDTH
SEQ2SEQ = {"t5": (tiny.t5, tiny.t5_tokenizer), "bart": (tiny.bart, tiny.bart_tokenizer)}


def encoder(pooling="mean"):
    return PooledEncoder(tiny.bert(), tiny.bert_tokenizer(), nn.Linear(WIDTH, 6), pooling)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ("mean", lambda out: out.last_hidden_state[0].mean(0)),
        ("max", lambda out: out.last_hidden_state[0].amax(0)),
        ("first", lambda out: out.last_hidden_state[0, 0]),
        ("last", lambda out: out.last_hidden_state[0, -1]),
        ("pooler", lambda out: out.pooler_output[0]),
    ],
)
def test_pooling_ignores_padding(pooling, pool):
    pooled = encoder(pooling)
    pooled.tokenizer.padding_side = "left"
    alone = [pooled.head(pool(pooled.model(**pooled.tokenizer(text, return_tensors="pt")))) for text in TEXTS]
    found = pooled(TEXTS)
    assert_same(torch.cat([found.mean, found.logvar], 1), alone)


def test_states_are_numbered_by_word():
    states = encoder().states(["the cats sat.", "a"])
    assert states.positions.tolist() == [[0, 1, 2, 2, 3, 3, 4], [0, 1, 2, -1, -1, -1, -1]]


@pytest.mark.parametrize(
    ("build", "ways"),
    [
        (tiny.gpt2, ["embedding"]),
        (tiny.gpt2, ["prefix"]),
        (tiny.llama, ["embedding", "prefix"]),
        (lambda: tiny.gpt2(add_cross_attention=True), ["memory"]),
        (tiny.t5, ["memory"]),
        (tiny.t5, ["memory", "prefix", "embedding"]),
    ],
)
def test_each_way_in_equals_a_plain_forward_pass(build, ways):
    model = build()
    seq2seq = model.config.is_encoder_decoder
    tokenizer = tiny.t5_tokenizer() if seq2seq else tiny.gpt2_tokenizer()
    maps = {way: nn.Linear(3, WIDTH if way == "embedding" else 2 * WIDTH) for way in ways}
    adapter = TransformerAdapter(encoder(), LatentDecoder(model, tokenizer, **maps))
    for text, (z, _, losses) in zip(TEXTS, outputs(adapter), strict=True):
        ids = tokenizer(text, add_special_tokens=False).input_ids
        embedded = model.get_input_embeddings()(torch.tensor([0, *ids]))
        if "embedding" in ways:
            embedded = embedded + maps["embedding"](z)
        if "prefix" in ways:
            embedded = torch.cat([maps["prefix"](z).view(2, WIDTH), embedded])
        memory = maps["memory"](z).view(1, 2, WIDTH) if "memory" in ways else None
        if seq2seq:
            logits = model(decoder_inputs_embeds=embedded[None], encoder_outputs=(memory,)).logits
        else:
            logits = model(inputs_embeds=embedded[None], encoder_hidden_states=memory).logits
        assert_same(losses, nll(logits[0, -len(ids) - 1 :], [*ids, tokenizer.eos_token_id]))
    assert check_adapter(adapter, TEXTS)["stepwise"].status == "passed"
    assert adapter.decoder.ends_in_linear
    assert not adapter.info.sees_source and not adapter.info.latent_is_summary


def test_logits_that_are_changed_after_the_output_layer():
    model, tokenizer = tiny.bart(), tiny.bart_tokenizer()
    model.final_logits_bias.normal_()
    adapter = TransformerAdapter(
        PooledEncoder(model.get_encoder(), tokenizer), LatentDecoder(model, tokenizer)
    )
    for text, (_, _, losses) in zip(TEXTS, outputs(adapter), strict=True):
        ids = tokenizer(text, return_tensors="pt").input_ids
        assert_same(losses, nll(model(input_ids=ids, labels=ids).logits[0], ids[0])[1:])


def test_decoding_feeds_one_token_at_a_time_and_stays_within_the_positions():
    model, widths = tiny.gpt2(), []
    adapter = TransformerAdapter(
        encoder(), LatentDecoder(model, tiny.gpt2_tokenizer(), prefix=nn.Linear(3, 5 * WIDTH))
    )
    model.transformer.h[0].register_forward_pre_hook(lambda _, inputs: widths.append(inputs[0].shape[1]))
    decode(adapter, torch.randn(2, 3), TEXTS[:2], width=2)
    assert widths[0] == 6 and set(widths[1:]) == {1}
    long = " ".join(TEXTS * 9)
    assert adapter.tokenize(long).truncated and END not in adapter.tokenize(long).word_index
    assert len(outputs(adapter, [long])[0][2]) == adapter.token_space.max_steps == 64 - 5


@pytest.mark.parametrize("make", [tiny.gpt2_tokenizer, tiny.t5_tokenizer, tiny.bart_tokenizer])
def test_subwords_spell_their_words(make):
    subwords = LatentDecoder(tiny.bart(), make(), start_id=0).subwords
    tokens = subwords.tokenize("  the zebras  sat, a quiz ")
    pieces = [
        [i for i, at in zip(tokens.ids, tokens.word_index, strict=True) if at == word] for word in range(5)
    ]
    assert list(map(subwords.detokenize, pieces)) == tokens.words == ["the", "zebras", "sat,", "a", "quiz"]
    assert subwords.space.unknown_id == (2 if make is tiny.t5_tokenizer else None)


def test_wiring_that_would_ignore_z_is_refused():
    with pytest.raises(InputError, match="no cross-attention"):
        LatentDecoder(tiny.gpt2(), tiny.gpt2_tokenizer(), memory=nn.Linear(3, WIDTH))
    with pytest.raises(InputError, match="never reaches"):
        TransformerAdapter(encoder(), LatentDecoder(tiny.gpt2(), tiny.gpt2_tokenizer()))


@pytest.mark.parametrize("name", SEQ2SEQ)
def test_a_plain_folder_is_a_deterministic_autoencoder(tmp_path, name):
    model, tokenizer = (make() for make in SEQ2SEQ[name])
    adapter = load(tiny.saved(tmp_path, model, tokenizer))
    assert adapter.info.latent_is_summary and adapter.info.prior is None and not adapter.info.sees_source
    for text, (mean, logvar, losses) in zip(TEXTS, outputs(adapter), strict=True):
        ids = tokenizer(text, return_tensors="pt").input_ids
        output = model(input_ids=ids, labels=ids)
        assert logvar is None
        assert_same(mean, output.encoder_last_hidden_state[0].mean(0))
        assert_same(losses, nll(output.logits[0], ids[0])[name == "bart" :])  # BART's <s> is no word
    assert check_adapter(adapter, TEXTS)["stepwise"].status == "passed"
    assert load(tmp_path / "model.safetensors").info.fingerprint == adapter.info.fingerprint


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state | {"vae.weight": torch.ones(2)}, r"does not have: vae\.weight"),
        (
            lambda state: {key: t for key, t in state.items() if "final_layer_norm" not in key},
            "lacks these keys",
        ),
    ],
)
def test_a_folder_loads_strictly(tmp_path, change, message):
    path = tiny.saved(tmp_path, tiny.t5(), tiny.t5_tokenizer()) / "model.safetensors"
    save_file(change({key: t.clone() for key, t in load_file(path).items()}), path)
    with pytest.raises(InputError, match=message):
        load(tmp_path)


def test_folders_that_are_not_autoencoders(tmp_path):
    with pytest.raises(InputError, match="bert model, not an encoder with a decoder"):
        load(tiny.saved(tmp_path / "bert", tiny.bert(), tiny.bert_tokenizer()))
    with pytest.raises(InputError, match="tokenizer"):
        load(tiny.saved(tmp_path / "bare", tiny.t5()))


def test_a_models_own_code_runs_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder, mark = tiny.saved(tmp_path / "t5", tiny.t5(), tiny.t5_tokenizer()), tmp_path / "ran"
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"auto_map": {"AutoModelForSeq2SeqLM": "own.Own"}})
    )
    (folder / "own.py").write_text(
        f"from transformers import T5ForConditionalGeneration\nopen({str(mark)!r}, 'w').close()\n"
        "class Own(T5ForConditionalGeneration): pass\n"
    )
    with pytest.raises(InputError, match="--trust-remote-code"):
        load(folder)
    assert not mark.exists()
    assert type(load(folder, trust_remote_code=True).decoder.model).__name__ == "Own"


def test_a_text_that_only_the_encoder_cuts_counts_as_cut():
    decoder = LatentDecoder(tiny.gpt2(), tiny.gpt2_tokenizer(), embedding=nn.Linear(3, WIDTH))
    model = TransformerAdapter(encoder(), decoder)
    model.encoder.max_tokens = 5  # three words between [CLS] and [SEP]
    assert [model.tokenize("a " * words).truncated for words in (3, 4)] == [False, True]


def test_a_tokenizer_that_is_only_a_sentencepiece_model_loads(tmp_path):
    import sentencepiece

    folder = tiny.saved(tmp_path, tiny.t5())
    specials = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_prefix=str(folder / "spiece"),
        vocab_size=32,
        minloglevel=2,
        **specials,
    )
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "T5Tokenizer", "extra_ids": 0}')
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "spiece.model"))
    assert load(folder).tokenize(TEXTS[1]).ids == [*pieces.encode(TEXTS[1]), 1]
