"""Keeping a sweep's jobs going, as local processes or on Slurm."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from vaeprobe.sweep.cells import Ending, Work
from vaeprobe.sweep.grid import Grid
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.progress import stage

ATTEMPTS = 3  # for a job that dies without a word

Process = subprocess.Popen[bytes]


class Local:
    """One process a slot. On a CPU each gets one thread, so the numbers do not depend on the slots."""

    poll_seconds = 0.2

    def __init__(self, folder: Path, jobs: int | None, device: str) -> None:
        self._folder, self._gpus = folder, _gpus(device)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.slots = jobs or len(self._gpus) or cores
        self._placed: dict[Process, tuple[str, Path]] = {}  # the GPU and the log

    def submit(self, works: Sequence[Work]) -> list[Process]:
        return [self._start(work) for work in works]

    def _start(self, work: Work) -> Process:
        load = Counter(gpu for gpu, _ in self._placed.values())
        gpu, log = min(self._gpus, key=load.__getitem__, default=""), self._folder / f"{work.cell.name}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        # It imports from where this process does, and with -P nothing else that lies in the current folder.
        command = [sys.executable, "-P", "-u", "-m", "vaeprobe.sweep.job"]
        paths = os.pathsep.join(sys.path)
        given = {"CUDA_VISIBLE_DEVICES": gpu, "PYTHONPATH": paths, "PYTHONIOENCODING": "utf-8"}
        with log.open("ab") as output:
            job = Process(
                command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=os.environ | given
            )
        assert job.stdin is not None
        with job.stdin:
            pickle.dump(work, job.stdin)
        self._placed[job] = gpu, log
        return job

    def ended(self, jobs: Sequence[Process]) -> Iterator[tuple[Process, Ending]]:
        for job in jobs:
            if (code := job.poll()) is not None:
                _, log = self._placed.pop(job)
                last_line = log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
                yield job, Ending(log, failure=last_line if code > 0 else None, killed=code < 0)

    def cancel(self, job: Process) -> None:
        job.terminate()


def execute(
    works: Sequence[Work], grid: Grid, *, jobs: int | None, slurm: bool, watch: Callable[[str], None]
) -> Iterator[tuple[Work, str | None]]:
    """Each piece of work as it ends, with why it failed, if it did."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs cannot be {jobs}.", "Give a number of at least 1.")
    backend = _backend(grid, jobs, slurm)
    queue, attempts = deque(works), Counter[str]()
    running: dict[Any, Work] = {}
    try:
        with nullcontext() if slurm else _stopped_by_sigterm(), stage("Jobs", len(works)) as advance:
            while queue or running:
                if batch := [queue.popleft() for _ in range(min(len(queue), backend.slots - len(running)))]:
                    running.update(zip(backend.submit(batch), batch, strict=True))
                    attempts.update(work.cell.name for work in batch)
                time.sleep(backend.poll_seconds)
                for job, ending in backend.ended(list(running)):
                    work = running.pop(job)
                    failure = None if work.is_finished() else _failure(ending)
                    if failure and ending.killed and attempts[work.cell.name] < ATTEMPTS:
                        watch(f"{work.cell.name} was killed, and starts again from its saved state.")
                        queue.appendleft(work)
                    else:
                        advance(1)
                        yield work, failure
    finally:
        for job in running:
            backend.cancel(job)


def _backend(grid: Grid, jobs: int | None, slurm: bool) -> Any:
    if not slurm:
        return Local(grid.out / "logs", jobs, grid.settings.get("device", "auto"))
    from vaeprobe.sweep.slurm import Slurm

    return Slurm(grid.out / "logs", jobs, dict(grid.slurm))


def _failure(ending: Ending) -> str:
    why = ending.failure or "Its result was not saved, or its inputs changed as it ran."
    if ending.killed:
        why = f"It was killed {ATTEMPTS} times, perhaps for lack of memory."
    return f"{why} Its log is {ending.log}."


@contextmanager
def _stopped_by_sigterm() -> Iterator[None]:
    """By default it would end this process at once, and leave local jobs running."""
    with ExitStack() as undo:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
            undo.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield


def _gpus(device: str) -> list[str]:
    """The CUDA devices as CUDA_VISIBLE_DEVICES names them."""
    if device in ("cpu", "mps"):
        return []
    if device.startswith("cuda:"):
        raise InputError(f"A sweep cannot be held to {device}.", "Choose GPUs with CUDA_VISIBLE_DEVICES.")
    import torch

    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]
