"""Early warning on every platform, through watchdog."""

from __future__ import annotations

import os
import stat
import threading
from collections.abc import Callable

from watchdog import events
from watchdog.observers import Observer

from stateguard import Unverifiable
from stateguard_adapters.fs.watching import Interest

_WRITES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
]
_HINTS: list[type[events.FileSystemEvent]] = [events.FileAttribEvent, events.FileClosedEvent, events.EventsLostEvent]


class WatchdogWatcher(events.FileSystemEventHandler):
    """See `stateguard.adapter.Watcher`.

    Its events come late, so with `reverts` each file's status is also compared with what it was at the start.
    """

    def __init__(self, interest: Interest, wake: Callable[[], None], reverts: bool) -> None:
        self._interest = interest
        self._wake = wake
        self._disturbed: set[str] = set()
        self._blind: Unverifiable | None = None
        self._mutex = threading.Lock()
        self._statuses = self._read_statuses() if reverts else {}
        self._observer = Observer()
        self._observer.start()
        try:
            for folder in {os.path.dirname(entry) for entry in interest.entries}:
                self._observer.schedule(self, folder, event_filter=_WRITES + _HINTS)
            if interest.is_tree:
                self._observer.schedule(self, interest.path, recursive=True, event_filter=_WRITES + _HINTS)
        except BaseException:
            self.close()
            raise

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent):
            self._blind = self._interest.blind("too many events at once")
            self._wake()
            return
        for path in filter(None, (event.src_path, event.dest_path)):
            if uri := self._interest.concerns(os.fsdecode(path), event.is_directory):
                if type(event) in _WRITES:
                    with self._mutex:
                        self._disturbed.add(uri)
                self._wake()

    def disturbed(self) -> set[str]:
        if self._blind:
            raise self._blind
        moved = {uri for path, (uri, status) in self._statuses.items() if _status(path) != status}
        with self._mutex:
            return self._disturbed | moved

    def close(self) -> None:
        self._observer.stop()

    def _read_statuses(self) -> dict[str, tuple[str, object]]:
        paths = list(self._interest.entries)
        for listing in self._interest.listings():
            paths += [os.path.join(listing.folder.path, entry.name) for entry in listing.entries]
        return {path: (uri, _status(path)) for path in paths if (uri := self._interest.concerns(path, False))}


def _status(path: str) -> object:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_ino if stat.S_ISDIR(found.st_mode) else (found.st_ino, found.st_ctime_ns, found.st_mtime_ns)
