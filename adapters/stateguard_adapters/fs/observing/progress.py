"""A progress bar for hashing that takes long."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stateguard_adapters.fs.observing.reading import progress

if TYPE_CHECKING:
    from rich.progress import Progress


class _Bar:
    """Appears once the work has taken a while, so that quick work neither flickers nor imports rich."""

    def __init__(self, delay: float) -> None:
        self._due = time.monotonic() + delay
        self._entries = 0
        self._bytes = 0
        self._shown: Progress | None = None
        self._mutex = threading.Lock()

    def advance(self, entries: int, size: int) -> None:
        with self._mutex:
            self._entries += entries
            self._bytes += size
            if time.monotonic() >= self._due:
                self._shown = self._shown or _show()
                files = f"{self._entries:,} files" if self._entries else ""
                text = f"{files} {self._bytes >> 20:,} MiB" if self._bytes else files
                self._shown.update(self._shown.task_ids[0], description=text.strip())

    def close(self) -> None:
        with self._mutex:
            self._due = float("inf")
            if self._shown:
                self._shown.stop()


def _show() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = ("Hashing", BarColumn(), "{task.description}", TimeElapsedColumn())
    shown = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    shown.add_task("", total=None)  # counting first would double the walk
    shown.start()
    return shown


@contextlib.contextmanager
def progress_bar(delay: float = 0.5) -> Iterator[None]:
    """Inside this block, hashing that outlasts `delay` seconds shows a bar on stderr, if that is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    bar = _Bar(delay)
    token = progress.set(bar.advance)
    try:
        yield
    finally:
        progress.reset(token)
        bar.close()
