"""Errors that users see as a short message, never as a traceback."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class ProbeError(Exception):
    """Base of every error that vaeprobe raises on purpose: a cause and, where there is one, a fix."""

    exit_code = 2

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}".strip()


class InputError(ProbeError):
    """A file, an option or a config cannot be used."""


class AdapterError(InputError):
    """An adapter returned something that its protocol does not allow."""


class CannotRunError(ProbeError):
    """A probe does not apply to this model or corpus. A report lists it as skipped."""


class CheckFailedError(ProbeError):
    """The model was read, and is broken: non-finite weights, say."""

    exit_code = 1


class MissingExtraError(InputError, ImportError):
    """An optional library is not installed."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports of an optional library."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs {error.name}, which is not installed.", f"Type: pip install 'vaeprobe[{extra}]'"
        ) from error


def is_out_of_memory(error: BaseException | None) -> bool:
    """torch raises a RuntimeError for it, whose message differs between a CPU and a GPU."""
    said = isinstance(error, RuntimeError) and re.search("can't allocate memory|out of memory", str(error))
    return isinstance(error, MemoryError) or bool(said)


def refused_by_system(error: Exception) -> InputError | None:
    if not isinstance(error, OSError) or not error.strerror:
        return None
    return InputError(
        f"Cannot use {error.filename or 'a file or stream'}: {error.strerror}.",
        "Check the path, its permissions and the free space.",
    )


def suggest(name: str, known: Iterable[str]) -> str:
    """A fix for a misspelt name: the nearest known one, or the whole list."""
    choices = sorted(known)
    by_lower = {choice.lower(): choice for choice in choices}
    if near := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]!r}?"
    return f"Choose from: {', '.join(choices)}."
