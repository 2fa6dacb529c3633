"""Everything that needs a GPU, in steps: python scripts/gpu.py --data data/yelp --out results

A step ends within `--minutes`. Run the same command until it exits with 0; 75 means that work remains, and 1
that a job failed. In order: parity on `--checkpoints`, the CUDA tests, Table 2 of Bosc & Vincent at the paper's
size, the bundled weights, the speed benchmark, and with `--quora` LBOW and its baseline at their paper's size.
`--out` gets results.json and weights.zip as each job ends, and a job that is in them is not run again.
Large checkpoints and logs stay in `--work`, which may be lost between steps; an unfinished job then starts again.

The machine needs no network, only torch, transformers, numpy, scipy, scikit-learn, rich, typer, pytest and, for
`--quora`, sacrebleu. scripts/gpu_pack.py gathers the rest: put gpu-pack/packages on PYTHONPATH.
weights.zip unpacks into vaeprobe/reference_models/weights/. Run the tests then, since the demo's verdicts may change.
The script has only run on a CPU, with `--toy --device cpu`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from gpu_jobs import Result, Setup

from vaeprobe.engine.devices import pick_device
from vaeprobe.sweep.inputs import data_hash
from vaeprobe.utils.errors import InputError, ProbeError
from vaeprobe.utils.files import atomic_write, write_text

WORK = Path(tempfile.gettempdir(), "vaeprobe-gpu")
WORKERS = 3
TOY_EPOCHS = 2
WORK_REMAINS = 75
SECONDS_TO_SAVE = 20

Process = subprocess.Popen[bytes]


class Ledger:
    """What `--out` holds. It is all that a later step needs."""

    def __init__(self, setup: Setup, out: Path, workers: int | None) -> None:
        self.setup, self.path, self.weights = setup, out / "results.json", out / "weights.zip"
        self.jobs = [job for stage in setup.stages() for job in stage]
        self.options = {"toy": setup.toy, "most_epochs": setup.epochs, "data": data_hash(setup.data)}
        earlier = self._earlier()
        self.results: dict[str, Result] = earlier.get("results", {})
        self.crashed: dict[str, str] = {}
        self.workers: int = workers or earlier.get("workers", WORKERS)
        kept = self._kept_weights()
        for job, result in list(self.results.items()):
            if result.get("failed") or (job.startswith("bundle/") and f"{Path(job).name}.pt" not in kept):
                del self.results[job]

    def _earlier(self) -> dict[str, Any]:
        if not self.path.exists():
            return {}
        try:
            earlier: dict[str, Any] = json.loads(self.path.read_bytes())
            same = (earlier["device"] == "cpu") == (self.setup.device == "cpu")
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{self.path} is not this script's.", "Give another --out.") from None
        if not same or any(earlier.get(name, value) != value for name, value in self.options.items()):
            raise InputError(
                f"{self.path} is of a run with other options, data or another kind of device.",
                "Repeat them, or give another --out.",
            )
        return earlier

    def _kept_weights(self) -> dict[str, bytes]:
        if not zipfile.is_zipfile(self.weights):
            return {}
        with zipfile.ZipFile(self.weights) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    def remaining(self) -> list[str]:
        return [job for job in self.jobs if job not in self.results and job not in self.crashed]

    def record(self, job: str) -> None:
        """Of a job whose process has ended."""
        if (result := self.setup.file(job, ".json")).exists():
            self.results[job] = json.loads(result.read_bytes())
        else:
            self.crashed[job] = self.setup.file(job, ".log").read_text(errors="replace")[-2000:]
        if job in self.results and job.startswith("bundle/"):
            path = self.setup.file(job, ".pt")
            weights = self._kept_weights() | {path.name: path.read_bytes()}
            with atomic_write(self.weights) as file, zipfile.ZipFile(file, "w") as archive:
                for name in sorted(weights):
                    archive.writestr(name, weights[name])
        self.save()
        print(f"{job}: {'failed, see ' + str(self.path) if self.has_failed(job) else 'done'}", flush=True)

    def has_failed(self, job: str) -> bool:
        return job in self.crashed or bool(self.results.get(job, {}).get("failed"))

    def save(self) -> None:
        summary = {"device": self.setup.device_name(), "torch": torch.__version__, **self.options}
        summary |= {"workers": self.workers, "results": self.results, "crashed": self.crashed}
        write_text(self.path, json.dumps(summary | {"remaining": self.remaining()}, indent=1) + "\n")


def run_stage(jobs: list[str], ledger: Ledger, deadline: float, seconds: float) -> None:
    waiting = [job for job in jobs if job in ledger.remaining()]
    running: dict[str, Process] = {}
    began = {}
    try:
        while (waiting or running) and time.monotonic() < deadline:
            while waiting and len(running) < ledger.workers:
                job = waiting.pop(0)
                running[job], began[job] = _start(job, ledger.setup), time.monotonic()
            time.sleep(0.2)
            for job in [job for job, process in running.items() if process.poll() is not None]:
                del running[job]
                ledger.record(job)
    finally:
        _stop(list(running.values()))
    # Where the disk does not last, a job that outlasts a step would never end. Fewer at once run faster.
    if any(deadline - began[job] > seconds / 2 for job in running):
        ledger.workers = (ledger.workers + 1) // 2


def _start(job: str, setup: Setup) -> Process:
    log = setup.file(job, ".log")
    log.parent.mkdir(exist_ok=True)
    setup.file(job, ".json").unlink(missing_ok=True)
    command = [sys.executable, __file__, "--data", setup.data, "--work", setup.work, "--job", job]
    # The cache lets a job that was stopped among the probes go on. The usual folder may not be there.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "VAEPROBE_CACHE": str(Path(setup.work, "cache"))}
    with log.open("ab") as file:
        return subprocess.Popen(command, stdout=file, stderr=file, env=environment)


def _stop(processes: list[Process]) -> None:
    for process in processes:
        process.terminate()  # the trainer saves its state first
    limit = time.monotonic() + SECONDS_TO_SAVE
    for process in processes:
        try:
            process.wait(max(0, limit - time.monotonic()))
        except subprocess.TimeoutExpired:
            process.kill()


def main(
    data: Annotated[Path, typer.Option(exists=True, help="The Yelp folder.")],
    quora: Annotated[Path | None, typer.Option(exists=True, help="The Quora folder.")] = None,
    checkpoints: Annotated[
        Path | None, typer.Option(exists=True, help="A folder of checkpoints, each with an expected.json.")
    ] = None,
    out: Path = Path("gpu-results"),
    work: Path = WORK,
    minutes: Annotated[float, typer.Option(help="The length of this step.")] = 9,
    epochs: Annotated[int, typer.Option(help="The most a phase of Table 2 may take.")] = 20,
    workers: Annotated[int | None, typer.Option(min=1, help=f"Jobs at once; at first {WORKERS}.")] = None,
    device: str = "cuda",
    toy: Annotated[bool, typer.Option("--toy", help="Rehearse with two very small models a stage.")] = False,
    job: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    saved = work / "setup.json"
    if job is not None:
        setup = Setup(**json.loads(saved.read_text()))
        write_text(setup.file(job, ".json"), json.dumps(setup.run(job)))
        return
    deadline = time.monotonic() + 60 * minutes
    setup = Setup(
        data=str(data.resolve()),
        quora=quora and str(quora.resolve()),
        work=str(work.resolve()),
        device=pick_device(device),
        epochs=TOY_EPOCHS if toy else epochs,
        toy=toy,
        checkpoints=checkpoints and str(checkpoints.resolve()),
    )
    if saved.exists() and Setup(**json.loads(saved.read_text())) != setup:
        raise InputError(f"{work} holds a run with other options.", "Repeat them, or give another --work.")
    ledger = Ledger(setup, out, workers)
    write_text(saved, json.dumps(asdict(setup)))
    for jobs in setup.stages():
        run_stage(jobs, ledger, deadline, 60 * minutes)
    ledger.save()
    print(
        f"{len(ledger.jobs) - len(ledger.remaining())} of {len(ledger.jobs)} jobs have run: see {ledger.path}."
    )
    raise typer.Exit(WORK_REMAINS if ledger.remaining() else int(any(map(ledger.has_failed, ledger.jobs))))


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(help=__doc__)(main)
    try:
        app()
    except ProbeError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
