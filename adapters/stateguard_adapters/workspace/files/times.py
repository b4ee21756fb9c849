"""When a file last changed."""

from __future__ import annotations

import os

#: File times come from a coarser clock than `time.time`, so they can be this much too early.
CLOCK_TICK = 0.02


def change_time(status: os.stat_result) -> float:
    """The time that no program can set back, where there is one. On Windows `st_ctime` is the time of creation."""
    return status.st_ctime if os.name == "posix" else max(status.st_ctime, status.st_mtime)


def changed_at(path: str) -> float:
    """When a file or its database log last changed. For a missing file, when the nearest folder above it did."""
    while True:
        try:
            status = os.lstat(path)
            if may_be_database(status) and os.path.exists(path + "-wal"):
                return max(change_time(status), change_time(os.lstat(path + "-wal")))
            return change_time(status)
        except (OSError, ValueError):
            if path == (path := os.path.dirname(path)):
                return 0


def may_be_database(status: os.stat_result) -> bool:
    """Whether a file has a size that SQLite's pages can add up to."""
    return status.st_size > 0 and status.st_size % 512 == 0
