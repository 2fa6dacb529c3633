import json
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import vaeprobe
from tests.training.toy import content, write_corpus
from vaeprobe import cli
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.corpus.generated_paraphrases import generated_paraphrases
from vaeprobe.reference_models import bundled_path
from vaeprobe.reference_models.families import BUNDLE
from vaeprobe.reference_models.presets import PRESETS
from vaeprobe.results import thresholds
from vaeprobe.training.data import training_data
from vaeprobe.utils.errors import InputError

VERDICTS = ["collapsed", "local", "global"]
NOT_CORE = (
    "jsonschema",
    "platformdirs",
    "sacrebleu",
    "nltk",
    "matplotlib",
    "pyarrow",
    "submitit",
    "vaeprobe",
)


def test_every_preset_ships_weights_trained_on_todays_generated_corpus(tmp_path):
    expected = training_data(generated_corpus(), tmp_path).sha256
    for preset in PRESETS:
        saved = content(bundled_path(preset.lower()))
        assert (saved["preset"], saved["settings"]["data"]) == (preset, expected)
        assert saved["devices"] and saved["data"]["test"] == {"name": "generated:reviews"}
        assert vaeprobe.load(f"ref:{preset}").info.architecture == preset
    assert sum(path.stat().st_size for path in BUNDLE.iterdir()) < 8_000_000
    with pytest.raises(InputError, match="Did you mean 'ref:LSTM-LM'"):
        bundled_path("LSTM-LN")


def test_free_bits_held_the_rate_that_the_plain_elbo_gave_up():
    held, plain = (content(bundled_path(name)) for name in ("LSTM-last-LSTM", "LSTM-last-LSTM-ELBO"))
    assert held["history"][-1]["valid"]["rate"] == pytest.approx(held["settings"]["rate"], abs=0.5)
    assert plain["history"][-1]["valid"]["rate"] < 0.01


def test_the_demo_reaches_three_verdicts_with_room_to_spare(tmp_path, capsys):
    assert cli.run(["demo", "--json", str(tmp_path / "demo.json")]) == 0
    runs = json.loads((tmp_path / "demo.json").read_text())["runs"]
    assert [run["verdict"] for run in runs] == VERDICTS
    collapsed, local, whole = (run["metrics"] for run in runs)
    assert collapsed["likelihood.rate"]["high"] < thresholds.COLLAPSED_NATS / 10
    assert local["budget.local_excess"]["low"] > thresholds.LOCAL_EXCESS + 0.05
    assert whole["budget.local_excess"]["high"] < thresholds.GLOBAL_EXCESS - 0.05
    shown = capsys.readouterr().out
    assert len(shown.splitlines()) <= 50 and "█ opening" in shown
    assert all(word in shown for word in [*VERDICTS, "generated", "probe train"])


def python_with_the_core_dependencies(home):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    (packages,) = home.glob("lib/*/site-packages")
    for installed in Path(site.getsitepackages()[0]).iterdir():
        if not any(name in installed.name for name in NOT_CORE):
            (packages / installed.name).symlink_to(installed)
    return home / "bin/python"


@pytest.mark.tools
def test_the_gpu_script_runs_in_steps_with_the_core_dependencies_only(tmp_path, pytestconfig):
    python = python_with_the_core_dependencies(tmp_path / "environment")
    command = [python, pytestconfig.rootpath / "scripts/gpu.py", "--toy", "--device", "cpu"]
    command += ["--data", write_corpus(tmp_path / "data"), "--out", "out", "--work", "work", "--workers", "2"]
    groups = generated_paraphrases()["test"].documents
    (tmp_path / "pairs.tsv").write_text("".join(f"{each.text}\t{each.references[0]}\n" for each in groups))
    command += ["--quora", "pairs.tsv"]
    run = {"cwd": tmp_path}
    assert subprocess.run([*command, "--minutes", "0"], **run).returncode == 75
    finished = subprocess.run(command, **run)
    summary = json.loads((tmp_path / "out/results.json").read_text())
    assert finished.returncode == 0, summary["crashed"] or summary["results"]["tests/cuda"]
    assert summary["device"] == "cpu" and summary["results"]["tests/cuda"]["tests"] > 0
    assert summary["results"]["table2/LSTM-max-LSTM-PreUni"]["metrics"]["memorization.first_word"]["n"] == 32
    assert summary["results"]["quora/LBOW-TopK"]["history"]
    assert "Training step" in summary["results"]["speed/all"]["table"][-1]
    assert zipfile.ZipFile(tmp_path / "out/weights.zip").namelist() == ["LSTM-LM.pt", "AE.pt"]
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"results.json", "weights.zip"}
