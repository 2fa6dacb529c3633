"""Folders written under `transformers` 4, whose settings later versions override."""

import pytest
import torch
import transformers as hf
from safetensors.torch import save_file
from tokenizers import Tokenizer, normalizers

from tests.adapters import tiny_transformers as tiny
from tests.adapters.builders import TEXTS, assert_same, load, nll, outputs
from vaeprobe.utils.errors import InputError

EMBEDDINGS = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")


def save(folder, config_type=hf.T5Config, without=(), **fields):
    model = tiny.t5(config_type)
    tiny.saved(folder, model, tiny.t5_tokenizer())
    state = {key: tensor.clone() for key, tensor in model.state_dict().items()}
    state["lm_head.weight"] = torch.randn_like(state["shared.weight"])
    save_file({key: t for key, t in state.items() if key not in without}, folder / "model.safetensors")
    old = {"scale_decoder_outputs": None, "tie_word_embeddings": False, "transformers_version": "4.48.0"}
    tiny.amend(folder / "config.json", **old | fields)
    return model, state


def assert_logits(folder, model, output_layer):
    for text, (_, _, losses) in zip(TEXTS, outputs(load(folder)), strict=True):
        ids = tiny.t5_tokenizer()(text, return_tensors="pt").input_ids
        inputs = torch.tensor([[0, *ids[0, :-1]]])
        states = model.decoder(inputs, encoder_hidden_states=model.encoder(ids)[0], use_cache=False)[0][0]
        assert_same(losses, nll(states @ output_layer.T, ids[0]))


@pytest.mark.parametrize("config_type", [hf.T5Config, hf.MT5Config, hf.UMT5Config])
@pytest.mark.parametrize("fields", [{}, {"tie_word_embeddings": True, "scale_decoder_outputs": False}])
def test_an_untied_output_layer_is_not_scaled(tmp_path, config_type, fields):
    version = {"transformers_version": "5.1.0"} if fields else {}
    copies = () if config_type is hf.UMT5Config else EMBEDDINGS[1:]  # some versions need all three of an umT5
    model, state = save(tmp_path, config_type, copies, **fields, **version)
    assert_logits(tmp_path, model, state["lm_head.weight"])


@pytest.mark.parametrize("config_type", [hf.T5Config, hf.MT5Config])
def test_a_tied_output_layer_is_scaled(tmp_path, config_type):
    model, state = save(tmp_path, config_type, ["lm_head.weight"], tie_word_embeddings=True)
    assert_logits(tmp_path, model, state["shared.weight"] / tiny.WIDTH**0.5)


def test_a_tied_output_layer_that_version_5_left_unscaled(tmp_path):
    fields = {"tie_word_embeddings": True, "scale_decoder_outputs": False, "transformers_version": "5.1.0"}
    model, state = save(tmp_path, without=["lm_head.weight"], **fields)
    assert_logits(tmp_path, model, state["shared.weight"])


@pytest.mark.parametrize("without", [["lm_head.weight"], EMBEDDINGS])
def test_an_untied_model_is_never_tied_for_want_of_a_weight(tmp_path, without):
    save(tmp_path, without=without)
    with pytest.raises(InputError, match=r"tie_word_embeddings=false.*lm_head\.weight|lacks these keys"):
        load(tmp_path)


def test_the_tokenizer_keeps_its_saved_steps(tmp_path):
    path = tiny.saved(tmp_path, tiny.t5(), tiny.t5_tokenizer()) / "tokenizer.json"
    own = Tokenizer.from_file(str(path))
    own.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    own.save(str(path))
    ids = load(tmp_path).tokenize("The \ufb01ne cat").ids
    assert ids == own.encode("the fine cat").ids and own.token_to_id("<unk>") not in ids


def test_a_start_token_that_training_never_fed_is_refused(tmp_path):
    tiny.saved(tmp_path, tiny.bart(hf.MBartConfig, decoder_start_token_id=5), tiny.bart_tokenizer())
    with pytest.raises(
        InputError, match=r"starts from the token ids \[2, 0\], but its config gives \[5, 0\]"
    ):
        load(tmp_path)


@pytest.mark.hub
def test_flan_t5_gives_the_losses_of_transformers_4():
    # The sums of the token losses from T5ForConditionalGeneration in transformers 4.48.0.
    texts = {"The dog's bowl, in 1999.": 4.209, "A \ufb01ne caf\u00e9\u2026": 7.4128}
    found = [float(losses.sum()) for _, _, losses in outputs(load("hf:google/flan-t5-small"), list(texts))]
    assert found == pytest.approx(list(texts.values()), abs=1e-3)
