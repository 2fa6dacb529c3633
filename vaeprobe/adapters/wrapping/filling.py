"""A checkpoint's weights in the user's module."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace

import torch
from torch import nn

from vaeprobe.adapters.loading.state_dicts import without_wrappers
from vaeprobe.adapters.loading.weights import Weights, load_strictly, some
from vaeprobe.adapters.wrapping.calls import library_parts
from vaeprobe.utils.errors import InputError

_ADAPTER = re.compile(r"\.(modules_to_save\.)?default(?=\.|$)")  # peft saves its keys without this
_FIX = "Give --model the class that was trained, and --set its arguments in training."


def fill(module: nn.Module, weights: Weights, rebuild: Callable[[], nn.Module]) -> list[str]:
    """Every key must match, but for what the constructor has loaded and frozen. Returns a note on those."""
    own, tensors, kind = module.state_dict(), weights.tensors, type(module).__name__
    if not tensors:
        raise InputError(
            f"{weights.path} holds no state dict, or several.", "Save the model's state_dict() alone."
        )
    names = _saved_names(module, weights)
    if unknown := tensors.keys() - names.values():
        raise InputError(f"{weights.path} has keys that {kind} does not have: {some(unknown)}.", _FIX)
    for key, name in names.items():
        if tensors[name].shape != own[key].shape:
            shapes = f"{list(tensors[name].shape)}, but {kind} was built with {list(own[key].shape)}"
            raise InputError(f"In {weights.path}, {name} has shape {shapes}.", _FIX)
    if (absent := own.keys() - names.keys()) and (missing := _not_loaded(module, absent, rebuild)):
        raise InputError(
            f"{weights.path} lacks these keys of {kind}: {some(missing)}.",
            f"{_FIX} A checkpoint may leave out only what the constructor loads and freezes.",
        )
    if all(
        tensors[names[key]].dtype == torch.float64 for key, _ in module.named_parameters() if key in names
    ):
        module.double()
    load_strictly(module, replace(weights, tensors=own | {key: tensors[name] for key, name in names.items()}))
    return [f"{len(absent):,} frozen tensors are as the constructor loads them."] if absent else []


def _saved_names(module: nn.Module, weights: Weights) -> dict[str, str]:
    """The file's name for each key. Reading it has dropped any prefix that all its keys share."""
    own, saved = module.state_dict(), weights.tensors
    plain = dict(zip(own, without_wrappers(own, weights.path, []), strict=True))
    names = {key: name for key, name in plain.items() if name in saved}
    if len(names) < len(saved):
        trained = {
            key for key, weight in module.named_parameters(remove_duplicate=False) if weight.requires_grad
        }
        keys = [key for key in own if key not in names]
        for name in saved.keys() - names.values():
            found = [
                key
                for key in keys
                if f".{name}" in (f".{key}"[-len(name) - 1 :], f".{_ADAPTER.sub('', key)}"[-len(name) - 1 :])
            ]
            found = [key for key in found if key in trained] or found
            names |= {found[0]: name} if len(found) == 1 else {}
    # Of weights that are tied, safetensors keeps one.
    twins = {own[key].data_ptr(): name for key, name in names.items()}
    return {key: twins[own[key].data_ptr()] for key in own if own[key].data_ptr() in twins} | names


def _not_loaded(module: nn.Module, keys: Collection[str], rebuild: Callable[[], nn.Module]) -> list[str]:
    """Those that training may have changed, or that the constructor only initialises."""
    own, stock = module.state_dict(keep_vars=True), library_parts(module)

    def is_frozen(key: str) -> bool:
        owner = module.get_submodule(key.rpartition(".")[0])
        if isinstance(own[key], nn.Parameter):
            return not own[key].requires_grad
        # A forward pass may update a buffer, as a batch norm does even when it is frozen.
        return key.startswith(stock) and not getattr(owner, "track_running_stats", False)

    if thawed := [key for key in keys if not is_frozen(key)]:
        return thawed
    again = rebuild().state_dict()  # under another seed
    return [
        key
        for key in keys
        if ".original_module." not in key  # peft runs a trained copy in its place
        and (not own[key].equal(again[key]) or (not key.startswith(stock) and len(own[key].unique()) < 2))
    ]
