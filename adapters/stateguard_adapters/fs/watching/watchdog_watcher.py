"""Early warning on every platform, through watchdog."""

from __future__ import annotations

import contextlib
import functools
import os
import stat
import threading
from collections.abc import Callable

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from stateguard import Unverifiable
from stateguard_adapters.fs.stamps import stamp_of
from stateguard_adapters.fs.watching.interest import Interest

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


@functools.cache
def _observer(pid: int) -> BaseObserver:
    """One for the process. Each takes one of a user's few inotify instances, and leaks it if stopped early."""
    observer = Observer()
    observer.start()
    return observer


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
        folders = [(folder, False) for folder in {os.path.dirname(entry) for entry in interest.entries}]
        # Watches with equal filters are merged, and would end together. A class of its own sets this one apart.
        wanted = [*_WRITES, *_HINTS, type("Own", (events.FileSystemEvent,), {})]
        observer = _observer(os.getpid())
        with contextlib.ExitStack() as stack:
            for folder, recursive in folders + [(interest.path, True)] * interest.is_tree:
                stack.callback(
                    observer.unschedule, observer.schedule(self, folder, recursive=recursive, event_filter=wanted)
                )
            self._cleanup = stack.pop_all()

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
        self._cleanup.close()

    def _read_statuses(self) -> dict[str, tuple[str, object]]:
        paths = list(self._interest.entries)
        for listing in self._interest.listings():
            paths += [os.path.join(listing.folder.path, name) for name in listing.names]
        return {path: (uri, _status(path)) for path in paths if (uri := self._interest.concerns(path, False))}


def _status(path: str) -> object:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_ino if stat.S_ISDIR(found.st_mode) else stamp_of(found)
