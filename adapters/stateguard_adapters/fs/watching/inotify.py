"""Linux's inotify, with nothing in between: when a write has returned, its event can be read.

watchdog will not do here, since it hands events over from a thread: that none has come yet proves nothing.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import struct
import termios
from collections.abc import Iterator

MODIFY, ATTRIB, CLOSE_WRITE = 0x2, 0x4, 0x8
MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x40, 0x80, 0x100, 0x200
DELETE_SELF, MOVE_SELF, UNMOUNT, OVERFLOW, IGNORED = 0x400, 0x800, 0x2000, 0x4000, 0x8000
IS_FOLDER = 0x40000000
_DONT_FOLLOW, _MASK_ADD = 0x02000000, 0x20000000

_HEADER = struct.Struct("iIII")
_READ_BYTES = 1 << 20
_libc = ctypes.CDLL(None, use_errno=True)


class Inotify:
    """One queue of events."""

    def __init__(self) -> None:
        self.fd = _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))

    def add(self, path: str, mask: int) -> int:
        """Watch an inode, and return the number that its events carry."""
        return _checked(_libc.inotify_add_watch(self.fd, os.fsencode(path), mask | _DONT_FOLLOW | _MASK_ADD))

    def events(self) -> Iterator[tuple[int, int, str]]:
        """The watch, mask and name of each event that is queued now. Later ones cannot keep this going.

        Equal events come once: a program can write to its logs faster than each write could be judged.
        """
        (queued,) = struct.unpack("i", fcntl.ioctl(self.fd, termios.FIONREAD, bytes(4)))
        found: dict[tuple[int, int, bytes], None] = {}
        while queued > 0:
            data, offset = os.read(self.fd, _READ_BYTES), 0
            queued -= len(data)
            while offset < len(data):
                watch, mask, _, length = _HEADER.unpack_from(data, offset)
                offset += _HEADER.size + length
                found[watch, mask, data[offset - length : offset]] = None
        for watch, mask, name in found:
            yield watch, mask, os.fsdecode(name.rstrip(b"\0"))

    def close(self) -> None:
        os.close(self.fd)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
