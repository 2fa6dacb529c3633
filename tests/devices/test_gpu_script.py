"""scripts/gpu.py, rehearsed on a CPU as a borrowed machine would treat it."""

import json
import os
import shutil
import signal
import site
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

from tests.training.toy import write_corpus
from vaeprobe.corpus.generated_paraphrases import generated_paraphrases

SCRIPTS = Path(__file__).parents[2] / "scripts"
ABSENT = (
    "jsonschema",
    "datasets",
    "clevercsv",
    "sacrebleu",
    "nltk",
    "matplotlib",
    "pyarrow",
    "submitit",
    "vaeprobe",
)


def python_with_the_core_dependencies(home):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    (packages,) = home.glob("lib/*/site-packages")
    for installed in Path(site.getsitepackages()[0]).iterdir():
        if not any(name in installed.name for name in ABSENT):
            (packages / installed.name).symlink_to(installed)
    return home / "bin/python"


def summary(folder):
    path = folder / "out/results.json"
    return json.loads(path.read_bytes()) if path.exists() else {"results": {}}


@pytest.mark.tools
def test_the_work_goes_on_after_a_kill_and_a_lost_disk_with_few_packages(tmp_path):
    command = [python_with_the_core_dependencies(tmp_path / "environment"), SCRIPTS / "gpu.py", "--toy"]
    command += [
        "--device",
        "cpu",
        "--data",
        write_corpus(tmp_path / "data"),
        "--out",
        "out",
        "--work",
        "work",
    ]
    groups = generated_paraphrases()["test"].documents
    (tmp_path / "pairs.tsv").write_text("".join(f"{each.text}\t{each.references[0]}\n" for each in groups))
    command += ["--quora", "pairs.tsv", "--workers", "1"]
    run = {"cwd": tmp_path, "env": {key: x for key, x in os.environ.items() if key != "VAEPROBE_CACHE"}}
    assert subprocess.run([*command, "--minutes", "0"], **run).returncode == 75

    with subprocess.Popen(command, start_new_session=True, **run) as first:
        while "bundle/LSTM-LM" not in summary(tmp_path)["results"] and first.poll() is None:
            time.sleep(0.1)
        os.killpg(first.pid, signal.SIGKILL)
    before = summary(tmp_path)
    assert not before["crashed"] and "speed/all" in before["remaining"]
    shutil.rmtree(tmp_path / "work")

    finished = subprocess.run([*command, "--workers", "2"], **run)
    after = summary(tmp_path)
    assert finished.returncode == 0, after["crashed"] or after["results"]["tests/cuda"]
    assert not (tmp_path / "work/table2").exists()  # they were not run again
    results = after["results"]
    assert results.items() >= before["results"].items() and results["tests/cuda"]["tests"] > 0
    assert results["table2/LSTM-max-LSTM-PreUni"]["metrics"]["memorization.first_word"]["n"] == 32
    assert results["quora/LBOW-TopK"]["history"]
    assert any("Training step" in line for line in results["speed/all"]["table"])
    assert zipfile.ZipFile(tmp_path / "out/weights.zip").namelist() == ["AE.pt", "LSTM-LM.pt"]
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"results.json", "weights.zip"}

    (tmp_path / "data/test.tsv").write_text("a\tanother corpus\n")
    refused = subprocess.run(command, capture_output=True, text=True, **run)
    assert refused.returncode == 2 and "another --out" in refused.stderr and summary(tmp_path) == after


@pytest.mark.shared
def test_the_pack_fits_and_its_checkpoints_pass_parity_until_one_is_changed(shared, tmp_path, monkeypatch):
    subprocess.run(
        [sys.executable, SCRIPTS / "gpu_pack.py", shared, "--out", (pack := tmp_path / "pack")], check=True
    )
    monkeypatch.syspath_prepend(SCRIPTS)
    from gpu_jobs import Setup

    def parity(folder):
        return Setup("", None, str(tmp_path), "cpu", 1, toy=True, checkpoints=str(folder)).run("parity/all")

    found = parity(pack / "checkpoints")
    assert not found["failed"] and len(found["largest_difference"]) == 12, found

    path = pack / "checkpoints/shen-vae/expected.json"
    expected = json.loads(path.read_bytes())
    expected["documents"][3]["token_nll_at_mean"][1] += 0.01
    path.chmod(0o644)
    path.write_text(json.dumps(expected))
    found = parity(path.parent)
    assert found["failed"] and found["largest_difference"]["."] == pytest.approx(0.01, abs=1e-3)
    assert parity(pack / "data")["failed"]  # nothing was checked
