"""How long jobs announce their progress. The library is silent unless a display is installed."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]


@contextmanager
def _silent(description: str, total: int | None) -> Iterator[Advance]:
    yield lambda done: None


_display: ContextVar[Display] = ContextVar("display", default=_silent)


def stage(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """A stage of `total` units of work; call the yielded function with each number of units done."""
    return _display.get()(description, total)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
