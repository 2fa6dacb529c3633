"""What this user has vouched for, remembered by a hash of it.

It is kept apart from the cache, which may be cleared, shared with others, or lie in a project's folder.
"""

from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from vaeprobe.utils.files import is_file


def give(mark: str) -> None:
    with suppress(OSError):  # on a read-only home folder, the user is asked each time
        _path(mark).parent.mkdir(parents=True, exist_ok=True)
        _path(mark).touch()


def withdraw(mark: str) -> None:
    with suppress(OSError):
        _path(mark).unlink()


def holds(mark: str) -> bool:
    return is_file(_path(mark))


def _path(mark: str) -> Path:
    return user_state_path("vaeprobe") / "consent" / mark
