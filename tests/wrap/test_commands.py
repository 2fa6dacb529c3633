"""`--model` and `--tokenizer` on the command line and in the config."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

import vaeprobe
from examples import own_model

MODEL = ["--model", "code/own_model.py:TextVae", "--tokenizer", "words.txt", "--set", "hidden=32"]
COMMON = [*MODEL, "--data", "data"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder, corpus = tmp_path_factory.mktemp("own"), vaeprobe.read_corpus("generated:reviews")
    for name in ("data", "code"):
        (folder / name).mkdir()
    for split in ("train", "valid", "test"):
        rows = [f"{each.label}\t{each.text}\n" for each in corpus[split].documents[:60]]
        (folder / f"data/{split}.tsv").write_text("".join(rows))
    torch.manual_seed(0)
    module, words = own_model.train([each.text.split() for each in corpus["train"].documents[:200]], steps=25)
    torch.save(module.state_dict(), folder / "vae.pt")
    (folder / "words.txt").write_text("\n".join(words))
    shutil.copy(own_model.__file__, folder / "code")
    return folder, module, words


@pytest.fixture(autouse=True)
def inside(project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(project[0], tmp_path / "project"))


def test_export_gives_the_models_own_loss(probe, project, monkeypatch):
    _, module, words = project
    assert probe("export", "vae.pt", *COMMON, "--use", "mu", "--out", "rows.jsonl").code == 0
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    for row in map(json.loads, Path("rows.jsonl").read_text().splitlines()[:5]):
        ids = [1, *(words.index(word) if word in words else 3 for word in row["text"].split()), 2]
        assert sum(row["token_nll"]) == pytest.approx(module(torch.tensor([ids]))[0].item(), abs=1e-3)


def test_the_doctor_shows_what_was_found(probe):
    outcome = probe("doctor", "vae.pt", *COMMON)
    shown = " ".join(outcome.out.split())
    assert outcome.code == 0
    assert "Left at their defaults: latent=8" in shown and "those of the model's own loss" in shown


def test_a_change_to_the_class_is_never_hidden_by_the_cache(probe, monkeypatch):
    def loss():
        report = probe("likelihood", "vae.pt", *COMMON, "--samples", "8", "--json", "-").json
        return report["runs"][0]["metrics"]["likelihood.reconstruction"]["value"]

    before, code = loss(), Path("code/own_model.py")
    with monkeypatch.context() as patch:
        patch.setattr(
            "vaeprobe.probe.likelihood.measure.expected_losses", None
        )  # the second run scores nothing
        assert loss() == before
    code.write_text(code.read_text().replace("self.from_z(z)", "100 * self.from_z(z)"))
    assert loss() > before + 1


def test_a_config_finds_the_files_from_its_own_folder(probe, monkeypatch):
    Path("code/calls.py").write_text("def run(model, batch):\n    return model(batch.ids)\n")
    Path("ci").mkdir()
    options = [*COMMON, "--set", "wrap.forward=code/calls.py:run", "--samples", "8"]
    saved = probe("likelihood", "vae.pt", *options, "--json", "good.json")
    assert saved.code == probe("init", "good.json", "--config", "ci/probe.toml").code == 0
    config = Path("ci/probe.toml")
    assert tomllib.loads(config.read_text())["model"] == "../code/own_model.py:TextVae"
    settings = config.read_text().partition("\n[gate]")[0]
    config.write_text(settings + '\n[gate]\n"likelihood.reconstruction" = { max_rise = 0.001 }\n')
    monkeypatch.chdir("data")
    outcome = probe("gate", "--config", "../ci/probe.toml", "--against", "../vae.pt")
    assert outcome.code == 0, outcome.out + outcome.err


def test_a_baseline_can_be_trained_like_it(probe):
    tiny = ["--size", "tiny", "--epochs", "1", "--out", "lm.pt"]
    assert probe("train", "LSTM-LM", "--like", "vae.pt", *COMMON, *tiny).code == 0
    report = probe("position", "vae.pt", *COMMON, "--baseline", "lm.pt", "--json", "-").json
    assert "position.total_gain" in report["runs"][0]["metrics"]


@pytest.mark.parametrize("name", ["code/own_model.py", "words.txt"])
def test_no_output_replaces_the_class_or_the_tokenizer(probe, name):
    before = Path(name).read_bytes()
    probe("likelihood", "vae.pt", *COMMON, "--json", name).refused(name)
    assert Path(name).read_bytes() == before


def test_an_unknown_checkpoint_leads_to_the_option(probe):
    probe("report", "vae.pt", "--data", "data").refused("no known family", "--model FILE.py:CLASS")
    probe("report", "vae.pt", *COMMON[2:]).refused("--tokenizer goes with --model")


@pytest.mark.shared
def test_the_shared_transformer_matches_its_own_numbers_and_gets_a_verdict(probe, shared):
    folder = shared / "checkpoints/own-transformer"
    expected = json.loads((folder / "expected.json").read_text())["documents"]
    Path("texts.txt").write_text("".join(f"{document['text']}\n" for document in expected))
    model = [
        folder / "epoch1.pt",
        "--model",
        f"{folder}/model.py:TVAE",
        "--tokenizer",
        folder / "tokenizer.json",
    ]
    model += ["--set", "V=1000", "--set", "pool=first"]
    assert probe("export", *model, "--data", "texts.txt", "--use", "mu", "--out", "rows.jsonl").code == 0
    rows = map(json.loads, Path("rows.jsonl").read_text().splitlines())
    for row, document in zip(rows, expected, strict=True):
        for ours, theirs in {"mean": "mean", "logvar": "logvar", "token_nll": "token_nll_at_mean"}.items():
            np.testing.assert_allclose(row[ours], document[theirs], atol=1e-3, rtol=0)
    Path("probe.toml").write_text('[gate]\nverdict = ["local"]\n')  # it pools the first word's state
    for split, count in (("train", 1500), ("valid", 100), ("test", 200)):
        lines = (shared / f"data/yelp/{split}.tsv").read_text().splitlines(keepends=True)
        Path(f"data/{split}.tsv").write_text("".join(lines[:: len(lines) // count]))
    outcome = probe("gate", *model, "--data", "data", "--samples", "8")
    assert outcome.code == 0, outcome.out + outcome.err
