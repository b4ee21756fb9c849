"""Versions that a handle has taken off their paths, and the writes that still reach them."""

from __future__ import annotations

import atexit
import contextlib
import os
import stat
import threading
import time
from collections import deque

from stateguard_adapters.fs.observing.reading import MOST_KEPT_BYTES, Reading, copy_content, read_entry, reread
from stateguard_adapters.fs.paths import Folder
from stateguard_adapters.fs.writing.displaced import Displaced, Record, on_record, warn
from stateguard_adapters.fs.writing.leases import has_writer

_WRITER_SECONDS = 1.0
_LINGER_SECONDS = 5.0
_MOST_LINGERING = 128


class Retired:
    """A version that has left its path. A program that was already opening it can still write to it."""

    def __init__(self, record: Record, fd: int | None = None) -> None:
        self.record = record
        #: Set if the version could not be, or must not be, moved to the state folder: then this is all that is left.
        self._fd = fd
        self._mutex = threading.Lock()

    def foreign(self) -> Reading | None:
        """What it holds, if that is a write not reported before. It is then at `record.kept`."""
        with self._mutex:
            reading = self._read()
            if self.record.knows(reading[0]):
                return None
            if self._fd is not None:
                os.close(self.record.write())
                save_copy(self._fd, self.record.recent)
                self.record.known = [*self.record.known, reading[0]["content"]]
            self.record.keep()
            return reading

    def _read(self) -> Reading:
        if self._fd is not None:
            _wait_for_writer(self._fd)
            return reread(self._fd, MOST_KEPT_BYTES)
        folder, name = Folder(None, os.path.dirname(self.record.recent)), os.path.basename(self.record.recent)
        status = folder.status(name)
        if status and stat.S_ISREG(status.st_mode):
            with contextlib.suppress(FileNotFoundError), open(folder.open(name), "rb", buffering=0) as stream:
                _wait_for_writer(stream.fileno())
        return read_entry(folder, name)

    def close(self) -> None:
        with self._mutex:
            if self._fd is not None:
                os.close(self._fd)
                self._fd = None


def _wait_for_writer(fd: int) -> None:
    deadline = time.monotonic() + _WRITER_SECONDS
    while has_writer(fd) and time.monotonic() < deadline:
        time.sleep(0.001)


def save_copy(fd: int, path: str) -> None:
    with open(path, "wb", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as copy:
        copy_content(fd, copy.fileno())
        os.fsync(copy.fileno())


class _Lingering:
    """The retired versions that only a descriptor keeps alive. Each gets a last look before it is closed."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._waiting: deque[tuple[float, Retired]] = deque()
        self._mutex = threading.Lock()
        self._timed = False

    def add(self, retired: Retired) -> None:
        with self._mutex:
            self._waiting.append((time.monotonic() + _LINGER_SECONDS, retired))
            if not self._timed:
                self._timed = True
                threading.Thread(target=self._expire, name="stateguard", daemon=True).start()
            if len(self._waiting) > _MOST_LINGERING:
                self._close_oldest()

    def look_again(self) -> None:
        with self._mutex:
            for _, retired in self._waiting:
                self._look(retired)

    def _expire(self) -> None:
        while self._timed:
            time.sleep(_LINGER_SECONDS / 5)
            with self._mutex:
                while self._waiting and self._waiting[0][0] <= time.monotonic():
                    self._close_oldest()
                if not self._waiting:
                    self._timed = False
                    return

    def _close_oldest(self) -> None:
        _, retired = self._waiting.popleft()
        self._look(retired)
        retired.close()

    @staticmethod
    def _look(retired: Retired) -> None:
        with contextlib.suppress(OSError):
            if retired.foreign():
                warn(retired.record)


lingering = _Lingering()
atexit.register(lingering.look_again)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lingering.reset)


def displaced_versions() -> list[Displaced]:
    """Every version that another program wrote and a handle took off its path, oldest first."""
    lingering.look_again()
    return on_record()
