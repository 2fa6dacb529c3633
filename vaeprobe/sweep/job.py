"""What a job's process does. A local one runs this module, with its work on standard input."""

import os
import pickle
import signal
import sys

from vaeprobe.sweep.cells import Work
from vaeprobe.utils.errors import ProbeError


def perform(work: Work, threads: int) -> str | None:
    """Returns why the work failed, if it did."""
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
    except ProbeError as error:
        return " ".join(str(error).split())
    return None


if __name__ == "__main__":
    sys.exit(perform(pickle.load(sys.stdin.buffer), threads=1))
