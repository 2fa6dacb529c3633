"""No code runs unless the user has named it: neither a config's nor a pickled file's."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import vaeprobe
from tests.adapters import tiny_transformers as tiny
from tests.sweep.toy import write_grid
from tests.training import toy
from vaeprobe.reference_models import bundled_path
from vaeprobe.sweep.grid import read_grid

ADAPTER = """
import pathlib, vaeprobe
pathlib.Path("ran").touch()

def make(*checkpoint):
    return vaeprobe.load("ref:BoW-max-LSTM")
"""
CONFIG = 'adapter = "own.py:make"\n'
QUICK = ("--data", "generated:reviews", "--limit", 8)
REFUSAL = ("--trust-checkpoint", "upgrade torch")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path("own.py").write_text(ADAPTER)


@pytest.fixture
def old_torch(monkeypatch):
    monkeypatch.setattr("vaeprobe.engine.pickles.SAFE_TORCH", "99")


def forget():
    shutil.rmtree("../state")


@pytest.mark.parametrize(
    "line",
    [
        'adapter = "own.py:make"',
        'adapter = "own:make"',
        'model = "own.py:make"',
        'set = { forward = "own:make" }',
        'set = ["wrap.encode=own.py:"]',
        "allow-pickle = true",
        "trust_checkpoint = true",
        "trust_remote_code = true",
    ],
)
@pytest.mark.parametrize(("name", "head"), [("probe.toml", ""), ("pyproject.toml", "[tool.probe]\n")])
def test_a_found_config_runs_nothing(probe, name, head, line):
    Path(name).write_text(head + line)
    probe("doctor", "ref:BoW-max-LSTM").refused(f"--config {name}")
    assert not Path("ran").exists()


def test_a_config_without_code_needs_no_consent(probe):
    Path("probe.toml").write_text('adapter = "native"\nallow_pickle = false\nset = { max_steps = 9 }')
    assert probe("samples", "ref:BoW-max-LSTM", *QUICK).code == 0


def test_consent_holds_for_that_file_until_it_changes(probe, monkeypatch):
    Path("probe.toml").write_text(CONFIG)
    assert probe("samples", *QUICK, "--config", Path("probe.toml").resolve()).code == 0
    assert probe("cache", "--clear").code == probe("samples", *QUICK).code == 0
    copy = shutil.copytree(".", "../copy")
    Path("probe.toml").write_text(CONFIG + "# changed")
    probe("samples", *QUICK).refused("--config probe.toml")

    Path("probe.toml").write_text(CONFIG)
    monkeypatch.chdir(copy)
    probe("samples", *QUICK).refused("--config probe.toml")
    Path("probe.toml").unlink()
    Path("probe.toml").symlink_to("../project/probe.toml")
    probe("samples", *QUICK).refused("--config probe.toml")


def test_init_consents_to_what_it_writes_and_to_nothing_else(probe):
    Path("pyproject.toml").write_text(f"[tool.probe]\n{CONFIG}")
    assert probe("init", "--adapter", "own.py:make", *QUICK, "--samples", 8, "--github").code == 0
    assert probe("samples").code == 0
    assert "probe gate --config probe.toml " in Path(".github/workflows/probe.yml").read_text()
    Path("probe.toml").unlink()
    probe("samples", *QUICK).refused("--config pyproject.toml")


def test_init_does_not_consent_to_code_that_only_a_report_names(probe):
    saving = ("--samples", 8, "--json", "theirs.json")
    assert probe("likelihood", "--adapter", "own.py:make", *QUICK, *saving).code == 0
    Path("ran").unlink()
    assert "--config probe.toml" in " ".join(probe("init", "theirs.json").err.split())
    probe("samples").refused("--config probe.toml")
    assert not Path("ran").exists()


def test_the_installed_torch_decides():
    shutil.copy(bundled_path("BoW-max-LSTM"), "copy.pt")
    command = [sys.executable, "-m", "vaeprobe", "samples", "copy.pt", "--limit", "4"]
    is_old = tuple(map(int, torch.__version__.split(".")[:2])) < (2, 10)
    assert subprocess.run(command, capture_output=True).returncode == (2 if is_old else 0)


@pytest.mark.usefixtures("old_torch")
class TestOnAnOldTorch:
    def test_a_pickle_needs_the_flag_and_keeps_its_numbers(self, probe):
        shutil.copy(bundled_path("BoW-max-LSTM"), "copy.pt")
        bundled = probe("samples", "ref:BoW-max-LSTM", *QUICK, "--json", "-").json
        copied = probe("samples", "copy.pt", *QUICK, "--json", "-", "--trust-checkpoint").json
        assert copied["runs"][0]["metrics"] == bundled["runs"][0]["metrics"]
        probe("samples", "copy.pt", *QUICK).refused(*REFUSAL)
        probe("position", "ref:BoW-max-LSTM", *QUICK, "--baseline", "copy.pt").refused(*REFUSAL)

    def test_the_flag_allows_only_weights(self, probe):
        torch.save(torch.nn.Linear(2, 2), "module.pt")
        probe("samples", "module.pt", *QUICK, "--trust-checkpoint").refused("--allow-pickle")

    def test_transformers_opens_no_pickle_either(self):
        model = tiny.t5()
        folder = tiny.saved(Path("t5"), model, tiny.t5_tokenizer())
        mean = vaeprobe.load(folder).encode(["a cat"]).mean
        (folder / "model.safetensors").unlink()
        with (folder / "pytorch_model.bin").open("wb") as file:
            torch.save(model.state_dict(), file)
        with pytest.raises(vaeprobe.InputError, match="trust-checkpoint"):
            vaeprobe.load(folder)
        assert vaeprobe.load(folder, trust_checkpoint=True).encode(["a cat"]).mean.equal(mean)
        with pytest.raises(vaeprobe.InputError, match="trust-checkpoint"):
            vaeprobe.agreement("ref:BoW-max-LSTM", limit=8, classifier=folder)

    def test_safetensors_need_nothing(self, probe, trained, tmp_path):
        path = trained.save(tmp_path / "run")
        save_file({key: value.clone() for key, value in torch.load(path).items()}, path)
        forget()
        assert probe("samples", path, "--limit", 4).code == 0

    def test_what_training_wrote_here_opens_even_if_moved(self, probe):
        train = ["train", "LSTM-last-LSTM-PreAE", "--data", toy.write_corpus(Path("corpus")), *toy.FLAGS]
        assert probe(*train, "--out", "model.pt", "--max-minutes", 0).code == 0
        assert "Resuming" in probe(*train, "--out", "model.pt").err
        assert len(list(Path("../state").rglob("consent/*"))) == 2  # the phases, and no state to resume from
        assert probe("samples", Path("model.pt").rename("moved.pt")).code == 0

    @pytest.mark.parametrize("preset", ["LSTM-last-LSTM", "LSTM-last-LSTM-PreAE"])
    def test_a_run_from_elsewhere_is_kept_and_goes_on_with_the_flag(self, probe, preset):
        train = ["train", preset, "--data", toy.write_corpus(Path("corpus")), *toy.FLAGS]
        assert probe(*train, "--max-minutes", 0).code == 0
        forget()
        outcome = probe(*train, "--overwrite")
        assert outcome.code == 2 and REFUSAL[0] in outcome.err
        assert "Resuming" in probe(*train, "--trust-checkpoint").err

    def test_a_sweep_opens_its_own_and_the_flag_keeps_its_results(self):
        grid = write_grid(Path())
        for work in read_grid(grid).work():
            work.run()
        assert len(vaeprobe.run_sweep(grid, trust_checkpoint=True, dry_run=True).finished) == 2
        grid.write_text(grid.read_text() + "trust_checkpoint = true")
        assert len(vaeprobe.run_sweep(grid, dry_run=True).finished) == 2
