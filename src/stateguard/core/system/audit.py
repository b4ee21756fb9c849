"""Audit events. They hold names and digests: never content, and never argument values."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from stateguard import limits
from stateguard.core.errors import Misuse
from stateguard.core.system.files import lock_file, open_private, open_shared
from stateguard.core.system.home import home

if TYPE_CHECKING:
    from stateguard.stores.interface import Store

Event = dict[str, Any]
Sink = Callable[[Event], object]

VERSION = 1
#: The events that say whether an action went ahead.
VERDICTS = ("pass", "blind_write", "refusal", "observed")
_ROTATE_BYTES = limits.AUDIT_LOG_BYTES
_LOGGER = "stateguard.audit"
_LEVELS = {"debug": 10, "info": 20, "warning": 30}
_encode = json.JSONEncoder(separators=(",", ":")).encode


def stamp(name: str, level: str, fields: Event) -> Event:
    """Complete an event."""
    return {"version": VERSION, "time": round(time.time(), 6), "event": name, "level": level, **fields}


def wanted_by_application(level: str) -> bool:
    """Whether `to_structlog` would reach anyone. Asking imports nothing."""
    if level == "warning" or _configured_structlog():
        return True
    logging = sys.modules.get("logging")
    return logging is not None and bool(logging.getLogger(_LOGGER).isEnabledFor(_LEVELS[level]))


def _configured_structlog() -> bool:
    is_configured = getattr(sys.modules.get("structlog"), "is_configured", None)
    return is_configured is not None and bool(is_configured())


def to_structlog(event: Event) -> None:
    """Follow the application's structlog set-up. With none, use `logging`: structlog would print to stdout."""
    import logging

    import structlog

    if _configured_structlog():
        logger = structlog.get_logger(_LOGGER)
    else:
        logger = structlog.wrap_logger(
            logging.getLogger(_LOGGER),
            processors=[structlog.processors.JSONRenderer()],
            wrapper_class=structlog.stdlib.BoundLogger,
        )
    fields = dict(event)
    getattr(logger, fields.pop("level"))(fields.pop("event"), **fields)


class AuditLog:
    """A sink that appends JSON lines to a file, by default the one that `stateguard log` reads.

    Any number of processes may share it. When it is full it becomes `PATH.1`, replacing the previous one.
    With a PostgreSQL `store`, each event also goes to the log that its replicas share.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, *, store: Store | None = None) -> None:
        self.path = os.path.abspath(path) if path else home("audit.jsonl")
        self._shared = store.log if store else None
        self._has_complained = self._shared is not None  # a replica needs no writable disk

    def __call__(self, event: Event) -> None:
        if self._shared:
            from socket import gethostname

            event = {**event, "replica": f"{gethostname()}:{os.getpid()}"}
        line = _encode(event).encode()
        if self._shared:
            self._shared.append(line)
        try:
            self._append(line + b"\n")
        except OSError as error:  # the verdict stands whether or not it can be logged
            if not self._has_complained:
                print(f"stateguard: cannot write the audit log {self.path}: {error.strerror}", file=sys.stderr)
            self._has_complained = True

    def _append(self, line: bytes) -> None:
        fd = open_private(self.path, os.O_RDWR | os.O_APPEND, shared=True)
        try:
            status = os.fstat(fd)
            if status.st_size:
                os.lseek(fd, -1, os.SEEK_END)
                if os.read(fd, 1) != b"\n":  # a full disk cut the last event short
                    line = b"\n" + line
            os.write(fd, line)
            if status.st_size > _ROTATE_BYTES:
                self._rotate(fd, status)
        finally:
            os.close(fd)

    def _rotate(self, fd: int, full: os.stat_result) -> None:
        """Of the processes that find the file full, only one may rename it."""
        with contextlib.suppress(OSError):
            lock_file(fd)
            if os.path.samestat(full, os.stat(self.path)):
                os.replace(self.path, self.path + ".1")

    def events(self) -> Iterator[Event]:
        """Every event, oldest first. A line that is not a whole event is skipped."""
        if self._shared is None:
            return self._events_in_files()
        from heapq import merge

        shared = filter(None, (_parse(line, "in the store") for line in self._shared.lines()))
        return merge(shared, (event for event in self._events_in_files() if "replica" not in event), key=_time_of)

    def _events_in_files(self) -> Iterator[Event]:
        for path in (self.path + ".1", self.path):
            try:
                with open(path, "rb", opener=open_shared) as stream:
                    yield from filter(None, (_parse(line, path) for line in stream))
            except FileNotFoundError:
                continue
            except OSError as error:
                raise Misuse(f"audit log {path}: {error.strerror}") from error


def _time_of(event: Event) -> float:
    return moment if isinstance(moment := event.get("time"), int | float) else 0.0


def _parse(line: bytes, path: str) -> Event | None:
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if not isinstance(event, dict) or not isinstance(event.get("version"), int):
        return None
    if event["version"] > VERSION:
        raise Misuse(f"audit log {path}: format version {event['version']} is newer; upgrade stateguard")
    return event
