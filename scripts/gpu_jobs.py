"""The jobs of scripts/gpu.py. Each runs in a process of its own, and returns what goes into results.json."""

import json
import subprocess
import sys
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import bundle  # also puts the checkout on the path
import numpy as np
import torch

import vaeprobe
from vaeprobe.api import probes, training

ROOT = Path(__file__).resolve().parents[1]
TABLE_2 = (
    "LSTM-last-LSTM-PreAE",
    "LSTM-max-LSTM-PreUni",
    "BoW-max-LSTM",
    "LSTM-max-LSTM-PreAE",
    "BoW-max-LSTM-PreUni",
    "LSTM-avg-LSTM-PreLM",
)
LBOW = ("LBOW-TopK", "Seq2seq-Attn")
SPEED_JOBS = ("bound", "beam", "training", "losses", "encoding")  # those that run on the device
PARITY = 1e-3
TOY = {"embedding_size": 8, "hidden_size": 8, "vocabulary_size": 100, "limit": 128}
TOY_JOBS = 2

Result = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    data: str
    quora: str | None
    work: str
    device: str
    epochs: int
    toy: bool
    checkpoints: str | None = None

    def file(self, job: str, suffix: str) -> Path:
        return Path(self.work, job + suffix)

    def stages(self) -> list[list[str]]:
        """The most valuable jobs first. A stage ends before the next begins."""
        most = TOY_JOBS if self.toy else None
        checks = ["parity/all", "tests/cuda"] if self.checkpoints else ["tests/cuda"]
        return [
            [*checks, *(f"table2/{name}" for name in TABLE_2[:most])],
            [f"bundle/{name}" for name in list(bundle.MODELS)[:most]],
            ["speed/all"],  # timings need the device to themselves
            [f"quora/{name}" for name in LBOW if self.quora],
        ]

    def run(self, job: str) -> Result:
        kind, name = job.split("/")
        return RUNNERS[kind](name, self) | {"device": self.device_name()}

    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.startswith("cuda") else self.device


def run_parity(_: str, setup: Setup) -> Result:
    """How far each checkpoint's numbers are from those of its original code, in its expected.json."""
    root = Path(setup.checkpoints or "")
    differences, not_run = {}, {}
    for expected in sorted(root.rglob("expected.json")):
        name = str(expected.parent.relative_to(root))
        try:
            differences[name] = _largest_difference(expected, setup.device)
        except Exception as error:  # one family's fault must not hide the others' numbers
            not_run[name] = f"{type(error).__name__}: {error}"
    passed = differences and not not_run and all(each <= PARITY for each in differences.values())
    return {"largest_difference": differences, "not_run": not_run, "failed": not passed}


def _largest_difference(expected: Path, device: str) -> float:
    documents, folder = json.loads(expected.read_bytes())["documents"], expected.parent
    options: dict[str, Any] = {"set": {"base_model": "base"}} if folder.name == "cosmos" else {}
    texts = [document["text"] for document in documents]
    ours = vaeprobe.export(folder, data=texts, use="mu", device=device, **options).records()
    names = {"mean": "mean", "logvar": "logvar", "token_nll_at_mean": "token_nll", "token_nll": "token_nll"}
    differences = [
        np.abs(np.subtract(row[name], document[theirs])).max()
        for row, document in zip(ours, documents, strict=True)
        for theirs, name in names.items()
        if document.get(theirs)
    ]
    return float(np.max(differences))


def run_tests(name: str, setup: Setup) -> Result:
    if find_spec("pytest") is None:
        return {"not_run": "pytest is not installed", "failed": True}
    report = setup.file(f"tests/{name}", ".xml")
    report.unlink(missing_ok=True)
    files = sorted(path for path in ROOT.glob("tests/**/test_*.py") if "mark.cuda" in path.read_text("utf-8"))
    command = [sys.executable, "-m", "pytest", "-q", "-m", name, f"--junitxml={report}", *map(str, files)]
    done = subprocess.run(command, cwd=ROOT, check=False, capture_output=True, text=True)
    suite = next(ElementTree.parse(report).iter("testsuite"))
    counts = {key: int(suite.attrib[key]) for key in ("tests", "skipped", "failures", "errors")}
    return counts | {"failed": done.returncode != 0, "output": done.stdout[-4000:]}


def run_bundle(name: str, setup: Setup) -> Result:
    toy = {"limit": TOY["limit"]} if setup.toy else {}
    path = bundle.train_bundled(name, Path(setup.work, "bundle"), setup.device, **toy)
    return {"valid": torch.load(path, weights_only=True)["history"][-1]["valid"]}


def run_table2(name: str, setup: Setup) -> Result:
    path = setup.file(f"table2/{name}", ".pt")
    options: dict[str, Any] = {"epochs": setup.epochs, "pretrain_epochs": setup.epochs}
    options |= {"output_bias": False} | (TOY if setup.toy else {})  # as the authors train on Yelp
    trained = training.train(name, data=setup.data, out=path, size="paper", device=setup.device, **options)
    if not trained.finished:
        raise SystemExit("Stopped, with its state saved.")
    settings: dict[str, Any] = {"limit": 32, "samples": 8} if setup.toy else {}
    metrics = {}
    for probe in (probes.memorization, probes.agreement, probes.likelihood):
        metrics |= _metrics(probe(path, device=setup.device, **settings))
    return {"metrics": metrics, "history": trained.history}


def run_speed(_: str, setup: Setup) -> Result:
    """On a bundled model, widened to the paper's size: a trained one may have gone with an earlier disk."""
    command = [sys.executable, "-m", "benchmarks.speed", "--device", setup.device, "--jobs", *SPEED_JOBS]
    command += ["--own-size", "--scale", "0.01", "--repeats", "1"] if setup.toy else []
    return {"table": subprocess.check_output(command, cwd=ROOT, text=True).splitlines()}


def run_quora(name: str, setup: Setup) -> Result:
    path = setup.file(f"quora/{name}", ".pt")
    toy: dict[str, Any] = {"hidden_size": 8, "limit": TOY["limit"], "epochs": 1} if setup.toy else {}
    trained = training.train(name, data=setup.quora, out=path, size="paper", device=setup.device, **toy)
    if not trained.finished:
        raise SystemExit("Stopped, with its state saved.")
    if missing := [package for package in ("sacrebleu", "rouge_score", "nltk") if find_spec(package) is None]:
        return {"history": trained.history, "not_scored": f"{missing[0]} is not installed"}
    report = probes.paraphrase(path, device=setup.device, limit=32 if setup.toy else None)
    return {"metrics": _metrics(report), "history": trained.history}


def _metrics(report: vaeprobe.Report) -> Result:
    return {name: asdict(metric) for name, metric in report.runs[0].metrics.items()}


RUNNERS = {
    "parity": run_parity,
    "tests": run_tests,
    "table2": run_table2,
    "bundle": run_bundle,
    "speed": run_speed,
    "quora": run_quora,
}
