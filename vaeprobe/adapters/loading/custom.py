"""The user's own adapter: `module:factory`, `file.py:factory`, or a name that a package registers."""

import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import entry_points
from itertools import takewhile
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from vaeprobe.adapters.loading.source import COMMON_OPTIONS, Source
from vaeprobe.protocols import Encoder, info_of
from vaeprobe.utils.errors import InputError, ProbeError, suggest
from vaeprobe.utils.files import digest, expanded, file_sha256

ENTRY_POINTS = "vaeprobe.adapters"
_MANUAL = "See docs/adapters.md."


def registered() -> dict[str, str]:
    """Each installed adapter's name and its `module:factory`."""
    return {entry.name: f"{entry.module}:{entry.attr}" for entry in entry_points(group=ENTRY_POINTS)}


def load(source: Source, target: str) -> Encoder:
    where, _, name = target.rpartition(":")
    if not where or not name:
        raise InputError(
            f"--adapter {target} names no factory.", "Write my_module:factory or file.py:factory."
        )
    with blamed_on(f"--adapter {target}", _MANUAL):
        module, factory = find(target)
        if isinstance(factory, Encoder) and not isinstance(factory, type | str):  # already an adapter
            _arguments(lambda: None, source, target)
            model = factory
        else:
            positional, keywords = _arguments(factory, source, target)
            model = factory(*positional, **keywords)
    if not isinstance(model, Encoder) or isinstance(model, type | str):
        raise InputError(f"{target} returned a {type(model).__name__}, which is not an adapter.", _MANUAL)

    info, is_file = info_of(model), bool(source.name) and source.path.is_file()
    own_files = [Path(module.__file__)] if module.__file__ else []
    with suppress(AttributeError):  # an adapter whose `info` cannot be set keeps its own
        model.info = replace(  # type: ignore[attr-defined]
            info,
            path=source.name or target,
            sha256=info.sha256 or (file_sha256(source.path) if is_file else None),
            fingerprint=None,  # the user's code may change at any time
            files=[*info.files, *own_files, *([source.path] if is_file else [])],
            notes=[f"Adapter: {target}.", *info.notes],
        )
    return model


def find(target: str) -> tuple[ModuleType, Any]:
    """The module of `module:name` or `file.py:name`, and what it holds by that name."""
    where, _, name = target.rpartition(":")
    module = _import(where)
    try:
        return module, attrgetter(name)(module)
    except AttributeError:
        public = [known for known in vars(module) if not known.startswith("_")]
        raise InputError(f"{where} has no {name!r}.", suggest(name, public)) from None


@contextmanager
def blamed_on(option: str, fix: str) -> Iterator[None]:
    try:
        yield
    except ProbeError:
        raise
    except (Exception, SystemExit) as error:  # a training script that parses arguments exits on import
        frames = traceback.extract_tb(error.__traceback__)
        own = [
            frame
            for frame in frames
            if not frame.filename.startswith("<") and "importlib" not in frame.filename
        ]
        place = f" (at {own[-1].filename}:{own[-1].lineno})" if own[-1].filename != __file__ else ""
        raise InputError(f"{option} failed with {type(error).__name__}: {error}{place}.", fix) from error


def _import(where: str) -> ModuleType:
    """Its neighbours stay importable afterwards: research code imports them late, and by bare names."""
    path = expanded(where)
    is_file = path.suffix == ".py"
    if is_file and not path.is_file():
        raise InputError(f"The file {where} does not exist.", "Check the path.")
    folder = path.resolve().parent if is_file else Path.cwd()
    packages = list(
        takewhile(lambda each: is_file and (each / "__init__.py").is_file(), [folder, *folder.parents])
    )
    root = packages[-1].parent if packages else folder
    sys.path[:0] = [each for each in dict.fromkeys(map(str, (root, folder))) if each not in sys.path]
    importlib.invalidate_caches()
    if not is_file:
        return importlib.import_module(where)
    # Inside a package it gets the package's name, on which relative imports rest.
    name = ".".join([*folder.relative_to(root).parts, f"{path.stem}_{digest(path.resolve())[:8]}"])
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _arguments(factory: Any, source: Source, target: str) -> tuple[list[Path], dict[str, Any]]:
    """The checkpoint if one is named; `device`, `vocab` and each --set option by keyword."""
    signature = inspect.signature(factory)
    parameters = signature.parameters
    keywords: dict[str, Any] = {
        name: value
        for name, value in source.options.items()
        if name in parameters or name not in COMMON_OPTIONS
    }
    if "device" in parameters:
        keywords["device"] = source.device
    if source.vocab is not None:
        keywords["vocab"] = source.vocab
    positional = [source.path] if source.name else []
    try:
        signature.bind(*positional, **keywords)
    except TypeError as error:
        given = ", ".join([*(["the checkpoint"] if positional else []), *keywords]) or "nothing"
        raise InputError(
            f"{target}{signature} cannot be called with {given}: {error}.",
            "A factory takes the checkpoint's path if one is named, and each --set option as a keyword.",
        ) from error
    return positional, keywords
