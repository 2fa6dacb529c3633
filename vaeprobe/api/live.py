"""Probe a model in the middle of training, and leave no trace on the run."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Unpack

import numpy as np
import torch

from vaeprobe.api.adapter_modules import modules_of
from vaeprobe.api.catalogue import probe_names
from vaeprobe.api.job import plan
from vaeprobe.api.options import Checkpoint, Data, OptionsButData
from vaeprobe.api.runner import run
from vaeprobe.api.weight_changes import forget_tables
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.errors import CannotRunError

DEFAULT_PROBES = ("memorization", "position", "likelihood")


@checked
def measure(
    model: Checkpoint,
    data: Data,
    probes: Sequence[str] | str | None = None,
    **settings: Unpack[OptionsButData],
) -> dict[str, float]:
    """A live adapter's metrics by name, for any logger. Pass `limit` to keep it quick.

    Its networks run in evaluation mode, and get their modes back; so do all random generators. Nothing is
    cached, because the weights change. A probe that is named in `probes` must be able to run.
    """
    named = probe_names(probes)
    with preserve_training_state(model):
        job = plan("report", model, {**settings, "data": data, "cache": False})
        report = run(job, named or DEFAULT_PROBES)
    for name in named or ():
        if reason := report.runs[0].skipped.get(name):
            raise CannotRunError(f"The probe {name} cannot run: {reason}.")
    return report.flat()


@contextmanager
def preserve_training_state(model: object) -> Iterator[None]:
    # Each module's own flag, since parts may be frozen in evaluation mode.
    modes = {part: part.training for part in modules_of(model)}
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    devices = {"cpu", *(weight.device.type for part in modes for weight in part.parameters(recurse=False))}
    mps_state = torch.mps.get_rng_state() if "mps" in devices else None
    try:
        # A trainer's validation hook may run in inference mode, where the label classifier could not learn.
        with (
            torch.random.fork_rng(gpus, device_type="cuda"),
            torch.inference_mode(False),
            ExitStack() as stack,
        ):
            for device in filter(torch.amp.is_autocast_available, devices):
                stack.enter_context(torch.autocast(device, enabled=False))
            for part in modes:
                part.training = False
            yield
    finally:
        for part, training in modes.items():
            part.training = training
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        if mps_state is not None:
            torch.mps.set_rng_state(mps_state)
        forget_tables(model)
