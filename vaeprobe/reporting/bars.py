"""Progress on standard error: bars in a terminal, and an occasional line in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from vaeprobe.reporting.terminal import make_console, text
from vaeprobe.utils.progress import Advance

FIRST_LOG_SECONDS = 3
LOG_EVERY_SECONDS = 15
LEAST_TIMED_SHARE = 0.1  # of the work; the longest texts come first, and would set a false pace


class ProgressBars:
    def __init__(self) -> None:
        self._console = make_console(stderr=True)
        self._next_line = 0.0
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    @contextmanager
    def stage(self, description: str, total: int | None) -> Iterator[Advance]:
        description = text(
            description if len(description) < 48 else f"{description[:8]}...{description[-36:]}"
        ).plain
        if not self._console.is_terminal:
            yield self._logger(description, total)
            return
        progress = self._progress
        task = progress.add_task(description, total=total)
        progress.start()
        try:
            yield lambda done: progress.advance(task, done)
        finally:
            progress.remove_task(task)
            if not progress.tasks:
                progress.stop()

    def _logger(self, description: str, total: int | None) -> Advance:
        """The pace is taken from the second step on, since the first also loads and warms up."""
        due = time.monotonic() + FIRST_LOG_SECONDS
        first: tuple[float, int] | None = None  # when the first step ended, and how much it did
        finished = 0

        def advance(done: int) -> None:
            nonlocal finished, first
            finished, now = finished + done, time.monotonic()
            first = first or (now, finished)
            if total and 0 < finished < total and now > max(due, self._next_line):
                self._next_line, timed = now + LOG_EVERY_SECONDS, finished - first[1]
                line = f"{description}: {finished / total:.0%}"
                if timed >= LEAST_TIMED_SHARE * total:
                    line += f", about {(now - first[0]) * (total - finished) / timed:.0f} s left"
                self._console.print(line)

        return advance
