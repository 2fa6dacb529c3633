"""Which of the things in a saved object are the model's weights, and under which keys."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vaeprobe.utils.errors import InputError, suggest

OPTION = "weight_set"
_USUAL_ENTRIES = ("state_dict", "model_state_dict", "model", "model_state", "net", "module")
_WRAPPERS = ("module", "_orig_mod")
_HALVES = ("encoder", "decoder", "transformer")  # part of a model's own keys even when all keys share it
_AVERAGING_COUNTER = "n_averaged"  # torch's AveragedModel saves it beside `module`
_DEEPEST_ENTRY = 4

StateDict = dict[str, Tensor]
Entries = Mapping[str, StateDict | list[Tensor]]


def find_state_dict(content: Any, path: Path, chosen: str | None, notes: list[str]) -> StateDict:
    """Empty if `content` holds none. Where it holds several for one model, `chosen` must name one."""
    entries = dict(_entries(content))
    if chosen is not None:
        notes.append(f"The weights are the file's set {chosen!r}.")
        state = _chosen(entries, chosen, path)
    else:
        state = _only_one(entries, path, notes)
    return without_wrappers({key: t for key, t in state.items() if key != _AVERAGING_COUNTER}, path, notes)


def _only_one(entries: Entries, path: Path, notes: list[str]) -> StateDict:
    top = {name: found for name, found in entries.items() if "." not in name and isinstance(found, dict)}
    if {"encoder", "decoder"} == top.keys():
        names = list(top)
        notes.append("The weights are the file's entries 'encoder' and 'decoder'.")
        state = {f"{half}.{key}": tensor for half in top for key, tensor in top[half].items()}
    elif top:
        names = [name for name in _USUAL_ENTRIES if name in top] or list(top)
        state = top[names[0]]
    else:
        return {}
    if rivals := [name for name, found in entries.items() if _is_rival(found, state)]:
        raise InputError(
            f"{path} holds several sets of weights for one model, such as raw and averaged ones: "
            f"{', '.join([names[0], *rivals])}.",
            f"Pick the one to judge with --set {OPTION}=NAME.",
        )
    if len(names) == 1 and names[0]:
        unused = ", ".join(repr(name) for name in top if name not in names)
        notes.append(f"The weights are the file's entry {names[0]!r}{unused and f'; {unused} went unused'}.")
    elif len(names) > 1 and {*names} != {"encoder", "decoder"}:
        return {}
    return state


def twin_prefixes(state: StateDict) -> list[str]:
    """First names under which the same keys stand again, such as a Lightning module's `model` and `ema`."""
    keys: dict[str, set[str]] = {}
    for owner, _, rest in (key.partition(".") for key in state if "." in key):
        keys.setdefault(owner, set()).add(rest)
    repeats = Counter(map(frozenset, keys.values()))
    return [owner for owner, own in keys.items() if len(own) > 2 and repeats[frozenset(own)] > 1]


def _entries(value: Any, trail: tuple[str, ...] = ()) -> Iterator[tuple[str, StateDict | list[Tensor]]]:
    """Every state dict and every list of tensors, by its dotted place."""
    if isinstance(value, nn.Module):
        value = value.state_dict()
    if isinstance(value, list | tuple) and value and all(isinstance(item, Tensor) for item in value):
        yield ".".join(trail), list(value)
    elif isinstance(value, Mapping) and value:
        if all(isinstance(key, str) and isinstance(tensor, Tensor) for key, tensor in value.items()):
            yield ".".join(trail), dict(value)
        elif len(trail) < _DEEPEST_ENTRY:
            for key, inner in value.items():
                yield from _entries(inner, (*trail, str(key)))


def _is_rival(other: StateDict | list[Tensor], state: StateDict) -> bool:
    """Other values for most of the same shapes. An average may leave out buffers and tied weights."""
    own, theirs = (
        [tensor for tensor in (found.values() if isinstance(found, dict) else found) if tensor.dim()]
        for found in (state, other)
    )
    shapes, their_shapes = (Counter(tensor.shape for tensor in found) for found in (own, theirs))
    if len(theirs) < max(len(own) / 2, 4) or not their_shapes <= shapes:  # Adam keeps up to 3 for a weight
        return False
    known = set(map(id, own))
    return not all(id(tensor) in known or any(_equal(tensor, mine) for mine in own) for tensor in theirs)


def _equal(first: Tensor, second: Tensor) -> bool:
    dense = all(tensor.layout == torch.strided and not tensor.is_meta for tensor in (first, second))
    return dense and first.shape == second.shape and first.equal(second)


def _chosen(entries: Entries, name: str, path: Path) -> StateDict:
    """An entry, or the keys of the main one that start with `name`."""
    main = next((entries[entry] for entry in ("", *_USUAL_ENTRIES) if entry in entries), {})
    main = main if isinstance(main, dict) else {}
    prefixed = {key.removeprefix(f"{name}."): t for key, t in main.items() if key.startswith(f"{name}.")}
    found = entries.get(name) or prefixed
    if not found:
        known = [*filter(None, entries), *twin_prefixes(main)]
        raise InputError(
            f"{path} has no set of weights named {name!r}.",
            suggest(name, known) if known else f"It has only one: leave out --set {OPTION}.",
        )
    if isinstance(found, dict):
        return found
    if [tensor.shape for tensor in found] != [tensor.shape for tensor in main.values()]:
        raise InputError(
            f"In {path}, {name} is a list without names, and does not have a tensor for each key of the model.",
            "Copy it into the model with the library that made it, and save the model's state_dict().",
        )
    return dict(zip(main, found, strict=True))


def without_wrappers(tensors: StateDict, path: Path, notes: list[str]) -> StateDict:
    """Drop the names that DataParallel, torch.compile and trainer classes put in front of a model's own."""
    paths = [key.split(".") for key in tensors]
    removed = [name for name in _WRAPPERS if any(name in parts[:-1] for parts in paths)]
    paths = [[part for part in parts[:-1] if part not in _WRAPPERS] + parts[-1:] for parts in paths]
    while _share_an_owner(paths):
        removed.append(paths[0][0])
        paths = [parts[1:] for parts in paths]
    stripped = dict(zip(map(".".join, paths), tensors.values(), strict=True))
    if len(stripped) != len(tensors):
        raise InputError(
            f"{path} holds the same keys with and without a wrapper's prefix.", "Save only one copy."
        )
    if removed:
        notes.append(
            f"Removed from the keys: {', '.join(f'{name}.' for name in removed)} (a wrapper's prefix)."
        )
    return stripped


def _share_an_owner(paths: list[list[str]]) -> bool:
    """Whether all keys start with one attribute's name, such as a Lightning module's `model.`."""
    owners = {parts[0] for parts in paths}
    holds_layers = all(len(parts) > 2 and not parts[1].isdecimal() for parts in paths)
    return len(owners) == 1 and holds_layers and owners.isdisjoint(_HALVES)
