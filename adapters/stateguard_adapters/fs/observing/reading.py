"""Turn one entry of a folder into facets. Nothing here follows a link or waits on a FIFO or a device."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from hashlib import sha256

from stateguard import limits
from stateguard.adapter import Copies, digest
from stateguard_adapters.fs.observing import databases
from stateguard_adapters.fs.paths import CAREFULLY, SWAPPED, Folder

Facets = dict[str, str]
#: Facets, and the bytes behind those that are small enough to keep. Both are empty for an absent entry.
Reading = tuple[Facets, dict[str, bytes]]

MOST_KEPT_BYTES = limits.FILE_CONTENT_BYTES
_CHUNK = 1 << 20
_TRIES = 200

_TYPES = {stat.S_IFDIR: b"directory", stat.S_IFIFO: b"fifo", stat.S_IFSOCK: b"socket"}
#: The digest of each fixed word that a facet can hold.
WORDS = {word: digest(word) for word in (b"file", b"symlink", b"device", b"yes", b"no", *_TYPES.values())}
FILE, FOLDER, SYMLINK, YES = WORDS[b"file"], WORDS[b"directory"], WORDS[b"symlink"], WORDS[b"yes"]

#: Told of long work as it goes, in entries and bytes, by whichever thread does it.
progress: ContextVar[Callable[[int, int], None] | None] = ContextVar("stateguard_progress", default=None)


def read_entry(folder: Folder, name: str, keep: int = MOST_KEPT_BYTES) -> Reading:
    """Read whatever has this name now."""
    for _ in range(_TRIES):
        status = folder.status(name)
        if status is None:
            return {}, {}
        try:
            if stat.S_ISLNK(status.st_mode):
                return link_reading(folder.link_text(name))
            if not stat.S_ISREG(status.st_mode):
                return read_open(-1, status)
            fd = databases.reuse(status) or folder.open(name)
        except BlockingIOError:  # its holder has just been asked to give up a lease
            time.sleep(0.01)
            continue
        except OSError as error:
            if error.errno in SWAPPED:
                continue
            raise
        return read_and_close(fd, os.fstat(fd), keep)
    raise OSError(errno.EBUSY, "another program keeps it locked or keeps replacing it")


def link_reading(text: str) -> Reading:
    target = os.fsencode(text)
    return {"type": SYMLINK, "target": digest(target)}, {"type": b"symlink", "target": target}


def read_and_close(fd: int, status: os.stat_result, keep: int) -> Reading:
    try:
        return read_open(fd, status, keep)
    finally:
        databases.close(fd, status)


def read_open(fd: int, status: os.stat_result, keep: int = MOST_KEPT_BYTES) -> Reading:
    """Read a newly opened descriptor. It is not touched unless it is a regular file."""
    mode, size = status.st_mode, status.st_size
    if not stat.S_ISREG(mode):
        word = _TYPES.get(stat.S_IFMT(mode), b"device")
        return {"type": WORDS[word]}, {"type": word}
    content = os.read(fd, size + 1) if size <= keep else b""
    if size <= keep and len(content) == size:
        return file_reading(mode, digest(content), content)
    return file_reading(mode, *_stream(fd, content, size, keep))


def file_reading(mode: int, content_digest: str, content: bytes | None) -> Reading:
    executable = b"yes" if mode & 0o111 else b"no"
    texts = {"type": b"file", "executable": executable}
    if content is not None:
        texts["content"] = content
    return {"type": FILE, "executable": WORDS[executable], "content": content_digest}, texts


def _stream(fd: int, start: bytes, size: int, keep: int) -> tuple[str, bytes | None]:
    """Hash the rest of a file that is too large to keep, or not of the size that it claimed."""
    hashed, kept = sha256(start), bytearray(start) if size <= keep else None
    for chunk in chunks(fd, size):
        hashed.update(chunk)
        if kept is not None:
            kept += chunk
            kept = kept if len(kept) <= keep else None
    return "sha256:" + hashed.hexdigest(), None if kept is None else bytes(kept)


def chunks(fd: int, size: int) -> Iterator[bytes]:
    """The rest of a file that should have about `size` bytes. A writer cannot keep this going for ever."""
    allowed, report = 2 * size + 4 * MOST_KEPT_BYTES, progress.get()
    while chunk := os.read(fd, _CHUNK):
        if (allowed := allowed - len(chunk)) < 0:
            raise OSError(errno.EFBIG, "it keeps growing while it is read")
        if report:
            report(0, len(chunk))
        yield chunk


def parts_of(path: str) -> Iterator[bytes]:
    """The bytes of a regular file, or where a link points, in the parts that `Copies` stores. Raises `OSError`."""
    if stat.S_ISLNK((status := os.lstat(path)).st_mode):
        yield os.fsencode(os.readlink(path))
        return
    fd = databases.reuse(status) or os.open(path, os.O_RDONLY | CAREFULLY)
    status = os.fstat(fd)
    try:
        # A file that grows without end must not keep the reader going.
        for _ in range(0, status.st_size + 1, Copies.PART_BYTES):
            if part := os.read(fd, Copies.PART_BYTES):
                yield part
    finally:
        databases.close(fd, status)


def content_of(path: str) -> bytes | None:
    """The same in one piece. None for anything else than a file or a link, or if it is too large to copy."""
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK) and status.st_size <= limits.COPIED_FILE_BYTES:
            return b"".join(parts_of(path))
    return None


def write_all(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


def copy_content(source: int, destination: int) -> None:
    os.lseek(source, 0, os.SEEK_SET)
    for chunk in chunks(source, os.fstat(source).st_size):
        write_all(destination, chunk)


def reread(fd: int, keep: int = 0) -> Reading:
    """Read a regular file from its start, wherever its descriptor stands."""
    os.lseek(fd, 0, os.SEEK_SET)
    return read_open(fd, os.fstat(fd), keep)
