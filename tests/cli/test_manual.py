"""Every command and program that the README and the docs show, at toy size."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

import vaeprobe
from tests.adapters import tiny_transformers as tiny
from vaeprobe.api.catalogue import installed, read_config
from vaeprobe.gate.rules import parse_rules

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TINY = {"size": "tiny", "epochs": 1, "pretrain_epochs": 1, "limit": 300}
# Added to a command that starts so. The last one of an option counts.
SMALLER = {
    "probe train": "--size tiny --epochs 1 --pretrain-epochs 1 --limit 300",
    "probe sweep grids/": "--dry-run",
    "probe init": "--force --limit 60 --samples 16",
    "python -m benchmarks.speed": "--own-size --scale 0.01 --repeats 1 --precision float32 "
    "--jobs beam bound losses encoding selection",
    "python -m benchmarks.scale": "--rows 60 --words 500 --only export",
    "python -m benchmarks.gate_error_rates": "--runs 1 --rows 1500",
    "python -m benchmarks.coverage": "--runs 1 --budget-runs 1 --rows 50 --gain-rows 20",
    "python -m benchmarks.known": "--corpus trec --most 1",
}
ELSEWHERE = ("pip install", "python scripts/gpu")  # test_install.py and test_gpu_script.py run these
ADAPTER = """
import vaeprobe

def Adapter(checkpoint):
    return vaeprobe.load(checkpoint)
"""


def fenced(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The files that the manual supposes its reader to have."""
    folder = tmp_path_factory.mktemp("project")
    whole = vaeprobe.read_corpus("generated:reviews")
    for corpus in ("yelp", "trec"):
        (folder / "data" / corpus).mkdir(parents=True)
        for split, count in (("train", 300), ("valid", 60), ("test", 60)):
            rows = [f"{each.label}\t{each.text}\n" for each in whole[split].documents[:count]]
            (folder / "data" / corpus / f"{split}.tsv").write_text("".join(rows))
    groups = vaeprobe.read_corpus("generated:paraphrases")["train"].documents[:300]
    (folder / "data/quora").write_text("".join(f"{each.text}\t{each.references[0]}\n" for each in groups))
    (folder / "runs").mkdir()
    for name in ("runs/model.pt", "runs/new.pt", "model.pt"):
        shutil.copy(ROOT / "vaeprobe/reference_models/weights/BoW-max-LSTM-PreUni.pt", folder / name)
    shutil.copytree(ROOT / "grids", folder / "grids")
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "my_adapter.py").write_text(ADAPTER)
    (folder / "probe.toml").write_text('data = "data/yelp"\nsamples = 16\nper_class = "5,50"\n')
    rows = vaeprobe.export(folder / "model.pt", data=folder / "data/yelp", decode="greedy")
    np.savez(folder / "rows.npz", mean=rows.mean, logvar=rows.logvar, label=rows.label, text=rows.text)
    pairs = zip(["text", *rows.text], ["reconstruction", *rows.reconstruction], strict=True)
    (folder / "reconstructions.tsv").write_text("".join(f"{one}\t{other}\n" for one, other in pairs))
    return folder


@pytest.mark.tools
@pytest.mark.parametrize("page", [page for page in PAGES if fenced(page)], ids=lambda page: page.name)
def test_what_a_page_shows_runs(page, project, probe, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "project"))
    monkeypatch.setattr("vaeprobe.study.effort.BOUND_SAMPLES", 8)
    if page.name in ("checkpoints.md", "paraphrase.md"):  # their files bring their own rows
        Path("probe.toml").write_text("limit = 60")
    trained = being_trained() if page.name == "during-training.md" else {}
    for language, text in fenced(page):
        if language == "python":
            exec(text, {"np": np, "mu": np.eye(60), "logvar": np.eye(60), **supposed(), **trained})
        elif language == "toml" and text.startswith("# grid.toml"):
            one_run = re.sub(r"= \[([^,\]]+).*\]", r"= \1", text)
            Path("grid.toml").write_text("".join(f"{k} = {v!r}\n" for k, v in TINY.items()) + one_run)
        elif language == "toml" and not text.startswith("[slurm]"):
            Path("shown.toml").write_text(text)
            parse_rules(read_config("shown.toml").gate, installed())
        elif language == "sh":
            for line in text.splitlines():
                run_line(line, probe)


def supposed():
    """The variables that the manual's programs take for granted."""
    documents = vaeprobe.read_corpus("data/yelp")["test"].documents
    return {
        "labels": [each.label for each in documents],
        "texts": [each.text for each in documents],
        **{name: getattr(tiny, name)() for name in ("bert", "bert_tokenizer", "gpt2", "gpt2_tokenizer")},
        "to_mean_and_logvar": torch.nn.Linear(tiny.WIDTH, 8),
        "z_to_embeddings": torch.nn.Linear(4, tiny.WIDTH),
    }


def being_trained():
    from tests.integrations import model, test_lightning, test_trainer

    documents = vaeprobe.read_corpus("data/yelp")["valid"].documents
    common = Counter(word for each in documents for word in each.text.split()).most_common(
        len(model.WORDS) - 4
    )
    return {
        "tokenizer": [*model.WORDS[:4], *dict(common)],
        "module": test_lightning.module_of(test_lightning.lightning.pytorch),
        "loader": torch.utils.data.DataLoader(model.IDS, 8),
        "trainer": test_trainer.trainer_of("out", num_train_epochs=1),
    }


def run_line(line, probe):
    if line.startswith(ELSEWHERE):
        return
    extra = next((more for start, more in SMALLER.items() if line.startswith(start)), "")
    program, *arguments = [*shlex.split(line, comments=True), *extra.split()]
    if program == "probe":
        outcome = probe(*arguments)
        assert outcome.code == 0, f"{line}\n{outcome.err}\n{outcome.out}"
    else:
        assert program == "python", line
        ended = subprocess.run(
            [sys.executable, *arguments],
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
        )
        assert ended.returncode == 0, f"{line}\n{ended.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_can_be_imported():
    assert all(getattr(vaeprobe, name) is not None for name in vaeprobe.__all__)


def test_the_list_of_metrics_is_that_of_the_declarations():
    script = runpy.run_path(str(ROOT / "scripts/metrics_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run scripts/metrics_page.py."
