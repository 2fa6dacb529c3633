"""Small operations run on one thread. A second gains them nothing, and on a busy machine each waits for it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from vaeprobe.protocols import ModelInfo

SMALL_MODEL = 300_000  # weights that multiply each token


def is_small(info: ModelInfo) -> bool:
    sizes = (info.encoder_parameters, info.decoder_parameters)
    return info.device == "cpu" and all(size is not None and size < SMALL_MODEL for size in sizes)


@contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    before = torch.get_num_threads()
    if not wanted or before == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
