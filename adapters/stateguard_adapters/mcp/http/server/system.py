"""What a listening proxy needs of the operating system: its socket, enough file descriptors, and a steady heap."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import errno
import socket
import sys
from typing import Any

from stateguard import Misuse
from stateguard_adapters.mcp.wire.stderr import tell_seldom

_DESCRIPTORS = 16384
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


class _Listening(socket.socket):
    """After such an error asyncio pauses for a second, but first repeats it for each place in the backlog."""

    _just_failed = False

    def accept(self) -> tuple[socket.socket, Any]:
        if self._just_failed:
            self._just_failed = False
            raise BlockingIOError
        try:
            return super().accept()
        except OSError as error:
            self._just_failed = error.errno in _EXHAUSTED
            raise


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        bound = _Listening(fileno=socket.create_server((host.strip("[]"), port), family=family, backlog=2048).detach())
    except (OSError, TypeError) as error:
        raise Misuse(f"cannot listen on {host}:{port}: {error}") from None
    # Connections inherit these. Without the first, a reply's second packet waits 40 ms for an acknowledgement;
    # without the second, a silent stream to a machine that has vanished stays open for good.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return bound


def report_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """An exception handler for the event loop, which would print a traceback for each connection that has to wait."""
    error = context.get("exception")
    if isinstance(error, OSError) and error.errno in _EXHAUSTED:
        tell_seldom(f"new connections have to wait: {error.strerror}. If it lasts, raise the limit (ulimit -n)")
    else:
        loop.default_exception_handler(context)


def allow_descriptors() -> None:
    """Raise the limit on open files. Each request takes two, so 1,024 would run out before any limit of ours."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
        if 0 <= soft < wanted:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def steady_the_heap() -> None:
    """Change two habits of glibc's allocator that make a busy process grow while its live data does not.

    It gives threads heaps of their own, and as calls move between threads, each heap grows to the most that it has ever
    held. And it serves asyncio's read buffers from the heap, where each is cut down to its message and leaves a gap.
    """
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError, OSError):  # another C library
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_ARENA_MAX, 1)
            mallopt(_M_MMAP_THRESHOLD, 128 << 10)
