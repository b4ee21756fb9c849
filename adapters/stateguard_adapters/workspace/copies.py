"""Copies of files, each stored once under the digest of its content, in `displaced/copies` in the state folder."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from hashlib import sha256

from stateguard import limits
from stateguard.adapter import home, make_private_folder
from stateguard_adapters.fs.observing.reading import chunks, write_all

LARGEST = limits.COPIED_FILE_BYTES
MOST_BYTES = limits.COPIES_BYTES
SECONDS = 7 * 86400
_TRIM_SECONDS = 600
_TRIM_BYTES = 32 << 20
_BINARY = getattr(os, "O_BINARY", 0)
_READ = os.O_RDONLY | _BINARY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)


def content_of(path: str) -> bytes | None:
    """The bytes of a regular file, or where a link points. None for anything else, or if it is too large."""
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return os.fsencode(os.readlink(path))
        if not stat.S_ISREG(status.st_mode) or status.st_size > LARGEST:
            return None
        fd = os.open(path, _READ)
        try:
            return b"".join(chunks(fd, status.st_size))
        finally:
            os.close(fd)
    except OSError:
        return None


class Copies:
    """One folder of copies. To trim it leaves the others in the state folder alone."""

    def __init__(self, name: str = "copies") -> None:
        self.folder = home("displaced", name)
        self._written = 0

    def path(self, digest: str) -> str:
        """Where the copy of a digest lies, if there is one."""
        return self.folder + os.sep + digest.removeprefix("sha256:")

    def has(self, digest: str) -> bool:
        """Whether there is such a copy."""
        return os.path.isfile(self.path(digest))

    def read(self, digest: str | None) -> bytes | None:
        """A copy. None if it is missing or damaged."""
        data = content_of(self.path(digest)) if digest else None
        return data if data is not None and "sha256:" + sha256(data).hexdigest() == digest else None

    def add(self, digest: str, data: bytes) -> None:
        """Store content under its digest, or renew the copy that is there. Raises `OSError`."""
        path = self.path(digest)
        with contextlib.suppress(FileNotFoundError):
            if os.path.getsize(path) == len(data):
                return os.utime(path)
        write_whole(path, data)
        self._written += len(data)

    def take(self, digest: str, source: Copies) -> None:
        """Hold a copy that another folder has, where it can be without using more space. Raises `OSError`."""
        make_private_folder(self.folder)
        try:
            os.link(source.path(digest), self.path(digest))
            self._written += os.path.getsize(self.path(digest))
            os.utime(self.path(digest))
        except OSError:
            if (data := source.read(digest)) is None:
                raise
            self.add(digest, data)

    def trim(self, seconds: float = SECONDS) -> None:
        """Now and then, delete what is too old, and then the oldest copies until the rest fit."""
        mark, now = os.path.join(self.folder, "trimmed"), time.time()
        with contextlib.suppress(OSError):
            if self._written < _TRIM_BYTES and abs(now - os.path.getmtime(mark)) < _TRIM_SECONDS:
                return
        with contextlib.suppress(OSError), os.scandir(self.folder) as listing:
            found = sorted(((entry.stat(), entry.path) for entry in listing), key=lambda pair: -pair[0].st_mtime)
            total = 0
            for status, path in found:
                total += max(status.st_size, 4096)
                if total > MOST_BYTES or now - status.st_mtime > seconds:
                    os.unlink(path)
            write_whole(mark, b"")


def write_whole(path: str, data: bytes) -> None:
    """Write a private file, which appears whole or not at all."""
    unfinished, flags = f"{path}.{os.urandom(4).hex()}.new", os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY
    try:
        fd = os.open(unfinished, flags, 0o600)
    except FileNotFoundError:
        make_private_folder(os.path.dirname(path))
        fd = os.open(unfinished, flags, 0o600)
    try:
        try:
            write_all(fd, data)
        finally:
            os.close(fd)
        os.replace(unfinished, path)
    except BaseException:
        os.unlink(unfinished)
        raise
