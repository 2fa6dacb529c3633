import random

import pytest
import torch

import vaeprobe
from tests.support.lineage import SPECIALS, Original, save_language_model, sentences
from vaeprobe.engine.encoding import encode
from vaeprobe.engine.scoring import score

TEXTS = ["w1", "w3 w4 unseen w6 w6 w2 w9 w1 w0 w5 w7", "w3 w4 w5", "w0 w11"]
VARIANTS = [
    {},
    {"pooling": "max", "bias": True},
    {"pooling": "avg"},
    {"pooling": "max_avg"},
    {"enc_type": "max_pool"},
    {"enc_type": "avg_pool", "skip_first_word": True},
    {"enc_type": "max_avg_pool", "dec_type": "unigram", "bias": True},
    {"pooling": "max", "dec_type": "unigram"},
    {"enc_reverse": True},
    {"enc_reverse": True, "pooling": "avg"},
    {"fix_var": 0.25},
    {"encode_length": 1},
    {"encode_length": 2},
]


def assert_same_numbers(model, original):
    posterior = encode(model, TEXTS)
    losses = score(model, [model.tokenize(text) for text in TEXTS], TEXTS, posterior.mean[:, None])[:, 0]
    for row, text in enumerate(TEXTS):
        ids = original.ids(text)
        mean, logvar = original.posterior(ids)
        torch.testing.assert_close(posterior.mean[row], mean)
        torch.testing.assert_close(posterior.logvar[row], logvar)
        torch.testing.assert_close(losses[row, : len(ids) - 1].float(), original.losses(ids, mean))


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_a_padded_batch_gives_the_numbers_of_single_documents(tmp_path, variant):
    original = Original(**variant)
    assert_same_numbers(vaeprobe.load(original.save(tmp_path)), original)


@pytest.mark.parametrize("variant", [{}, {"encode_length": 1}, {"encode_length": 2}], ids=str)
def test_steps_give_the_teacher_forced_losses(tmp_path, variant):
    original = Original(**variant)
    model, ids = vaeprobe.load(original.save(tmp_path)), original.ids(TEXTS[1])
    z = model.encode(TEXTS[1:2]).mean
    state, losses = model.start(z, TEXTS[1:2]), []
    for at in range(len(ids) - 1):
        logits, state = model.step(state, ids[at : at + 1])
        losses.append(-logits.log_softmax(1)[0, ids[at + 1]])
    torch.testing.assert_close(torch.stack(losses), original.losses(ids, z[0]))


def test_a_vocabulary_too_large_for_a_table_gives_the_same_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr("vaeprobe.reference_models.inference.MAX_TABLE_FLOATS", 0)
    original = Original()
    assert_same_numbers(vaeprobe.load(original.save(tmp_path)), original)


def test_language_model(tmp_path):
    path, expected = save_language_model(tmp_path)
    rows = vaeprobe.export(path, data=TEXTS)
    assert rows.mean is None
    for text, losses in zip(TEXTS, rows.token_nll, strict=True):
        assert losses == pytest.approx(expected(Original().ids(text)).tolist(), abs=1e-5)


def test_options_that_only_the_log_shows_can_be_set_without_one(tmp_path):
    original = Original(enc_reverse=True, fix_var=0.5)
    options = {"pooling": "last", "enc_reverse": True, "fix_var": 0.5}
    model = vaeprobe.load(original.save(tmp_path, log=False), vocab=tmp_path / "words.txt", set=options)
    assert_same_numbers(model, original)


def test_he_keeps_his_log_in_a_parallel_tree(tmp_path):
    original = Original(fix_var=0.5)
    saved = original.save(tmp_path)
    for folder, file, name in (("models", saved, "run.pt"), ("logs", saved.with_name("log.txt"), "run.log")):
        (tmp_path / folder / "toy").mkdir(parents=True)
        file.rename(tmp_path / folder / "toy" / name)
    assert_same_numbers(vaeprobe.load(tmp_path / "models/toy/run.pt"), original)


def test_the_last_training_run_in_a_log_counts_and_nothing_in_it_is_executed(tmp_path):
    original = Original(pooling="avg")
    saved = original.save(tmp_path)
    log, trap = saved.with_name("log.txt"), tmp_path / "executed"
    own = log.read_text().replace("nz=", f"hook=open({str(trap)!r}, 'w'), nz=")
    log.write_text(f"Namespace(pooling='max')\n{own}Namespace(eval=True, pooling=None)\n")
    assert_same_numbers(vaeprobe.load(saved), original)
    assert not trap.exists()


def test_paths_from_another_machine_are_found_by_their_tails(tmp_path):
    saved = Original().save(
        tmp_path, test_data="/home/someone/project/corpus/test.tsv", val_data="/gone/words.txt"
    )
    data = vaeprobe.load(saved).info.data
    assert data == {"train": tmp_path / "corpus/train.tsv", "test": tmp_path / "corpus/test.tsv"}


@pytest.mark.parametrize("labelled", [True, False])
def test_the_vocabulary_is_rebuilt_in_order_of_first_appearance(tmp_path, labelled):
    original = Original()
    original.words = list(dict.fromkeys([*SPECIALS, *" ".join(sentences(400)).split()]))
    saved = original.fit(70).save(tmp_path, vocab_file=None, label=labelled)
    if not labelled:
        (tmp_path / "corpus/train.tsv").write_text("\n\n".join(sentences(400)))
    model = vaeprobe.load(saved)
    assert_same_numbers(model, original)
    assert any("rebuilt" in note for note in model.info.notes)


@pytest.mark.parametrize("pooling", [None, "max", "avg"])
def test_without_a_log_the_pooling_is_worked_out_and_said(tmp_path, pooling):
    original = Original(pooling=pooling).fit(140)
    model = vaeprobe.load(
        original.save(tmp_path, log=False), vocab=tmp_path / "words.txt", data=tmp_path / "corpus"
    )
    assert_same_numbers(model, original)
    assert any(f"Pooling: {pooling or 'last'}, inferred" in note for note in model.info.notes)


def test_a_given_vocabulary_replaces_a_logged_one_that_is_not_utf8(tmp_path, trained):
    saved = trained.save(tmp_path)
    given = (tmp_path / "words.txt").rename(tmp_path / "converted.txt")
    (tmp_path / "words.txt").write_bytes("café\n".encode("latin-1"))
    assert_same_numbers(vaeprobe.load(saved, vocab=given), trained)


def test_the_folder_name_gives_the_pooling(tmp_path):
    original = Original(pooling="max")
    folder = original.save(tmp_path, log=False).parent.rename(tmp_path / "fs_fb1_8_wu0_lstm_max_nz16_sd1")
    assert_same_numbers(vaeprobe.load(folder, vocab=tmp_path / "words.txt"), original)


def test_poolings_that_tie_are_asked_for(tmp_path, probe):
    original = Original()
    original.encoder["linear"].weight.data.mul_(1e-4)
    saved = original.save(tmp_path, log=False)
    arguments = ("memorization", saved, "--vocab", tmp_path / "words.txt", "--data", tmp_path / "corpus")
    probe(*arguments).refused("tie", "--set pooling=last|max|avg")
    assert probe(*arguments, "--set", "pooling=last", "--decode", "greedy", "--limit", 5).code == 0


class TestRefusals:
    def test_missing_file(self, probe, tmp_path):
        probe("memorization", tmp_path / "absent.pt").refused("absent.pt", "does not exist")

    @pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
    def test_truncated_file(self, probe, tmp_path, trained, kept):
        saved = trained.save(tmp_path)
        saved.write_bytes(saved.read_bytes()[: int(kept * saved.stat().st_size)])
        probe("memorization", saved).refused("model.pt")

    @pytest.mark.parametrize(
        ("change", "phrase"),
        [
            ({"encoder.gate.weight": torch.ones(2)}, "encoder.gate.weight"),
            ({"decoder.lstm.weight_ih_l1": torch.ones(2)}, "decoder.lstm.weight_ih_l1"),
            ({"decoder.lstm.bias_hh_l0": None}, "decoder.lstm.bias_hh_l0"),
            ({"decoder.embed.weight": torch.ones(9, 6)}, "[9, 6]"),
        ],
    )
    def test_keys_and_shapes(self, probe, tmp_path, trained, change, phrase):
        saved = trained.save(tmp_path)
        torch.save(
            {key: value for key, value in (trained.state_dict() | change).items() if value is not None}, saved
        )
        probe("position", saved).refused(phrase)

    def test_non_finite_weights_exit_1(self, probe, tmp_path, trained):
        saved = trained.save(tmp_path)
        torch.save(trained.state_dict() | {"decoder.lstm.bias_hh_l0": torch.full((40,), torch.nan)}, saved)
        outcome = probe("memorization", saved)
        assert outcome.code == 1 and "decoder.lstm.bias_hh_l0" in outcome.err

    def test_another_runs_log(self, probe, tmp_path, trained):
        probe("memorization", trained.save(tmp_path, nz=32)).refused("nz=32", "another run's log")

    def test_no_vocabulary(self, probe, tmp_path, trained):
        saved = trained.save(tmp_path, vocab_file="lost.txt", train_data="lost.tsv")
        probe("memorization", saved).refused("lost.txt", "--vocab")

    def test_vocabulary_of_the_wrong_size(self, probe, tmp_path, trained):
        saved = trained.save(tmp_path)
        (tmp_path / "short.txt").write_text("\n".join(trained.words[:-2]))
        probe("memorization", saved, "--vocab", tmp_path / "short.txt").refused(
            "14", "16", "short.txt", "--vocab"
        )

    @pytest.mark.parametrize("log", [True, False])
    def test_supplied_vocabulary_in_the_wrong_order(self, probe, tmp_path, trained, log):
        saved = trained.save(tmp_path, log=log)
        (tmp_path / "other.txt").write_text(
            "\n".join(SPECIALS + random.Random(0).sample(trained.words[4:], 12))
        )
        outcome = probe(
            "memorization", saved, "--vocab", tmp_path / "other.txt", "--data", tmp_path / "corpus"
        )
        outcome.refused("uniform guess", "wrong order")

    def test_vocabulary_rebuilt_from_a_reordered_file(self, probe, tmp_path, trained):
        saved = trained.save(tmp_path, vocab_file=None)
        (tmp_path / "corpus/train.tsv").write_text("".join(f"low\t{word}\n" for word in trained.words[:3:-1]))
        probe("memorization", saved).refused("uniform guess", "line order")

    def test_a_poor_model_with_a_certain_vocabulary_is_only_warned_of(self, probe, tmp_path):
        original = Original()
        original.decoder["pred_linear"].weight.data.mul_(30)
        report = probe("memorization", original.save(tmp_path), "--limit", 5, "--json", "-").json
        assert any("uniform guess" in warning for warning in report["runs"][0]["warnings"])

    def test_misspelt_option(self, probe, tmp_path, trained):
        probe("memorization", trained.save(tmp_path), "--set", "poolng=max").refused("Did you mean 'pooling'")
