"""Hand a hook's work to the watcher, which has everything imported already. Each call pays for the imports here."""

from __future__ import annotations

import marshal
import os
import sys
import time

from stateguard.adapter import home, make_private_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket as _socket
else:
    import _socket  # `socket` would build several enums

#: The exit status, the output and the error output.
Answer = tuple[int, str, str]

SWITCH = "STATEGUARD_WATCHER"
READY = b"."
_READY_SECONDS = 2
_ANSWER_SECONDS = 52
_START_SECONDS = 5
#: After a watcher has failed to start, hooks do without one for this long.
_PAUSE_SECONDS = 600


def why_off() -> str | None:
    """Why no watcher is used, if none is."""
    if os.environ.get(SWITCH) == "0":
        return f"{SWITCH} is 0"
    return None if hasattr(_socket, "AF_UNIX") and hasattr(os, "posix_spawn") else "this system cannot run it"


def edition() -> str:
    """What tells this installation from another, and from itself after an upgrade."""
    return f"{__file__} {os.stat(__file__).st_mtime_ns}"


def address(folder: int) -> str:
    """The socket in the watcher's open folder. Its whole path may be longer than an address can be."""
    return f"/proc/self/fd/{folder}/socket" if sys.platform == "linux" else home("watcher", "socket")


def ask(request: str, data: bytes = b"", *, start: bool = False) -> Answer | None:
    """The watcher's answer. None if the caller must do the work itself. With `start`, one is started if none runs."""
    if why_off():
        return None
    try:
        try:
            connection = _connect()
        except (FileNotFoundError, ConnectionRefusedError):
            if not start or (started := _start()) is None:
                return None
            connection = started
        try:
            return _exchange(connection, marshal.dumps((edition(), request, dict(os.environ), data)))
        finally:
            connection.close()
    except (OSError, EOFError, ValueError):
        return None


def _connect() -> _socket.socket:
    folder = os.open(home("watcher"), os.O_RDONLY)
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        if (status := os.fstat(folder)).st_uid != os.getuid() or status.st_mode & 0o022:
            raise PermissionError("another user could have put a socket there")
        connection.settimeout(_READY_SECONDS)
        connection.connect(address(folder))
    except OSError:
        connection.close()
        raise
    finally:
        os.close(folder)
    return connection


def _exchange(connection: _socket.socket, request: bytes) -> Answer | None:
    """Nothing is sent until the watcher is ready, so one that is busy or stopped never acts on it later."""
    if connection.recv(1) != READY:
        return None
    connection.settimeout(_ANSWER_SECONDS)
    connection.sendall(request)
    connection.shutdown(_socket.SHUT_WR)
    parts = []
    while part := connection.recv(1 << 16):
        parts.append(part)
    answer: Answer | None = marshal.loads(b"".join(parts))
    return answer


def _start() -> _socket.socket | None:
    """Start a watcher and connect to it. The hook waits, or a save during the first command would not be kept."""
    failed = os.path.join(make_private_folder(home("watcher")), "failed")
    if os.path.exists(failed) and abs(time.time() - os.path.getmtime(failed)) < _PAUSE_SECONDS:
        return None
    command = [sys.executable, "-P", "-m", "stateguard_adapters.hooks.watcher"]
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1, 2)]
    child: int | None = os.posix_spawn(sys.executable, command, os.environ, file_actions=quiet, setsid=True)
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        try:
            return _connect()
        except (FileNotFoundError, ConnectionRefusedError):
            time.sleep(0.01)
        if child and (ended := os.waitpid(child, os.WNOHANG))[0]:
            if ended[1]:
                break
            child = None  # another hook's watcher was first
    with open(failed, "ab"):
        os.utime(failed)
    return None
