import json

import pytest
import torch
from torch import nn

from tests.adapters.builders import TEXTS, WORDS, assert_same, load, outputs, sentence_vae, shen
from vaeprobe import check_adapter
from vaeprobe.adapters import checkpoints_in
from vaeprobe.corpus import Corpus
from vaeprobe.utils.errors import InputError


@pytest.mark.parametrize(("cell", "layers", "length"), [(nn.GRU, 1, 60), (nn.RNN, 1, 6), (nn.GRU, 2, 60)])
def test_sentence_vae_equals_one_sentence_at_a_time(tmp_path, cell, layers, length):
    expected = sentence_vae(tmp_path, cell, layers, length=length)
    if layers > 1:
        with pytest.raises(InputError, match="mixes the states"):
            load(tmp_path)
    model = load(tmp_path, options={"one_by_one": "true"} if layers > 1 else {})
    assert_same(outputs(model), map(expected, TEXTS))
    assert model.tokenize(TEXTS[0]).truncated == (length == 6)
    assert check_adapter(model, TEXTS)["stepwise"].status == "passed"


def test_sentence_vae_splits_and_lowers_as_its_training_did(tmp_path):
    sentence_vae(tmp_path)
    assert load(tmp_path).tokenize("The CAT, a dog.").words == ["the", "cat", ",", "a", "dog", "."]


@pytest.mark.parametrize(
    ("variant", "reason"),
    [({"bidirectional": True}, "bidirectional decoder"), ({"cell": nn.LSTM}, "LSTM cells")],
)
def test_sentence_vae_variants_that_cannot_be_scored_are_refused(tmp_path, variant, reason):
    sentence_vae(tmp_path, **variant)
    with pytest.raises(InputError, match=reason):
        load(tmp_path)


def test_an_old_sentence_vae_vocabulary_is_read_in_both_directions(tmp_path):
    sentence_vae(tmp_path)
    path = tmp_path / "data" / "ptb.vocab.json"
    table = json.loads(path.read_text())
    table["w2i"]["<unk>"] = 6
    path.write_text(json.dumps(table))
    model = load(tmp_path)
    assert model.tokenize("zebra cat").ids == [6, 6, 3]
    assert model.detokenize([6]) == "cat"


def test_an_epoch_is_never_picked_for_the_user(tmp_path):
    for epoch in (2, 10):
        sentence_vae(tmp_path, epoch=epoch)
    assert [path.name for path in checkpoints_in(tmp_path / "bin" / "run")] == ["E2.pytorch", "E10.pytorch"]
    with pytest.raises(InputError, match=r"E2\.pytorch.*E10\.pytorch.*several"):
        load(tmp_path)


def test_a_sentence_vae_vocabulary_is_asked_for(tmp_path):
    sentence_vae(tmp_path)
    moved = (tmp_path / "data" / "ptb.vocab.json").rename(tmp_path / "words.json")
    with pytest.raises(InputError, match=r"24 words but no vocabulary.*--vocab"):
        load(tmp_path)
    assert load(tmp_path, vocab=moved).token_space.size == 24


@pytest.mark.parametrize(
    ("arguments", "regularised"),
    [
        ({}, True),
        ({"layers": 2}, True),
        ({"lambda_kl": 0}, False),
        ({"model_type": "dae"}, False),
        ({"model_type": None, "model": "aae"}, False),
    ],
)
def test_shen_equals_one_sentence_at_a_time(tmp_path, arguments, regularised):
    expected = shen(tmp_path, **arguments)
    model = load(tmp_path)
    assert_same(outputs(model), map(expected, TEXTS))
    assert model.info.regularised == regularised
    assert check_adapter(model, TEXTS)["stepwise"].status == "passed"


def test_shen_ids_shift_after_a_second_unk(tmp_path):
    specials = ["<pad>", "<go>", "<eos>", "<unk>", "<blank>"]
    ids = {word: i for i, word in enumerate([*specials, *WORDS])} | {"<unk>": 6}
    expected = shen(tmp_path, [*specials, WORDS[0], "<unk>", *WORDS[1:]], ids)
    model, texts = load(tmp_path), [*TEXTS, "the zebra sang"]
    assert_same(outputs(model, texts), map(expected, texts))
    assert model.detokenize(model.tokenize("the cat sang").ids[:-1]) == "the cat sang"


def test_states_cover_the_start_token_and_the_words(tmp_path):
    shen(tmp_path)
    states = load(tmp_path).states(["a cat", "the dog ran"])
    assert states.values.shape == (2, 4, 16)
    assert states.positions.tolist() == [[0, 1, 2, -1], [0, 1, 2, 3]]


def test_a_vocabulary_of_the_wrong_size_names_both_sizes(tmp_path):
    shen(tmp_path)
    with (tmp_path / "vocab.txt").open("a") as file:
        file.write("zebra\t1\n")
    with pytest.raises(InputError, match=r"vocab\.txt has 26 entries, the weights 25"):
        load(tmp_path)


def test_a_vocabulary_in_the_wrong_order_is_refused_and_has_another_hash(tmp_path):
    network = shen(tmp_path).network
    network.proj.bias.data[5:7] = 6  # a model that knows only that "the" and "a" are common
    torch.save(network.state_dict(), tmp_path / "model.pt")
    lines = (tmp_path / "vocab.txt").read_text().splitlines()
    (tmp_path / "other.txt").write_text("\n".join([*lines[:5], *lines[:4:-1]]))
    corpus = Corpus.of(test=["the a the", "a the"])
    with pytest.raises(InputError, match="wrong order"):
        load(tmp_path, vocab=tmp_path / "other.txt", corpus=corpus)
    right, wrong = load(tmp_path, corpus=corpus), load(tmp_path, vocab=tmp_path / "other.txt")
    assert right.token_space.sha256 != wrong.token_space.sha256
    assert right.info.fingerprint != wrong.info.fingerprint


def test_options_of_every_family(tmp_path):
    shen(tmp_path)
    short = load(tmp_path, options={"max_steps": "7"})
    assert short.token_space.max_steps == 7
    assert short.info.fingerprint != load(tmp_path).info.fingerprint
    assert set(load(tmp_path, options={"encoder_only": "true"}).info.unavailable) == {"score", "decode"}
    for options, message in [({"max_steps": "-1"}, "whole number"), ({"max_step": "3"}, "Did you mean")]:
        with pytest.raises(InputError, match=message):
            load(tmp_path, options=options)
