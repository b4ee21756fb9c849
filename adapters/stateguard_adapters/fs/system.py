"""Which of the two paths to take: Linux's own calls, or only what every system has."""

from __future__ import annotations

import os
import sys

_LINUX = sys.platform == "linux" and os.path.isdir("/proc/self/fd")
#: Where every write but one through a shared mapping is known to move ctime. On tmpfs, fewer do.
TRUSTED_STAT = frozenset(["ext4"])


def linux() -> bool:
    """Whether to use leases, exchanging renames, sealed memory, inotify and /proc."""
    return _LINUX and os.environ.get("STATEGUARD_PORTABLE", "0") in ("", "0")


def file_system(device: int) -> str:
    """The type of the file system on a device, such as `ext4`; empty if it cannot be told."""
    if linux():
        wanted = f"{os.major(device)}:{os.minor(device)}".encode()
        with open("/proc/self/mountinfo", "rb") as mounts:
            for fields in map(bytes.split, mounts):
                if fields[2] == wanted:
                    return os.fsdecode(fields[fields.index(b"-", 6) + 1])
    return ""
