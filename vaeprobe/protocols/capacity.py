"""What a device can take: how large a batch, and whether float64."""

import os

import torch

from vaeprobe.utils.process import JOBS_VARIABLE

Device = torch.device | str

BYTES_PER_SCALE = 2**31  # a batch at a CPU's size takes up to a quarter of this
MAX_SCALE = 32  # which keeps a batch's logits within the 32-bit indices of cuDNN


def scaled(on_cpu: int, device: Device) -> int:
    """A batch's size. A CPU is fastest with batches that suit its caches, a GPU with those that suit its memory."""
    steps = min(max(_room(torch.device(device)) // BYTES_PER_SCALE, 1), MAX_SCALE)
    return on_cpu << (steps.bit_length() - 1)  # a power of two, so that a little less room changes no batch


def with_float64(device: Device) -> str:
    """Where noise and densities are computed for a model on `device`. Apple's GPUs have no float64."""
    return "cpu" if torch.device(device).type == "mps" else str(device)


def _room(device: torch.device) -> int:
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    if device.type != "cuda":
        return 0
    free, total = torch.cuda.mem_get_info(device.index)
    used, jobs = torch.cuda.memory_allocated(device), os.environ.get(JOBS_VARIABLE, "")
    share = total // max(int(jobs) if jobs.isdecimal() else 1, 1)
    return min(free + torch.cuda.memory_reserved(device), share) - used  # torch reuses what it has reserved
