"""Settings of the whole process. The command may make them, and the library leaves them to its caller."""

import atexit
import ctypes
import gc
import platform

JOBS_VARIABLE = "VAEPROBE_JOBS_PER_GPU"  # a sweep tells each job how many share its card
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # as in glibc's malloc.h
KEPT_BYTES = 2**28
OBJECTS_BETWEEN_COLLECTIONS = 50_000


def prepare_process() -> None:
    # The libraries and a corpus are millions of objects, which each full collection walks, the one at exit too.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # Each batch frees its logits and takes them again. Handing them back to the kernel costs a fault for each page.
    # glibc before 2.35 rejects the first setting, and the second alone would turn its own adaptation off.
    if platform.libc_ver()[0] == "glibc" and ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, KEPT_BYTES):
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, KEPT_BYTES)
