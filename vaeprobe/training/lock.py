"""Keeping two processes from training one checkpoint. A killed process holds no lock."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from vaeprobe.training.phase import resume_path
from vaeprobe.utils.progress import stage


@contextmanager
def locked(path: Path, until: float) -> Iterator[bool]:
    """Whether this process may work on `path`, after waiting for others at most to the time `until`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    free = _acquire(lock, 0)
    if not free and (seconds := until - time.monotonic()) > 0:
        with stage("Waiting for another process's first phase"):
            free = _acquire(lock, -1 if math.isinf(seconds) else seconds)
    try:
        yield free
    finally:
        # While work remains, a waiting process and a new one must meet at the same lock file.
        if free and not resume_path(path).exists():
            with suppress(OSError):
                Path(lock.lock_file).unlink()
        lock.release()


def _acquire(lock: FileLock, seconds: float) -> bool:
    try:
        lock.acquire(timeout=seconds, poll_interval=0.5)
    except Timeout:
        return False
    except (OSError, NotImplementedError):
        pass  # some cluster file systems have no locks; writes are atomic, so at worst work is done twice
    return True
