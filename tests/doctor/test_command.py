import json

import pytest
import torch

import vaeprobe
from tests.adapters.builders import TEXTS, he, sentence_vae, shen
from vaeprobe.cli import run


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))


def diagnoses(capsys, *arguments):
    code = run(["doctor", *arguments, "--json", "-"])
    return code, json.loads(capsys.readouterr().out)["diagnoses"]


def test_a_sound_checkpoint(tmp_path, capsys):
    shen(tmp_path)
    assert run(["doctor", "--data", "texts.txt", "--json", "found.json"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "Family: shen" in shown and "vocab.txt" in shown and "Cannot run pooling" in shown
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["versions"]["torch"] == torch.__version__
    assert found["diagnoses"][0]["passed"] and found["diagnoses"][0]["probes"]["position"] is None


def test_only_probes_that_can_run_are_listed():
    probes = vaeprobe.doctor("ref:LSTM-last-LSTM", data=["the food was good", "we left early"]).probes
    assert "one vector" in probes["locality"] and "no paraphrases" in probes["paraphrase"]
    assert "no labels" in probes["ssl"] and "no labels" in probes["agreement"]
    assert probes["position"] is None


def test_without_data_the_checks_of_the_corpus_are_skipped(tmp_path, capsys):
    sentence_vae(tmp_path / "run")
    code, (found,) = diagnoses(capsys, "run")
    skipped = [check["name"] for check in found["checks"] if check["status"] == "skipped"]
    assert (code, skipped) == (0, ["vocabulary", "fit"])


def test_each_file_that_cannot_be_loaded_is_still_identified(tmp_path, capsys):
    he(tmp_path / "he")
    (tmp_path / "he" / "vocab.txt").unlink()
    sentence_vae(tmp_path / "two-way", bidirectional=True)
    shen(tmp_path / "sound")
    code, found = diagnoses(capsys, "he", "two-way", "texts.txt", "gone.pt", "sound")
    assert code == 2
    assert [item["checkpoint"]["family"] for item in found] == [
        "he-li-bosc",
        "sentence-vae",
        None,
        None,
        "shen",
    ]
    assert [item["loaded"] for item in found] == [False] * 4 + [True]
    assert "24 words, latent size 3" in " ".join(found[0]["notes"])
    assert "--vocab" in found[0]["checks"][0]["fix"]


def test_non_finite_weights_exit_1(tmp_path, capsys):
    network = shen(tmp_path).network
    network.proj.weight.data[0, 0] = torch.nan
    torch.save(network.state_dict(), "model.pt")
    code, (found,) = diagnoses(capsys, "model.pt")
    assert code == 1 and "proj.weight" in found["checks"][0]["message"]


def test_a_broken_adapter_stops_doctor_and_every_probe(tmp_path, capsys, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "noisy.py").write_text(
        "import torch, vaeprobe\nclass Noisy:\n"
        "    def encode(self, texts): return vaeprobe.Posterior(torch.randn(len(texts), 2))\n"
    )
    for command in ("doctor", "likelihood"):
        assert run([command, "--adapter", "noisy.py:Noisy", "--data", "texts.txt"]) == 1
        assert "twice" in "".join(capsys.readouterr())


def test_the_output_never_replaces_an_input(tmp_path):
    shen(tmp_path)
    before = (tmp_path / "vocab.txt").read_text()
    assert run(["doctor", "model.pt", "--json", "vocab.txt"]) == 2
    assert (tmp_path / "vocab.txt").read_text() == before
