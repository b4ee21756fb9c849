"""The watcher on other systems than Linux."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection
from typing import Any

from watchdog.observers import Observer

from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.watching.watcher import Watcher


class WatchdogWatcher(Watcher):
    """Watchdog's events may come late. So this keeps saves, and never says that a project is unchanged."""

    def __init__(self) -> None:
        super().__init__()
        self.fd, self._bell = os.pipe()
        os.set_blocking(self._bell, False)
        os.set_blocking(self.fd, False)
        self._arrived: dict[str, None] = {}
        self._observer: Any = Observer()
        self._observer.start()

    def cover(self, top: str, skipped: Collection[str], *, copying: bool) -> None:
        if top not in self.projects:
            self._schedule(top, recursive=True)
        super().cover(top, skipped, copying=copying)

    def follow(self, path: str) -> None:
        if path not in self._followed:
            self._schedule(os.path.dirname(path), recursive=False)
        super().follow(path)

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()
        for fd in (self.fd, self._bell):
            os.close(fd)

    def dispatch(self, event: Any) -> None:
        """Take an event on watchdog's thread, and wake whoever waits on `fd`."""
        if not event.is_directory and event.event_type in ("created", "modified", "moved", "closed"):
            self._arrived[os.fsdecode(event.dest_path or event.src_path)] = None
            with contextlib.suppress(BlockingIOError):
                os.write(self._bell, b".")

    def receive(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self.fd, 1 << 16)
        while self._arrived:
            path, _ = self._arrived.popitem()
            top = max((top for top in self.projects if path.startswith(top + os.sep)), key=len, default="")
            if not kinds.is_within(path, self.projects.get(top, ())):
                self._note_save(top, path)

    def _schedule(self, folder: str, *, recursive: bool) -> None:
        try:
            self._observer.schedule(self, folder, recursive=recursive)
        except OSError as error:
            self.troubles[folder] = f"it cannot be watched: {error.strerror}"
