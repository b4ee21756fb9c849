"""Locks between the processes of one machine. The kernel frees them when their holder dies."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from hashlib import sha256

from stateguard.core.errors import Unverifiable
from stateguard.core.system.files import lock_file, open_private, patiently

_open: set[int] = set()


def _close_inherited() -> None:
    """A forked child shares its parent's locks, and would keep them alive."""
    while _open:
        os.close(_open.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)


class FileLocks:
    """One file for each lock that is held, removed on release."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def _path(self, name: str) -> str:
        return f"{self._folder}{os.sep}{sha256(name.encode(errors='surrogatepass')).hexdigest()[:32]}.lock"

    def try_lock(self, name: str, note: str = "") -> Callable[[], None] | None:
        """See `Store.try_lock`."""
        path, pid = self._path(name), os.getpid()
        try:
            fd = self._take(path)
        except BlockingIOError:
            return None
        except OSError as error:
            message = f"cannot take a lock in {self._folder}: {error.strerror}"
            raise Unverifiable(message, code="store_unavailable") from error
        if note:
            with contextlib.suppress(OSError):
                os.write(fd, note.encode())

        def release() -> None:
            if os.getpid() != pid:
                return
            if os.name == "nt":  # it deletes no file that is open, so the next holder's is safe
                _close(fd)
            with contextlib.suppress(OSError):
                os.unlink(path)
            if os.name != "nt":
                _close(fd)

        return release

    def _take(self, path: str) -> int:
        while True:
            fd = patiently(lambda: open_private(path))  # its last holder may be deleting it
            _open.add(fd)
            try:
                lock_file(fd)
                status = os.fstat(fd)
                if status.st_nlink:  # otherwise its last holder removed it after we opened it
                    if status.st_size:
                        os.ftruncate(fd, 0)
                    return fd
            except BaseException:
                _close(fd)
                raise
            _close(fd)

    def lock_note(self, name: str) -> str:
        """See `Store.lock_note`."""
        try:
            with open(self._path(name), "rb") as stream:
                return stream.read(256).decode(errors="replace")
        except OSError:
            return ""


def _close(fd: int) -> None:
    _open.discard(fd)
    os.close(fd)
