"""Lock, write and open the files that several processes share, with the same effect on Windows as elsewhere."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable
from typing import TypeVar

from stateguard.core.system.home import make_private_folder

if sys.platform == "win32":
    import _winapi
    import msvcrt
else:
    import fcntl

T = TypeVar("T")

_DENIED_SECONDS = 3.0
_BINARY = getattr(os, "O_BINARY", 0)
_APPEND_DATA, _SHARE_ALL, _OPEN_ALWAYS = 0x4, 0x7, 4
# Windows keeps others from reading the bytes that are locked, so the lock is on one far past the content.
_LOCKED_BYTE = 1 << 30


def open_private(path: str, flags: int = os.O_RDWR, *, shared: bool = False) -> int:
    """Open a file, and create it and its folder for this user alone if they are missing. See also `open_shared`."""
    opener, flags = open_shared if shared else _open, flags | os.O_CREAT
    try:
        return opener(path, flags)
    except FileNotFoundError:
        make_private_folder(os.path.dirname(path))
        return opener(path, flags)


def _open(path: str, flags: int) -> int:
    return os.open(path, flags | _BINARY, 0o600)


def write_atomically(path: str, data: bytes) -> None:
    """Put a new private file at a path, which appears whole or not at all. Raises `OSError`."""
    unfinished = f"{path}.{os.urandom(4).hex()}.new"
    fd = open_private(unfinished, os.O_WRONLY | os.O_EXCL)
    try:
        with open(fd, "wb") as stream:
            stream.write(data)
        patiently(lambda: os.replace(unfinished, path))
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(unfinished)
        raise


def patiently(step: Callable[[], T]) -> T:
    """Windows denies access to a file while another program has it open or is deleting it. Wait a while for that."""
    deadline = time.monotonic() + _DENIED_SECONDS
    while os.name == "nt" and time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return step()
        time.sleep(0.005)
    return step()


def lock_file(fd: int, wait: float = 0) -> None:
    """Lock an open file until it is closed. Raises `BlockingIOError` if another still holds it after `wait` seconds.

    The filelock package would not do: it locks paths and not descriptors, and a hook cannot afford its import.
    """
    deadline = time.monotonic() + wait
    while not _try_lock(fd):
        if time.monotonic() >= deadline:
            raise BlockingIOError("another process has kept it locked")
        time.sleep(0.001)


if sys.platform == "win32":

    def _try_lock(fd: int) -> bool:
        position = os.lseek(fd, 0, os.SEEK_CUR)
        os.lseek(fd, _LOCKED_BYTE, os.SEEK_SET)
        try:
            msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)
        except OSError:  # Windows says that permission is denied, and Wine gives no reason
            return False
        finally:
            os.lseek(fd, position, os.SEEK_SET)
        return True

    def open_shared(path: str, flags: int) -> int:
        """Open a file that other processes append to and rename.

        `os.open` would keep them from renaming it, and would append by a seek and a separate write.
        """
        access = _winapi.GENERIC_READ | (_APPEND_DATA if flags & os.O_APPEND else 0)
        creation = _OPEN_ALWAYS if flags & os.O_CREAT else _winapi.OPEN_EXISTING
        handle = _winapi.CreateFile(path, access, _SHARE_ALL, _winapi.NULL, creation, 0, _winapi.NULL)
        return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)

else:

    def _try_lock(fd: int) -> bool:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    open_shared = _open
