"""Running someone's module without leaving a trace on it, or on the random state."""

import random
import re
import sys
import warnings
from collections.abc import Collection, Iterator, MutableMapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vaeprobe.adapters.wrapping.calls import is_own, library_parts
from vaeprobe.adapters.wrapping.keywords import ASK_FUNCTIONS, MisfitError

_TEACHING = re.compile(r"teacher|^tf_r", re.IGNORECASE)
_DROPPING = re.compile(r"drop|keep|(unk|mask|noise|swap|blank)\w*_(p|prob|rate|ratio)$", re.IGNORECASE)
_SETTINGS = ("args", "config", "cfg", "opt", "params", "hparams", "_hparams")


@contextmanager
def temporary_eval_mode(
    module: nn.Module, training: Collection[type], rows: int, without_dropout: bool
) -> Iterator[None]:
    """In evaluation mode, apart from the classes in `training`. Every attribute is put back afterwards."""
    with ExitStack() as undo, warnings.catch_warnings(), redirect_stdout(sys.stderr):
        warnings.simplefilter("ignore")
        for part in module.modules():
            state = vars(part)
            undo.callback(_restore, state, dict(state))
            state.update(training=type(part) in training, _compiled_call_impl=None)
            if is_own(type(part)):
                _protect(part, rows)
        for _, holder, name, off in rates(module, without_dropout):
            undo.callback(holder.__setitem__, name, holder[name])
            holder[name] = off
        yield


def rates(module: nn.Module, dropout: bool) -> Iterator[tuple[str, MutableMapping[str, Any], str, float]]:
    """The model's rates of teacher forcing and of dropout: a label, the place, and the value that is wanted."""
    for path, part in module.named_modules():
        if not is_own(type(part)):
            continue
        settings = (vars(part).get(name) for name in _SETTINGS)
        for holder in (
            vars(part),
            *(s if isinstance(s, dict) else getattr(s, "__dict__", {}) for s in settings),
        ):
            for name, value in list(holder.items()):
                if not isinstance(value, float) or not isinstance(name, str):
                    continue
                is_rate = _DROPPING.search(name) or (
                    name in ("p", "rate") and _DROPPING.search(type(part).__name__)
                )
                if _TEACHING.search(name) or (dropout and is_rate and 0 < value < 1):
                    off = float(bool(_TEACHING.search(name)) or "keep" in name)
                    yield f"{path}.{name}".lstrip("."), holder, name, off


@contextmanager
def weights_kept(module: nn.Module) -> Iterator[None]:
    """For trying training mode, in which a codebook, say, updates itself."""
    stock = library_parts(module)
    saved = [
        (weight, weight.detach().to("cpu", copy=True))
        for name, weight in module.named_parameters()
        if not name.startswith(stock)
    ]
    try:
        yield
    finally:
        changed = [(weight, old) for weight, old in saved if not weight.detach().cpu().equal(old)]
        for weight, old in changed:
            weight.data.copy_(old)
    if changed:
        raise MisfitError("In training mode, the forward pass changes the weights.", ASK_FUNCTIONS)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)
            if device.type == "cuda":
                torch.cuda.default_generators[device.index].manual_seed(seed)
            elif device.type == "mps":
                torch.mps.manual_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def differentiable() -> Iterator[None]:
    """cuDNN's RNNs have no backward pass in evaluation mode."""
    enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.backends.cudnn.enabled = enabled


def _protect(part: nn.Module, rows: int) -> None:
    """Counters, running averages and lists of outputs get copies to change."""
    state = vars(part)
    for name, value in list(state.items()):
        if isinstance(value, Tensor) and not value.requires_grad:
            state[name] = value.clone()
        elif type(value) is list:
            state[name] = list(value)
    state["_buffers"] = {name: None if b is None else b.clone() for name, b in part._buffers.items()}
    state["_parameters"] = dict(part._parameters)
    state["train"] = lambda mode=True: part  # some forward passes switch to training themselves
    if hasattr(type(part), "log_dict"):  # Lightning's logging would reach the user's trainer
        state["log"] = state["log_dict"] = lambda *values, **options: None
    if isinstance(state.get("batch_size"), int):
        state["batch_size"] = rows


def _restore(state: dict[str, Any], saved: dict[str, Any]) -> None:
    for name in state.keys() - saved.keys():
        del state[name]
    state.update(saved)
