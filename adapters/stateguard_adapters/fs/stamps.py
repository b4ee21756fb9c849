"""A file's stamp: a text that differs once the file has been written. It only ever chooses which files to read."""

from __future__ import annotations

import os


def stamp_of(status: os.stat_result) -> str:
    """The inode, the size, the times and the mode, in that order."""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_mode}"


def stamp(path: str, *, follow: bool = True) -> str:
    """Empty if there is no such file."""
    try:
        return stamp_of(os.stat(path, follow_symlinks=follow))
    except (OSError, ValueError):
        return ""
