"""Times that say which of two things came first, whatever is done to the machine's clock."""

from __future__ import annotations

import contextlib
import os
import time

from stateguard.core.system.files import lock_file, open_private
from stateguard.core.system.home import home

_TICK = 1e-6
# The holder of the lock may be a process that a person has suspended.
_LOCK_SECONDS = 0.1
_YEAR_3000 = 32503680000.0
#: By file, the latest time that this process gave out. It keeps order where the file cannot be used.
_latest: dict[str, float] = {}


def ordered_time() -> float:
    """`time.time()`, but always later than every earlier result, in any process with the same state folder.

    While the clock is behind a time already given out, results advance by a microsecond each. So compare them for
    order, and take durations and ages from the `time` module.
    """
    path = home("clock")
    try:
        fd = open_private(path)
    except OSError:
        return _next(path, b"")
    try:
        if _parse(stored := os.read(fd, 32)) >= time.time():  # the file is a counter now, so it needs a lock
            with contextlib.suppress(BlockingIOError):
                lock_file(fd, _LOCK_SECONDS)
            os.lseek(fd, 0, os.SEEK_SET)
            stored = os.read(fd, 32)
        now = _next(path, stored)
        with contextlib.suppress(OSError):
            os.lseek(fd, 0, os.SEEK_SET)
            os.write(fd, b"%-32a" % now)
        return now
    except OSError:
        return _next(path, b"")
    finally:
        os.close(fd)


def as_ordered(moment: float) -> float:
    """A caller's recent time, which may be from `time.time()`, made comparable with `ordered_time()`."""
    latest = _stored()
    # A clock that was set back says nothing of order, so its reading counts as the present.
    return latest if moment <= time.time() < latest - 1 else moment


def _stored() -> float:
    path = home("clock")
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as stream:
        return max(_parse(stream.read(32)), _latest.get(path, 0))
    return _latest.get(path, 0)


def _next(path: str, stored: bytes) -> float:
    now = _latest[path] = max(time.time(), _parse(stored) + _TICK, _latest.get(path, 0) + _TICK)
    return now


def _parse(stored: bytes) -> float:
    try:
        return value if 0 < (value := float(stored)) < _YEAR_3000 else 0
    except ValueError:
        return 0
