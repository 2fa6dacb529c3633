"""A sweep's jobs as a Slurm array, through submitit."""

import getpass
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from vaeprobe.sweep.cells import Ending, Work
from vaeprobe.sweep.job import perform
from vaeprobe.utils.errors import InputError

# Importing submitit would otherwise configure logging, which closes every handler of the caller's program.
with mock.patch.dict(os.environ, SUBMITIT_LOG_LEVEL="NOCONFIG"):
    import submitit

REQUEUES = 20  # after pre-emption or the time limit
DEFAULTS = {"job_name": "probe-sweep", "time": 720, "cpus_per_task": 1}

Job = submitit.Job[str | None]


class Task:
    """Training saves its own state, so a job that is put back in the queue only has to start again."""

    def checkpoint(self, *arguments: Any) -> submitit.helpers.DelayedSubmission:
        return submitit.helpers.DelayedSubmission(self, *arguments)

    def __call__(self, work: Work, threads: int) -> str | None:
        failure = perform(work, threads)
        return failure.why if failure else None


class Slurm:
    slots = 1000  # Slurm's default MaxArraySize, less one
    poll_seconds = 5.0

    def __init__(self, folder: Path, jobs: int | None, options: dict[str, Any]) -> None:
        options = DEFAULTS | options | ({"array_parallelism": jobs} if jobs else {})
        if (
            type(options["time"]) is not int or options["time"] < 1
        ):  # submitit computes with it to requeue a job
            raise InputError(
                f"`time` under [slurm] cannot be {options['time']!r}.", "Give whole minutes: time = 240"
            )
        if missing := [name for name in ("sbatch", "srun", "squeue") if not shutil.which(name)]:
            raise InputError(f"--slurm needs `{missing[0]}`.", "Run this on a login node, or leave it out.")
        self._executor = submitit.SlurmExecutor(folder, max_num_timeout=REQUEUES)
        try:
            self._executor.update_parameters(**options)
        except (ValueError, TypeError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"[slurm] cannot be used: {cause}", "See docs/sweep.md for its keys.") from error

    def submit(self, works: Sequence[Work]) -> list[Job]:
        threads = self._executor.parameters["cpus_per_task"]
        try:
            return self._executor.map_array(Task(), works, [threads] * len(works))
        except (submitit.core.utils.FailedJobError, ValueError, TypeError) as error:
            raise InputError(f"Slurm refused the jobs: {str(error).strip()}", "Check [slurm].") from error

    def ended(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Ending]]:
        """Asks squeue: submitit relies on sacct, which sees no killed job where accounting is off."""
        try:
            queued = _listed()
            gone = [job for job in jobs if job.job_id not in queued]
            cancelled = _listed("--states=CANCELLED") if gone else set()
        except subprocess.CalledProcessError:  # the controller is busy, and is asked again
            return
        for job in gone:
            yield job, _ending(job, job.job_id in cancelled)

    def cancel(self, job: Job) -> None:
        job.cancel(check=False)


def _listed(*options: str) -> set[str]:
    command = [
        "squeue",
        "--noheader",
        "--array",
        "--all",
        "--format=%i",
        f"--user={getpass.getuser()}",
        *options,
    ]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def _ending(job: Job, cancelled: bool) -> Ending:
    log = job.paths.stderr
    if cancelled or not job.paths.stdout.exists():  # Slurm forgets an array's job that never started
        return Ending(log, "It was cancelled, or could not start.")
    if not job.paths.result_pickle.exists():
        return Ending(log, killed=True)
    try:
        return Ending(log, job.result())
    except submitit.core.utils.UncompletedJobError as error:
        lines = [line for line in str(error).splitlines() if "Error" in line.partition(":")[0]]
        return Ending(log, lines[-1] if lines else "It failed.")
