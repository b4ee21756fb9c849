"""When an agent last ran the hook: the time of an empty file, which `stateguard status` holds against its use."""

from __future__ import annotations

import contextlib
import os

from stateguard.adapter import home, open_private, quoted


def mark(agent: str) -> None:
    """Record that the hook runs now, or has just been installed."""
    with contextlib.suppress(OSError):  # the check that follows says what is wrong with the state folder
        os.close(open_private(path := home("hook-runs", quoted(agent))))
        os.utime(path)


def last_run(agent: str) -> float | None:
    """The time of the latest mark."""
    try:
        return os.stat(home("hook-runs", quoted(agent))).st_mtime
    except OSError:
        return None
