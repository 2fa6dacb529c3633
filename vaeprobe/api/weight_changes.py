"""A model in the caller's hands may have changed in any way, so nothing made from it earlier is trusted."""

import hashlib
import inspect
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import torch

from vaeprobe.adapters.families.common.reference import ReferenceAdapter
from vaeprobe.adapters.families.native_paraphrase import BagAdapter
from vaeprobe.api.adapter_modules import has_info, modules_of, parts_of
from vaeprobe.protocols import ModelInfo, info_of
from vaeprobe.utils.files import digest

CHANGED = "The weights were changed after loading, so the sha256 is theirs and not the file's."

# By a checkpoint's sha256, which also finds the copies of a model and the wrappers that take over its `info`.
_AS_LOADED: dict[str, list[list[str]]] = {}


def remember(model: object) -> None:
    """Note the weights of a model that was just read, before the caller gets it."""
    if sha256 := info_of(model).sha256:
        known = _AS_LOADED.setdefault(sha256, [])  # one file can be read in several ways
        known += [hashes for hashes in [_weight_hashes(model)] if hashes not in known]


def refresh(model: object) -> None:
    """Make a live model, and each adapter inside it, answer and describe itself as it is now."""
    forget_tables(model)
    for adapter in filter(has_info, parts_of(model)):
        with suppress(AttributeError):  # a frozen adapter speaks for itself
            adapter.info = _current_info(adapter)


def forget_tables(model: object) -> None:
    """Drop what our adapters derive from their weights."""
    for adapter in parts_of(model):
        if isinstance(adapter, ReferenceAdapter | BagAdapter):
            for name, _ in inspect.getmembers(
                type(adapter), lambda member: isinstance(member, cached_property)
            ):
                vars(adapter).pop(name, None)


def _current_info(adapter: object) -> ModelInfo:
    """Without a fingerprint, a model goes through all the checks that loading would have made."""
    info = info_of(adapter)
    if info.sha256 not in _AS_LOADED:
        return replace(info, fingerprint=None) if info.fingerprint else info
    hashes = _weight_hashes(adapter)
    if any(hashes[: len(known)] == known for known in _AS_LOADED[info.sha256]):  # a half may load later
        return info
    _AS_LOADED[sha256 := digest(hashes)] = [hashes]
    notes = list(dict.fromkeys([*info.notes, CHANGED]))
    return replace(info, sha256=sha256 if hashes else None, fingerprint=None, notes=notes)


def _weight_hashes(model: object) -> list[str]:
    """Of the values, since a change through `.data` leaves no mark on a tensor."""
    return [
        hashlib.sha256(
            tensor.detach().to_dense().cpu().contiguous().view(-1).view(torch.uint8).numpy().data
        ).hexdigest()
        for part in modules_of(model)
        for tensor in (*part.parameters(recurse=False), *part.buffers(recurse=False))
        if not tensor.is_meta
    ]
