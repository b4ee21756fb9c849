"""The store of kept content: each version once, under its digest, in `displaced/copies` in the state folder.

A large file is stored in parts, so that a small write to it costs one part and not another copy.
"""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Collection, Iterable, Iterator
from hashlib import sha256

from stateguard import limits
from stateguard.adapter import digest, home, write_atomically

LARGEST = limits.COPIED_FILE_BYTES
PART_BYTES = 1 << 18
_PARTS = ".parts"
_BINARY = getattr(os, "O_BINARY", 0)
_held: dict[tuple[int, int], int] = {}
_READ = os.O_RDONLY | _BINARY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)


def parts_of(path: str) -> Iterator[bytes]:
    """The bytes of a regular file, or where a link points, a part at a time. Raises `OSError`."""
    if stat.S_ISLNK(os.lstat(path).st_mode):
        yield os.fsencode(os.readlink(path))
        return
    fd = _held.get(_inode(os.lstat(path))) or os.open(path, _READ)
    status = os.fstat(fd)
    if is_held := _must_stay_open(fd, status):
        _held[_inode(status)] = fd
    try:
        # A file that grows without end must not keep the reader going.
        for start in range(0, status.st_size + 1, PART_BYTES):
            if part := os.pread(fd, PART_BYTES, start) if is_held else os.read(fd, PART_BYTES):
                yield part
    finally:
        if not is_held:
            os.close(fd)


def _must_stay_open(fd: int, status: os.stat_result) -> bool:
    """Whether a file may be a database that this process has open. To close it would drop its locks."""
    if _inode(status) in _held:
        return True
    if status.st_size % 512 or not status.st_size or not os.path.isdir("/dev/fd"):
        return False
    for other in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            if other != fd and _inode(os.fstat(other)) == _inode(status):
                return True
    return False


def _inode(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def content_of(path: str) -> bytes | None:
    """The same in one piece. None for anything else than a file or a link, or if it is too large."""
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        if (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)) and status.st_size <= LARGEST:
            return b"".join(parts_of(path))
    return None


class Kept:
    """The history says which copies are still needed, and `sweep` deletes the rest."""

    def __init__(self, *, copying: bool = True) -> None:
        self.folder = home("displaced", "copies")
        #: Without it, content is only hashed.
        self.copying = copying
        self.written = 0

    def path(self, wanted: str) -> str:
        """Where the copy of a digest lies, if it is stored in one piece."""
        return self.folder + os.sep + wanted.removeprefix("sha256:")

    def has(self, wanted: str, size: int) -> bool:
        """Whether there is a copy that looks whole."""
        if _size(self.path(wanted)) == size:
            return True
        return size > PART_BYTES and sum(max(_size(self.path(part)), 0) for part in self._parts(wanted)) == size

    def read(self, wanted: str) -> bytes | None:
        """A copy. None if it is missing or damaged."""
        if not wanted.startswith("sha256:"):
            return None
        data = content_of(self.path(wanted))
        if data is None and (parts := self._parts(wanted)):
            data = b"".join(content_of(self.path(part)) or b"" for part in parts)
        return data if data is not None and digest(data) == wanted else None

    def add(self, data: bytes) -> str:
        """Store content in one piece, and return its digest. Raises `OSError`."""
        found = digest(data)
        if self.copying and content_of(self.path(found)) != data:
            self._write(self.path(found), data)
        return found

    def add_parts(self, parts: Iterable[bytes]) -> tuple[str, int]:
        """Store content that comes a part at a time, and return its digest and size. Raises `OSError`."""
        whole, size, names = sha256(), 0, []
        for part in parts:
            whole.update(part)
            size += len(part)
            names.append(self.add(part))
        found = "sha256:" + whole.hexdigest() if names else self.add(b"")
        if self.copying and len(names) > 1:
            self._write(self.path(found) + _PARTS, " ".join(names).encode())
        return found, size

    def pin(self, wanted: str) -> str | None:
        """The path of a copy in one piece, which a person can open. None if there is no copy."""
        if not os.path.isfile(self.path(wanted)) and (data := self.read(wanted)) is not None:
            with contextlib.suppress(OSError):
                self.add(data)
        return self.path(wanted) if os.path.isfile(self.path(wanted)) else None

    def sizes(self) -> dict[str, int]:
        """The size of each file in the store, by name."""
        try:
            with os.scandir(self.folder) as listing:
                return {entry.name: _size(entry.path) for entry in listing}
        except OSError:
            return {}

    def names(self, wanted: str, present: Collection[str]) -> list[str]:
        """Those of the store's files that hold a digest."""
        name = wanted.removeprefix("sha256:")
        parts = self._parts(wanted) if name + _PARTS in present else []
        return [n for n in (name, name + _PARTS, *(p.removeprefix("sha256:") for p in parts)) if n in present]

    def sweep(self, names: Iterable[str]) -> None:
        """Delete files of the store."""
        for name in names:
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(self.folder, name))

    def _parts(self, wanted: str) -> list[str]:
        listed = (content_of(self.path(wanted) + _PARTS) or b"").decode(errors="replace").split()
        return [name for name in listed if name.removeprefix("sha256:").isalnum()]

    def _write(self, path: str, data: bytes) -> None:
        write_atomically(path, data)
        self.written += len(data)


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return -1
