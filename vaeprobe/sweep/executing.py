"""Keeping a sweep's jobs going, as local processes or on Slurm."""

import math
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
from typing import Any, NamedTuple

from vaeprobe.sweep.cells import Ending, Work
from vaeprobe.sweep.grid import Grid
from vaeprobe.sweep.job import LACKED_MEMORY
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.process import JOBS_VARIABLE
from vaeprobe.utils.progress import stage

ATTEMPTS = 3  # for a job that dies without a word
SMALL_JOB_BYTES = 2**33  # of a GPU

Process = subprocess.Popen[bytes]


class _Placed(NamedTuple):
    gpu: str
    sharers: int  # the jobs that its GPU was divided among
    log: Path


class Local:
    """One process a slot. On a CPU each gets one thread, so the numbers do not depend on the slots."""

    poll_seconds = 0.2

    def __init__(self, folder: Path, jobs: int | None, device: str, works: Sequence[Work]) -> None:
        self._folder, self._gpus = folder, _gpus(device)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.slots = jobs or len(self._gpus) or cores
        # A small job is held up by the core that feeds its GPU.
        if self._gpus and not jobs and all(work.cell.is_small for work in works):
            each = min(cores // len(self._gpus), min(self._gpus.values()) // SMALL_JOB_BYTES)
            self.slots *= max(each, 1)
        self.slots = min(self.slots, len(works))  # so that a few jobs get larger shares
        self._placed: dict[Process, _Placed] = {}

    def submit(self, works: Sequence[Work]) -> list[Process]:
        return [self._start(work) for work in works]

    def _start(self, work: Work) -> Process:
        load = Counter(placed.gpu for placed in self._placed.values())
        gpu, log = min(self._gpus, key=load.__getitem__, default=""), self._folder / f"{work.cell.name}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        # It imports from where this process does, and with -P nothing else that lies in the current folder.
        command = [sys.executable, "-P", "-u", "-m", "vaeprobe.sweep.job"]
        paths = os.pathsep.join(sys.path)
        given = {"CUDA_VISIBLE_DEVICES": gpu, "PYTHONPATH": paths, "PYTHONIOENCODING": "utf-8"}
        sharers = math.ceil(self.slots / len(self._gpus)) if self._gpus else 1
        given[JOBS_VARIABLE] = str(sharers)
        with log.open("ab") as output:
            job = Process(
                command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=os.environ | given
            )
        assert job.stdin is not None
        with job.stdin:
            pickle.dump(work, job.stdin)
        self._placed[job] = _Placed(gpu, sharers, log)
        return job

    def ended(self, jobs: Sequence[Process]) -> Iterator[tuple[Process, Ending]]:
        for job in jobs:
            if (code := job.poll()) is not None:
                _, sharers, log = self._placed.pop(job)
                last_line = log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
                if crowded := code == LACKED_MEMORY and sharers > 1:
                    self.slots = min(self.slots, len(self._gpus) * (sharers // 2))
                yield job, Ending(log, last_line if code > 0 else None, killed=code < 0, crowded=crowded)

    def cancel(self, job: Process) -> None:
        job.terminate()


def execute(
    works: Sequence[Work], grid: Grid, *, jobs: int | None, slurm: bool, watch: Callable[[str], None]
) -> Iterator[tuple[Work, str | None]]:
    """Each piece of work as it ends, with why it failed, if it did."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs cannot be {jobs}.", "Give a number of at least 1.")
    backend = _backend(works, grid, jobs, slurm)
    queue, deaths = deque(works), Counter[str]()
    running: dict[Any, Work] = {}
    try:
        with nullcontext() if slurm else _stopped_by_sigterm(), stage("Jobs", len(works)) as advance:
            while queue or running:
                if batch := [queue.popleft() for _ in range(min(len(queue), backend.slots - len(running)))]:
                    running.update(zip(backend.submit(batch), batch, strict=True))
                time.sleep(backend.poll_seconds)
                for job, ending in backend.ended(list(running)):
                    work = running.pop(job)
                    failure = None if work.is_finished() else _failure(ending)
                    deaths[work.cell.name] += ending.killed
                    if failure and ending.crowded:
                        watch(f"{work.cell.name} ran out of memory, and goes on with fewer jobs to a GPU.")
                        queue.appendleft(work)
                    elif failure and ending.killed and deaths[work.cell.name] < ATTEMPTS:
                        watch(f"{work.cell.name} was killed, and starts again from its saved state.")
                        queue.appendleft(work)
                    else:
                        advance(1)
                        yield work, failure
    finally:
        for job in running:
            backend.cancel(job)


def _backend(works: Sequence[Work], grid: Grid, jobs: int | None, slurm: bool) -> Any:
    if not slurm:
        return Local(grid.out / "logs", jobs, grid.settings.get("device", "auto"), works)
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


def _gpus(device: str) -> dict[str, int]:
    """The CUDA devices as CUDA_VISIBLE_DEVICES names them, and the bytes of each."""
    if device in ("cpu", "mps"):
        return {}
    if device.startswith("cuda:"):
        raise InputError(f"A sweep cannot be held to {device}.", "Choose GPUs with CUDA_VISIBLE_DEVICES.")
    import torch  # only here, so that a sweep on CPUs or on Slurm leaves it to the jobs

    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:count] if visible else map(str, range(count))
    return {name: torch.cuda.get_device_properties(index).total_memory for index, name in enumerate(names)}
