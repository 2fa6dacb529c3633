"""Running jobs through submitit, as local processes or as a Slurm array."""

import getpass
import os
import shutil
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
from unittest import mock

from vaeprobe.sweep.cells import Work
from vaeprobe.sweep.grid import Grid
from vaeprobe.utils.errors import InputError, ProbeError
from vaeprobe.utils.progress import stage

# Importing submitit would otherwise configure logging, which closes every handler of the caller's program.
with mock.patch.dict(os.environ, SUBMITIT_LOG_LEVEL="NOCONFIG"):
    import submitit

ATTEMPTS = 3  # for a job that dies without a word
REQUEUES = 20  # after pre-emption or the time limit
LOCAL_MINUTES = 10**6
SLURM_DEFAULTS = {"job_name": "probe-sweep", "time": 720, "cpus_per_task": 1}
SLURM_ARRAY_SIZE = 1000  # Slurm's default MaxArraySize, less one
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")

Job = submitit.Job[str | None]


class Task:
    """Training saves its own state, so a job that is put back in the queue only has to start again."""

    def checkpoint(self, *arguments: Any) -> submitit.helpers.DelayedSubmission:
        return submitit.helpers.DelayedSubmission(self, *arguments)

    def __call__(self, work: Work, threads: int) -> str | None:
        """Returns why the work failed, if it did."""
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
        import torch

        from vaeprobe.training.lock import locked

        torch.set_num_threads(threads)
        try:
            # A job of a sweep that was killed may still be at this very work.
            with locked(work.report_path, until=float("inf")):
                if not work.is_finished():
                    work.run()
        except ProbeError as error:
            return str(error)
        return None


class Local:
    """One process a slot. On a CPU each gets one thread, so the numbers do not depend on the slots."""

    poll_seconds = 0.2

    def __init__(self, folder: Path, jobs: int | None, device: str) -> None:
        self._folder, self._gpus = folder, _gpus(device)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.slots = jobs or len(self._gpus) or cores
        self._placed: dict[Job, str] = {}

    def submit(self, works: Sequence[Work]) -> list[Job]:
        return [self._start(work) for work in works]

    def _start(self, work: Work) -> Job:
        executor = submitit.LocalExecutor(self._folder, max_num_timeout=REQUEUES)
        executor.update_parameters(timeout_min=LOCAL_MINUTES)
        load = Counter(gpu for job, gpu in self._placed.items() if not job.done())
        gpu = min(self._gpus, key=load.__getitem__, default="")
        job: Job = executor.submit(_OnGpu(gpu), work, 1)
        self._placed[job] = gpu
        return job

    def ended(self, jobs: Sequence[Job]) -> list[Job]:
        return [job for job in jobs if job.done()]


class _OnGpu(Task):
    """Chooses the GPU inside the job, since submitit takes no UUIDs."""

    def __init__(self, gpu: str) -> None:
        self.gpu = gpu

    def __call__(self, work: Work, threads: int) -> str | None:
        os.environ["CUDA_VISIBLE_DEVICES"] = self.gpu
        return super().__call__(work, threads)


class Slurm:
    slots = SLURM_ARRAY_SIZE
    poll_seconds = 5.0

    def __init__(self, folder: Path, jobs: int | None, options: dict[str, Any]) -> None:
        if missing := [name for name in ("sbatch", "srun", "squeue") if not shutil.which(name)]:
            raise InputError(f"--slurm needs `{missing[0]}`.", "Run this on a login node, or leave it out.")
        self._executor = submitit.SlurmExecutor(folder, max_num_timeout=REQUEUES)
        try:
            limit = {"array_parallelism": jobs} if jobs else {}
            self._executor.update_parameters(**(SLURM_DEFAULTS | options | limit))
        except (ValueError, TypeError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"[slurm] cannot be used: {cause}", "See docs/sweep.md for its keys.") from error

    def submit(self, works: Sequence[Work]) -> list[Job]:
        threads = self._executor.parameters["cpus_per_task"]
        try:
            return self._executor.map_array(Task(), works, [threads] * len(works))
        except (submitit.core.utils.FailedJobError, ValueError, TypeError) as error:
            raise InputError(f"Slurm refused the jobs: {str(error).strip()}", "Check [slurm].") from error

    def ended(self, jobs: Sequence[Job]) -> list[Job]:
        """Asks squeue: submitit relies on sacct, which sees no killed job where accounting is off."""
        command = ["squeue", "--noheader", "--array", "--all", "--format=%i", f"--user={getpass.getuser()}"]
        listing = subprocess.run(command, capture_output=True, text=True, check=False)
        queued = set(listing.stdout.split())
        return [] if listing.returncode else [job for job in jobs if job.job_id not in queued]


def execute(
    works: Sequence[Work], grid: Grid, *, jobs: int | None, slurm: bool, watch: Callable[[str], None]
) -> Iterator[tuple[Work, str | None]]:
    """Each piece of work as it ends, with why it failed, if it did."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs cannot be {jobs}.", "Give a number of at least 1.")
    folder, device = grid.out / "logs", grid.settings.get("device", "auto")
    backend = Slurm(folder, jobs, dict(grid.slurm)) if slurm else Local(folder, jobs, device)
    queue, attempts = deque(works), Counter[str]()
    running: dict[Job, Work] = {}
    try:
        with nullcontext() if slurm else _stopped_by_sigterm(), stage("Jobs", len(works)) as advance:
            while queue or running:
                if batch := [queue.popleft() for _ in range(min(len(queue), backend.slots - len(running)))]:
                    running.update(zip(backend.submit(batch), batch, strict=True))
                    attempts.update(work.cell.name for work in batch)
                time.sleep(backend.poll_seconds)
                for job in backend.ended(list(running)):
                    work = running.pop(job)
                    failure, died = _outcome(job, work)
                    if died and attempts[work.cell.name] < ATTEMPTS:
                        watch(f"{work.cell.name} was killed, and starts again from its saved state.")
                        queue.appendleft(work)
                    else:
                        advance(1)
                        yield work, failure
    finally:
        for job in running:
            job.cancel(check=False)


@contextmanager
def _stopped_by_sigterm() -> Iterator[None]:
    """By default it would end this process at once, and leave local jobs running."""

    def ignore(number: int, frame: object) -> None:
        """Jobs are cancelled by SIGINT. They would inherit a background shell's SIG_IGN, but not this."""

    changes: list[tuple[int, signal.Handlers, Callable[[int, Any], None]]] = [
        (signal.SIGTERM, signal.SIG_DFL, lambda number, frame: sys.exit(128 + number)),
        (signal.SIGINT, signal.SIG_IGN, ignore),
    ]
    with ExitStack() as undo:
        for number, usual, handler in changes:
            if threading.current_thread() is threading.main_thread() and signal.getsignal(number) == usual:
                signal.signal(number, handler)
                undo.callback(signal.signal, number, usual)
        yield


def _outcome(job: Job, work: Work) -> tuple[str | None, bool]:
    """Why the job failed, and whether it was stopped from outside."""
    if work.is_finished():
        return None, False
    log = f"Its log is {job.paths.stderr}."
    if not job.paths.result_pickle.exists():
        return f"It was killed {ATTEMPTS} times, perhaps for lack of memory. {log}", True
    try:
        return job.result() or f"Its result was not saved, or its inputs changed as it ran. {log}", False
    except submitit.core.utils.UncompletedJobError as error:
        lines = [line for line in str(error).splitlines() if "Error" in line.partition(":")[0]]
        return f"{lines[-1] if lines else 'It failed.'} {log}", False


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
