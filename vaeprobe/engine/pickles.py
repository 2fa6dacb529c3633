"""Which pickled files torch may open. Before 2.10, a crafted one can defeat `weights_only` (CVE-2026-24747)."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from vaeprobe.utils import consent
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import file_sha256

SAFE_TORCH = "2.10.0a0"  # torch compares its version with text as a version
_PACKAGE = Path(__file__).parents[1].resolve()
_trusted = ContextVar("trusted", default=False)


class UntrustedError(InputError):
    """The file may well be sound, so it must not be passed over, or replaced, as a damaged one."""


@contextmanager
def trusting(given: bool) -> Iterator[None]:
    """Whether the user vouches for the files that are read within."""
    token = _trusted.set(given)
    try:
        yield
    finally:
        _trusted.reset(token)


def require_trust(path: Path) -> None:
    """The bundled weights need nobody's word, and neither does what training wrote here."""
    if _is_open() or path.parent.resolve().is_relative_to(_PACKAGE):
        return
    if not consent.holds(file_sha256(path)):
        raise UntrustedError(
            f"{path} is a pickled file, and with torch {torch.__version__} a crafted one can run code as it loads.",
            "If you trust it, add --trust-checkpoint. Or upgrade torch to 2.10 or later.",
        )


def load_plain(path: Path) -> Any:
    """Tensors, on the CPU, and plain values."""
    require_trust(path)
    with path.open("rb") as file:  # given a name, some versions of torch choose a reader by it
        return torch.load(file, map_location="cpu", weights_only=True)


@contextmanager
def checked_loading() -> Iterator[None]:
    """Around `from_pretrained`, which picks its files itself and rewords any error."""
    load, refusals = torch.load, []

    def checked(file: str, *arguments: Any, **options: Any) -> Any:
        try:
            require_trust(Path(file))
        except UntrustedError as error:
            refusals.append(error)
            raise
        return load(file, *arguments, **options)

    try:
        with nullcontext() if _is_open() else patch.object(torch, "load", checked):
            yield
    finally:
        if refusals:
            raise refusals[0]


def _is_open() -> bool:
    return _trusted.get() or torch.__version__ >= SAFE_TORCH
