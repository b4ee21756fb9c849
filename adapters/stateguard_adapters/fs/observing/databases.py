"""Read a SQLite database's files without dropping the locks of this process's own connections to it.

To close any descriptor of a file frees all the POSIX locks that the process has on it. Another program could then write
in the middle of a transaction, and corrupt the database. So such a descriptor is parked, and the next read uses it.
"""

from __future__ import annotations

import contextlib
import os
import sys

from stateguard_adapters.fs.paths import Folder

# How a database begins, and how the `-shm` file does that holds its locks in WAL mode.
_HEADERS = (b"SQLite format 3\0", (3007000).to_bytes(4, sys.byteorder))
_SMALLEST_PAGE = 512
#: By device and inode.
_parked: dict[tuple[int, int], list[int]] = {}


def reuse(status: os.stat_result) -> int | None:
    """A parked descriptor of this file, set to its start."""
    with contextlib.suppress(LookupError):
        fd = _parked[status.st_dev, status.st_ino].pop()
        os.lseek(fd, 0, os.SEEK_SET)
        return fd
    return None


def is_parked(folder: Folder, name: str) -> bool:
    """Whether an entry may have a descriptor to reuse. While none is parked, this makes no system call."""
    status = folder.status(name) if _parked else None
    return status is not None and (status.st_dev, status.st_ino) in _parked


def close(fd: int, status: os.stat_result) -> None:
    """Close a descriptor that was opened for reading, or park it."""
    if status.st_size and not status.st_size % _SMALLEST_PAGE and _is_open_database(fd, status):
        _parked.setdefault((status.st_dev, status.st_ino), []).append(fd)
    else:
        os.close(fd)


def _is_open_database(fd: int, status: os.stat_result) -> bool:
    with contextlib.suppress(OSError):
        if os.name == "posix" and os.pread(fd, 16, 0).startswith(_HEADERS):
            ours = {fd, *_parked.get((status.st_dev, status.st_ino), ())}
            return any(_leads_to(other, status) for other in set(map(int, os.listdir("/dev/fd"))) - ours)
    return False


def _leads_to(fd: int, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.fstat(fd), status)
    except OSError:
        return False
