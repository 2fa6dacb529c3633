"""What a job's process does. A local one runs this module, with its work on standard input."""

import os
import pickle
import signal
import sys
from typing import NamedTuple

from vaeprobe.sweep.cells import Work
from vaeprobe.utils.errors import ProbeError, is_out_of_memory

FAILED, LACKED_MEMORY = 1, 3  # exit codes


class Failure(NamedTuple):
    code: int
    why: str


def perform(work: Work, threads: int) -> Failure | None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # under submitit, a cancelled job would train on
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads)))
    import torch

    from vaeprobe.training.lock import locked

    torch.set_num_threads(threads)
    try:
        # A job of a sweep that was killed may still be at this very work.
        with locked(work.report_path, until=float("inf")):
            if not work.is_finished():
                work.run()
    except (ProbeError, RuntimeError, MemoryError) as error:
        why = " ".join(str(error).split())
        if is_out_of_memory(error) or is_out_of_memory(error.__cause__):
            return Failure(LACKED_MEMORY, why or "The memory ran out.")
        if not isinstance(error, ProbeError):
            raise
        return Failure(FAILED, why)
    return None


if __name__ == "__main__":
    if failure := perform(pickle.load(sys.stdin.buffer), threads=1):
        print(failure.why, file=sys.stderr)
        sys.exit(failure.code)
