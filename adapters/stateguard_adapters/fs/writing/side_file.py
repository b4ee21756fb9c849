"""The spare name beside a user's file: new content waits under it, and the old version leaves through it."""

from __future__ import annotations

import atexit
import contextlib
import errno
import os
import stat
import threading
import time
from collections import deque

from stateguard import Unverifiable
from stateguard.adapter import home, patiently, visible
from stateguard_adapters.fs.observing.reading import MOST_KEPT_BYTES, Reading, copy_content, read_entry, reread
from stateguard_adapters.fs.paths import Folder, Place
from stateguard_adapters.fs.writing.displaced import Record, before_listing, tidy, warn
from stateguard_adapters.fs.writing.leases import has_writer
from stateguard_adapters.fs.writing.renames import SPARE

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
before_listing.append(lingering.look_again)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lingering.reset)


class SideFile:
    """On exit the name is free again. What it held is added to `retired` if anyone else could have opened it."""

    def __init__(self, place: Place, known: list[str], retired: list[Retired], store_known: bool) -> None:
        self.record = Record.new(place.path, known)
        self.name = self.record.side
        self._folder = place.folder
        self._retired = retired
        self._store_known = store_known

    def __enter__(self) -> SideFile:
        tidy()
        try:
            self._in_use = self.record.write()
        except OSError as error:
            message = f"cannot keep replaced versions in {home('displaced')}: {error.strerror}"
            raise Unverifiable(visible(message), code="store_unavailable") from error
        return self

    def __exit__(self, *_: object) -> None:
        try:
            stored = self._clear()
        finally:
            os.close(self._in_use)
        if not stored:
            self.record.drop()

    def expose(self) -> None:
        """Call this before anything that has had the user's name comes under this one."""
        self.record.exposed = True
        self.record.update(self._in_use)

    def _clear(self) -> bool:
        """Free the name. True if the state folder now holds a version for this record."""
        folder, status = self._folder, self._folder.status(self.name)
        if folder.status(self.name + SPARE):  # an exchange in pieces was cut short
            if status is None:
                return True  # the sweep fetches it
            patiently(lambda: folder.unlink(self.name + SPARE))  # a second name would stop all later writes
        if status is None:
            return os.path.lexists(self.record.recent)
        regular = stat.S_ISREG(status.st_mode)
        if not self.record.exposed or (regular and status.st_nlink > 1):  # it lives on under its other name
            folder.unlink(self.name)
            return False
        can_linger = regular and os.name == "posix"
        may_go = regular and not (can_linger or self._store_known)
        if may_go and self.record.knows(read_entry(folder, self.name, 0)[0]):
            folder.unlink(self.name)  # it may hold secrets, and Windows cannot keep a deleted file open instead
            return False
        moved = (self._store_known or not can_linger) and self._rename_into_state_folder()
        if moved or not can_linger:
            if not moved:
                self.record.take(os.path.join(folder.path, self.name))
            self._retired.append(Retired(self.record))
            return True
        self._retired.append(Retired(self.record, folder.open(self.name)))
        stored = self._unlink_if_known()
        lingering.add(self._retired[-1])
        return stored

    def _rename_into_state_folder(self) -> bool:
        try:
            os.replace(self._folder.at(self.name), self.record.recent, src_dir_fd=self._folder.fd)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            return False
        return True

    def _unlink_if_known(self) -> bool:
        """Another program's version must be safe on disk before its last name goes."""
        known = self.record.knows(read_entry(self._folder, self.name, 0)[0])
        if not known:
            with open(self._folder.open(self.name), "rb", buffering=0) as stream:
                save_copy(stream.fileno(), self.record.recent)
        self._folder.unlink(self.name)
        return not known
