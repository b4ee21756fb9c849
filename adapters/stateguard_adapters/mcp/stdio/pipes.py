"""Lines in and out of file descriptors."""

from __future__ import annotations

import contextlib
import os
import select
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from stateguard import limits
from stateguard_adapters.mcp.wire.messages import BadMessage, Message, from_client, guess_id, too_large

_CHUNK = 1 << 16
_EDGE = 500


class Oversized(NamedTuple):
    """What is left of a line beyond the limit: its two ends, where its id may be."""

    ends: bytes


def read_lines(fd: int) -> Iterator[bytes | Oversized]:
    """Each line that is not blank, until the other side closes. Memory stays bounded whatever comes."""
    with contextlib.suppress(OSError), open(fd, "rb", _CHUNK, closefd=False) as pipe:
        if sys.platform != "win32":
            os.set_blocking(fd, True)  # it may have been handed over in the other mode
        while line := pipe.readline(limits.MESSAGE_BYTES + 1):
            if len(line := line.removesuffix(b"\n")) > limits.MESSAGE_BYTES:
                start, end = line[:_EDGE], line[-_EDGE:]
                while line and not line.endswith(b"\n"):
                    line = pipe.readline(_CHUNK)
                    end = (end + line)[-_EDGE:]
                yield Oversized(start + end)
            elif line and not line.isspace():
                yield line
            del line  # a large one would be held while the next arrives


def read_client(fd: int, reply: Callable[[Message], object]) -> Iterator[Message]:
    """Each message of a client. What is no message is answered through `reply`, with the reason."""
    for line in read_lines(fd):
        try:
            if isinstance(line, Oversized):
                raise too_large(guess_id(line.ends))
            yield from_client(line)
        except BadMessage as fault:
            reply(fault.reply)


def write_line(fd: int, line: bytes) -> None:
    """Write a line with one call if it is short, and without copying it if it is long."""
    if len(line) > _CHUNK:
        _write_all(fd, line)
        line = b""
    _write_all(fd, line + b"\n")


def _write_all(fd: int, data: bytes | memoryview) -> None:
    while data:
        try:
            written = os.write(fd, data)
            data = memoryview(data)[written:] if written < len(data) else b""
        except BlockingIOError:
            poll = select.poll()  # select() fails on descriptors above 1023
            poll.register(fd, select.POLLOUT)
            poll.poll()


class Outbox:
    """Writes in order and never waits: at once while the pipe has room, or else from a thread. Owns the descriptor."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._direct = sys.platform != "win32" and not os.environ.get("STATEGUARD_PORTABLE")
        if self._direct:
            os.set_blocking(fd, False)
        self._lock = threading.Lock()
        self._queue: deque[bytes] = deque()
        self._closed = False
        #: The bytes that the reader has yet to take.
        self.backlog = 0

    def put(self, data: bytes) -> None:
        with self._lock:
            if self._closed:
                return
            if self._direct and not self._queue:
                try:
                    data = data[os.write(self._fd, data) :]
                except BlockingIOError:
                    pass
                except OSError:  # the reader has gone, which its own end reports
                    return
            if data:
                self._queue.append(data)
                self.backlog += len(data)
                if len(self._queue) == 1:
                    threading.Thread(target=self._flush, name="stateguard-outbox", daemon=True).start()

    def close(self) -> None:
        """Close the pipe once all that was put has been written."""
        with self._lock:
            if not self._closed and not self._queue:
                os.close(self._fd)
            self._closed = True

    def _flush(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                _write_all(self._fd, self._queue[0])
            with self._lock:
                self.backlog -= len(self._queue.popleft())
                if not self._queue:
                    if self._closed:
                        os.close(self._fd)
                    return
