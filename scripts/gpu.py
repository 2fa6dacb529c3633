"""Everything that needs a GPU, in steps: python scripts/gpu.py --data data/yelp --out results

A step ends within `--minutes`. Run the same command until it exits with 0; 75 means that work remains, and 1
that a job failed. In order: the CUDA tests, the bundled weights, Table 2 of Bosc & Vincent at the paper's
size, the speed benchmark, and with `--quora` LBOW and its baseline at their paper's size. `--out` gets
results.json and weights.zip; large checkpoints and logs stay in `--work`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any
from xml.etree import ElementTree

import bundle  # also puts the checkout on the path
import torch
import typer

from vaeprobe.api import probes, training
from vaeprobe.engine.devices import pick_device
from vaeprobe.utils.errors import InputError, ProbeError
from vaeprobe.utils.files import write_text

ROOT = Path(__file__).resolve().parents[1]
WORK = Path(tempfile.gettempdir(), "vaeprobe-gpu")
TABLE_2 = (
    "LSTM-last-LSTM-PreAE",
    "LSTM-max-LSTM-PreUni",
    "BoW-max-LSTM",
    "LSTM-max-LSTM-PreAE",
    "BoW-max-LSTM-PreUni",
    "LSTM-avg-LSTM-PreLM",
)
LBOW = ("LBOW-TopK", "Seq2seq-Attn")
SPEED_JOBS = ("beam", "bound", "losses", "encoding", "training")  # those that run on the device
TOY = {"embedding_size": 8, "hidden_size": 8, "vocabulary_size": 100, "limit": 128}
TOY_EPOCHS = 2
TOY_JOBS = 2
WORK_REMAINS = 75
SECONDS_TO_SAVE = 20


@dataclass(frozen=True)
class Setup:
    data: str
    quora: str | None
    work: str
    device: str
    epochs: int
    toy: bool

    def file(self, job: str, suffix: str) -> Path:
        return Path(self.work, job + suffix)

    def stages(self) -> list[list[str]]:
        most = TOY_JOBS if self.toy else None
        return [
            ["tests/cuda"],
            [f"bundle/{name}" for name in list(bundle.MODELS)[:most]],
            [f"table2/{name}" for name in TABLE_2[:most]],
            ["speed/all"],  # a stage of its own, since timings need the device to themselves
            [f"quora/{name}" for name in LBOW if self.quora],
        ]


def run_tests(name: str, setup: Setup) -> dict[str, Any]:
    if find_spec("pytest") is None:
        return {"not_run": "pytest is not installed"}
    report = setup.file(f"tests/{name}", ".xml")
    files = sorted(path for path in ROOT.glob("tests/**/test_*.py") if "mark.cuda" in path.read_text("utf-8"))
    command = [sys.executable, "-m", "pytest", "-q", "-m", name, f"--junitxml={report}", *map(str, files)]
    subprocess.run(command, cwd=ROOT, check=False)
    suite = next(ElementTree.parse(report).iter("testsuite"))
    counts = {key: int(suite.attrib[key]) for key in ("tests", "skipped", "failures", "errors")}
    return counts | {"failed": counts["failures"] + counts["errors"] > 0}


def run_bundle(name: str, setup: Setup) -> dict[str, Any]:
    toy = {"limit": TOY["limit"]} if setup.toy else {}
    path = bundle.train_bundled(name, Path(setup.work, "bundle"), setup.device, **toy)
    return {"valid": torch.load(path, weights_only=True)["history"][-1]["valid"]}


def run_table2(name: str, setup: Setup) -> dict[str, Any]:
    path = setup.file(f"table2/{name}", ".pt")
    options: dict[str, Any] = {"epochs": setup.epochs, "pretrain_epochs": setup.epochs}
    options |= TOY if setup.toy else {}
    trained = training.train(name, data=setup.data, out=path, size="paper", device=setup.device, **options)
    # The cache lets a job that was stopped among the probes go on, but its library may be absent.
    settings: dict[str, Any] = {"device": setup.device, "cache": find_spec("platformdirs") is not None}
    settings |= {"limit": 32, "samples": 8} if setup.toy else {}
    metrics = {}
    for probe in (probes.memorization, probes.agreement, probes.likelihood):
        metrics |= {key: asdict(metric) for key, metric in probe(path, **settings).runs[0].metrics.items()}
    return {"metrics": metrics, "history": trained.history}


def run_speed(name: str, setup: Setup) -> dict[str, Any]:
    trained = setup.file(f"table2/{TABLE_2[0]}", ".pt")
    command = [sys.executable, "-m", "benchmarks.speed", str(trained), "--data", setup.data, "--own-size"]
    command += ["--device", setup.device, "--jobs", *SPEED_JOBS]
    command += ["--scale", "0.01", "--repeats", "1"] if setup.toy else []
    return {"table": subprocess.check_output(command, cwd=ROOT, text=True).splitlines()}


def run_quora(name: str, setup: Setup) -> dict[str, Any]:
    path = setup.file(f"quora/{name}", ".pt")
    toy: dict[str, Any] = {"hidden_size": 8, "limit": TOY["limit"], "epochs": 1} if setup.toy else {}
    trained = training.train(name, data=setup.quora, out=path, size="paper", device=setup.device, **toy)
    if find_spec("sacrebleu") is None:
        return {"history": trained.history, "not_scored": "sacrebleu is not installed"}
    run = probes.paraphrase(path, device=setup.device, cache=False, limit=32 if setup.toy else None).runs[0]
    return {
        "metrics": {key: asdict(metric) for key, metric in run.metrics.items()},
        "history": trained.history,
    }


RUNNERS = {
    "tests": run_tests,
    "bundle": run_bundle,
    "table2": run_table2,
    "speed": run_speed,
    "quora": run_quora,
}


def run_stage(jobs: list[str], setup: Setup, workers: int, deadline: float) -> list[str]:
    """Run the jobs that have no result yet, each in a process. Returns those that crashed."""
    waiting = [job for job in jobs if not setup.file(job, ".json").exists()]
    running: dict[str, subprocess.Popen[bytes]] = {}
    crashed = []
    try:
        while (waiting or running) and time.monotonic() < deadline:
            while waiting and len(running) < workers:
                job = waiting.pop(0)
                running[job] = _start(job, setup)
            time.sleep(0.2)
            for job in [job for job, process in running.items() if process.poll() is not None]:
                failed = running.pop(job).returncode != 0
                crashed += [job] * failed
                print(
                    f"{job}: {'crashed, see ' + str(setup.file(job, '.log')) if failed else 'done'}",
                    flush=True,
                )
    finally:
        _stop(list(running.values()))
    return crashed


def _start(job: str, setup: Setup) -> "subprocess.Popen[bytes]":
    log = setup.file(job, ".log")
    log.parent.mkdir(exist_ok=True)
    command = [sys.executable, __file__, "--data", setup.data, "--work", setup.work, "--job", job]
    with log.open("ab") as file:
        return subprocess.Popen(command, stdout=file, stderr=file, env=os.environ | {"OMP_NUM_THREADS": "1"})


def _stop(processes: list["subprocess.Popen[bytes]"]) -> None:
    for process in processes:
        process.terminate()  # the trainer saves its state first
    limit = time.monotonic() + SECONDS_TO_SAVE
    for process in processes:
        try:
            process.wait(max(0, limit - time.monotonic()))
        except subprocess.TimeoutExpired:
            process.kill()


def collect(setup: Setup, out: Path, crashed: list[str]) -> int:
    jobs = [job for stage in setup.stages() for job in stage]
    done = {job: json.loads(path.read_text()) for job in jobs if (path := setup.file(job, ".json")).exists()}
    summary = {
        "device": torch.cuda.get_device_name(setup.device)
        if setup.device.startswith("cuda")
        else setup.device,
        "torch": torch.__version__,
        "toy": setup.toy,
        "most_epochs": setup.epochs,
        "results": done,
        "crashed": {job: setup.file(job, ".log").read_text(errors="replace")[-2000:] for job in crashed},
        "remaining": [job for job in jobs if job not in done and job not in crashed],
    }
    write_text(out / "results.json", json.dumps(summary, indent=1) + "\n")
    with zipfile.ZipFile(out / "weights.zip", "w") as archive:
        for path in (setup.file(job, ".pt") for job in done if job.startswith("bundle/")):
            archive.write(path, path.name)
    print(f"{len(done)} of {len(jobs)} jobs are done: see {out / 'results.json'}.")
    if summary["remaining"]:
        return WORK_REMAINS
    return int(bool(crashed) or any(result.get("failed") for result in done.values()))


def main(
    data: Annotated[Path, typer.Option(exists=True, help="The Yelp folder.")],
    quora: Annotated[Path | None, typer.Option(exists=True, help="The Quora folder.")] = None,
    out: Path = Path("gpu-results"),
    work: Path = WORK,
    minutes: Annotated[float, typer.Option(help="The length of this step.")] = 7.5,
    epochs: Annotated[int, typer.Option(help="The most a phase of Table 2 may take.")] = 25,
    workers: Annotated[int, typer.Option(min=1, help="Models trained at once.")] = 7,
    device: str = "cuda",
    toy: Annotated[bool, typer.Option("--toy", help="Rehearse with two very small models a stage.")] = False,
    job: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    saved = work / "setup.json"
    if job is not None:
        setup = Setup(**json.loads(saved.read_text()))
        stage, name = job.split("/")
        write_text(setup.file(job, ".json"), json.dumps(RUNNERS[stage](name, setup)))
        return
    deadline = time.monotonic() + 60 * minutes
    places = str(data.resolve()), str(quora.resolve()) if quora else None, str(work.resolve())
    setup = Setup(*places, pick_device(device), TOY_EPOCHS if toy else epochs, toy)
    if saved.exists() and json.loads(saved.read_text()) != asdict(setup):
        raise InputError(f"{work} holds a run with other options.", "Repeat them, or give another --work.")
    write_text(saved, json.dumps(asdict(setup)))
    crashed = [job for jobs in setup.stages() for job in run_stage(jobs, setup, workers, deadline)]
    raise typer.Exit(collect(setup, out, crashed))


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(help=__doc__)(main)
    try:
        app()
    except ProbeError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
