import json
from pathlib import Path

import pytest

import vaeprobe
from tests.adapters.builders import sentence_vae
from tests.training.toy import CORPUS, FLAGS, TOY, content, load, write_corpus
from vaeprobe import cli
from vaeprobe.api import training as api
from vaeprobe.training.data import dealt_in_turn
from vaeprobe.training.like import matching
from vaeprobe.training.options import TrainOptions
from vaeprobe.training.vae import plan
from vaeprobe.utils.errors import InputError


@pytest.fixture
def here(tmp_path, monkeypatch):
    write_corpus(tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_trained_checkpoint_needs_nothing_else(here, capsys):
    command = ["train", "lstm-max-lstm-preuni", "--data", "data", "--out", "ckpt.pt", "--rate", "2", *FLAGS]
    assert cli.run(command) == 0
    shown = capsys.readouterr()
    rate = content("ckpt.pt")["history"][-1]["valid"]["rate"]
    assert "LSTM-max-Uni epoch 1/1" in shown.err and f"rate {rate:.2f}" in shown.err
    assert "probe report ckpt.pt" in shown.out
    assert cli.run(["memorization", "--json", "-"]) == 0
    assert json.loads(capsys.readouterr().out)["runs"][0]["metrics"]["memorization.length"]["n"] == 48


def test_the_output_bias_is_chosen_either_way(here, probe):
    for name, flags in {"usual": [], "with": ["--output-bias"], "without": ["--no-output-bias"]}.items():
        assert (
            probe("train", "BoW-max-LSTM-PreUni", "--data", "data", "--out", name, *flags, *FLAGS).code == 0
        )
        assert ("decoder.output.bias" in content(name)["weights"]) == (name == "with")
    first_phases = [content(path)["config"]["output_bias"] for path in Path("pretraining").glob("*.pt")]
    assert sorted(first_phases) == [False, True]
    probe("train", "AE", "--data", "data", "--output-bias", "--no-output-bias").refused("contradict")


def test_a_terminal_gets_a_live_bar(here, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    Path("probe.toml").write_text('data = "data"')
    assert cli.run(["train", "LSTM-last-LSTM-PreAE", "--no-reset-decoder", *FLAGS]) == 0
    assert "━" in capsys.readouterr().err
    assert content("LSTM-last-LSTM-PreAE.pt")["settings"]["inherits"] == "PreAE-no-reset"


def test_like_trains_a_baseline_that_position_accepts(here):
    api.train("BoW-max-LSTM", data="data", out="vae.pt", vocabulary_size=50, learning_rate=0.02, **TOY)
    assert cli.run(["train", "LSTM-LM", "--like", "vae.pt", "--epochs", "1"]) == 0
    vae, baseline = content("vae.pt"), content("LSTM-LM.pt")
    assert baseline["vocabulary"] == vae["vocabulary"] and baseline["data"] == vae["data"]
    assert all(
        baseline["config"][key] == vae["config"][key] for key in ("decoder_size", "embedding_size", "dropout")
    )
    assert (baseline["settings"]["learning_rate"], baseline["settings"]["epochs"]) == (0.02, 1)
    assert (
        vaeprobe.position("vae.pt", baseline="LSTM-LM.pt").runs[0].details["position"]["baseline"] == "model"
    )


def test_like_splits_words_as_another_project_does(here):
    sentence_vae(Path("theirs"))
    api.train("LSTM-LM", like="theirs", data="data", out="lm.pt", epochs=1, hidden_size=8)
    assert content("lm.pt")["tokenization"] == "tweet"


def test_like_refuses_a_model_whose_words_it_cannot_reproduce(here):
    api.train("AE", data="data", out="ae.pt", **TOY)
    model = load(Path("ae.pt"))
    model.split_words = list
    with pytest.raises(InputError, match="No reference model can match"):
        matching(TrainOptions(preset="LSTM-LM"), model, CORPUS, size_is_open=True)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["bosc/last-preae", "sentence-vae/bin/run1/E2.pytorch", "shen-vae"])
def test_like_matches_other_projects_checkpoints(name, shared, tmp_path):
    checkpoint, data = shared / "checkpoints" / name, shared / "data/yelp"
    api.train("LSTM-LM", like=checkpoint, data=data, out=tmp_path / "lm.pt", limit=200, epochs=1)
    model, baseline = vaeprobe.load(checkpoint), vaeprobe.load(tmp_path / "lm.pt")
    for text in [
        "Zyzzyva, they're GOOD!",
        *(row.text for row in vaeprobe.read_corpus(data)["test"].rows[:500]),
    ]:
        assert list(baseline.tokenize(text).ids) == list(model.tokenize(text).ids)
    (run,) = vaeprobe.position(model, data=data, baseline=baseline, limit=50).runs
    assert run.metrics["position.total_gain"].value > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["AE"], "probe train AE --data"),
        (["LSTM-max-LSTM-PreUno", "--data", "data"], "Did you mean"),
        (["AE", "--data", "nowhere"], "nowhere"),
        (["AE", "--data", "data", "--out", "data"], "is a folder"),
        (["AE", "--data", "data", "--out", "data/test.tsv", "--overwrite"], "also an input"),
        (["AE", "--data", "data", "--hidden-size", "1000000"], "memory"),
        (["AE", "--data", "data", "--out", "-"], "standard output"),
        (["AE", "--data", "data", "--vocab", "absent.txt"], "absent.txt"),
        (["AE", "--data", "data", "--device", "cuda:99"], "not available"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(arguments, message, here, capsys):
    assert cli.run(["train", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in here.iterdir()] == ["data"]


def test_a_diverging_run_exits_with_1(here, capsys):
    assert cli.run(["train", "BoW-max-Uni", "--data", "data", "--learning-rate", "1e6", *FLAGS]) == 1
    assert "Lower --learning-rate" in capsys.readouterr().err
    assert load(Path("BoW-max-Uni.last-good.pt")).encode(["so good"]).logvar.exp().isfinite().all()


def test_it_trains_on_characters(here, probe):
    molecules = [
        f"{'C' * size}{end}" for size in range(1, 21) for end in ("O", "N", "(=O)O", "Cl", "c1ccccc1")
    ]
    Path("molecules.txt").write_text("\n".join(molecules))
    assert probe("train", "AE", "--data", "molecules.txt", "--unit", "char", *FLAGS).code == 0
    assert {word for word in content("AE.pt")["vocabulary"] if "<" not in word} == set("".join(molecules))
    model = load(Path("AE.pt"))
    assert model.detokenize(model.tokenize("CC(=O)O").ids[:-1]) == "CC(=O)O"
    for name in ("memorization", "saliency"):
        assert probe(name, "AE.pt", "--unit", "char", "--set", "max_steps=30").code == 0


@pytest.mark.parametrize("preset", ["LSTM-last-LSTM", "LSTM-last-LSTM-PreAE"])
def test_a_run_keeps_the_rows_that_were_held_out_when_it_began(here, monkeypatch, preset):
    def train(**options):
        return vaeprobe.train(preset, data="data/train.tsv", out="run.pt", **TOY, **options)

    with monkeypatch.context() as earlier:
        earlier.setattr("vaeprobe.training.run.hold_out", dealt_in_turn)
        earlier.setattr("vaeprobe.training.vae.plan", lambda *given, **_: plan(*given, earlier_recipe=True))
        assert not train(max_minutes=0).finished
    held_out, said = Path("run.data/test.jsonl").read_text(), []
    assert train(watch=said.append).finished and train().finished
    assert "Resuming" in str(said) and Path("run.data/test.jsonl").read_text() == held_out
