"""Progress on standard error: bars in a terminal, and an occasional line in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from vaeprobe.reporting.terminal import make_console, text
from vaeprobe.utils.progress import Advance

LOG_EVERY_SECONDS = 15


class ProgressBars:
    def __init__(self) -> None:
        self._console = make_console(stderr=True)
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
        started = logged = time.monotonic()
        finished = 0

        def advance(done: int) -> None:
            nonlocal finished, logged
            finished += done
            now = time.monotonic()
            if total and 0 < finished < total and now - logged > LOG_EVERY_SECONDS:
                logged = now
                left = (now - started) * (total - finished) / finished
                self._console.print(f"{description}: {finished / total:.0%}, about {left:.0f} s left")

        return advance
