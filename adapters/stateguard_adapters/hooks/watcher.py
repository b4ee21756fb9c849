"""The process that keeps saved versions and answers the hooks. The first hook starts it, and it ends when idle.

There is one for each state folder. It does one thing at a time, so a hook's work runs here just as in its own process.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import io
import json
import marshal
import os
import select
import signal
import socket
import struct
import sys
import time

from stateguard import StateguardError
from stateguard.adapter import Copies, Store, default_store_url, home, make_private_folder, open_store
from stateguard_adapters.fs.git import pin_environment
from stateguard_adapters.fs.stamps import stamp
from stateguard_adapters.fs.system import linux
from stateguard_adapters.hooks import answer, client
from stateguard_adapters.workspace.history import retention
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.scan import Scan
from stateguard_adapters.workspace.watching.watcher import Watcher

IDLE_SECONDS = 3600
#: The databases stay open this long after their last use, since the last to close one writes it through to the disk.
_OPEN_SECONDS = 2.0
_CHECK_SECONDS = 30.0
_REQUEST_SECONDS = 5
#: After this many wakes in a row with nothing to keep, a program is writing a log, and the events can wait a moment.
_BUSY_WAKES, _BUSY_SECONDS = 20, 0.02


class Server:
    """It serves one request at a time, and between them keeps the files that are saved."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener, self._socket = listener, stamp(home("watcher", "socket"))
        self._watcher, self._history = _new_watcher(), History()
        self._copies = Copies()
        self._store: Store | None = None
        self._edition, self._settings = client.edition(), _settings()
        self._asked = self._used = time.monotonic()
        self._stopping = False

    def run(self) -> None:
        """Serve until it has been idle for long, is told to stop, or its socket is gone."""
        try:
            self._loop()
        finally:
            self._close_databases()
            self._watcher.close()

    def _loop(self) -> None:
        empty_wakes, hooks, events = 0, self._listener.fileno(), self._watcher.fd
        while not self._stopping and time.monotonic() - self._asked < IDLE_SECONDS:
            is_open = time.monotonic() - self._used < _OPEN_SECONDS
            if not is_open:
                self._close_databases()
            if empty_wakes > _BUSY_WAKES:
                select.select([hooks], [], [], _BUSY_SECONDS)
            patience = _OPEN_SECONDS if is_open or self._watcher.has_saves else _CHECK_SECONDS
            ready = select.select([hooks, events], [], [], 0)[0]
            if not ready:
                empty_wakes = min(empty_wakes, _BUSY_WAKES)
                ready = select.select([hooks, events], [], [], patience)[0]
            if stamp(home("watcher", "socket")) != self._socket:
                return
            self._watcher.receive()
            empty_wakes = 0 if self._watcher.has_saves or ready != [events] else empty_wakes + 1
            self._keep_saves()
            if hooks in ready:
                with contextlib.suppress(OSError), self._listener.accept()[0] as connection:
                    self._serve(connection)

    def _keep_saves(self) -> None:
        if not self._watcher.has_saves:
            return
        self._used = time.monotonic()
        if saves := self._watcher.take_saves():
            # The next hook meets the same error, and says so.
            with contextlib.suppress(StateguardError, OSError), self._history as history:
                Scan(history, self._copies).check_saves(saves)
                retention.trim_if_due(history, self._copies)

    def _serve(self, connection: socket.socket) -> None:
        if not _is_one_of_us(connection):
            return
        connection.settimeout(_REQUEST_SECONDS)
        connection.sendall(client.READY)
        with connection.makefile("rb") as stream, contextlib.suppress(EOFError, ValueError, TypeError):
            edition, request, environment, data = marshal.loads(stream.read())
            connection.sendall(marshal.dumps(self._answer(edition, request, environment, data)))
        if self._stopping:  # the other side reads to the end, and so waits until this process has gone
            os.dup(connection.fileno())

    def _answer(self, edition: str, request: str, environment: dict[str, str], data: bytes) -> client.Answer | None:
        """Answer a hook with that hook's variables. None has the hook do its own work."""
        if request == "status":
            about = {"pid": os.getpid(), "projects": list(self._watcher.projects), "troubles": self._watcher.troubles}
            return 0, json.dumps(about), ""
        if request == "stop" or client.edition() != self._edition:  # or it has been upgraded
            self._stopping = True
            return None
        _set_environment(environment)
        try:
            return self._run_hook(request, data) if edition == self._edition and _settings() == self._settings else None
        finally:
            _set_environment({**environment, **self._settings})

    def _run_hook(self, request: str, data: bytes) -> client.Answer:
        self._asked = self._used = time.monotonic()
        self._open_databases()
        out, errors = io.StringIO(), io.StringIO()
        answer.set_deadline()
        try:
            with contextlib.redirect_stdout(out), contextlib.redirect_stderr(errors):
                status = answer.answer(request, data, self._watcher)
        finally:
            signal.alarm(0)
        return status, out.getvalue(), errors.getvalue()

    def _open_databases(self) -> None:
        if self._store is None:
            self._store = open_store(default_store_url())
            with contextlib.suppress(StateguardError):
                self._store.id()
                self._history.last_number()

    def _close_databases(self) -> None:
        self._history.close()
        if self._store:
            self._store.close()
            self._store = None
            gc.collect()
            with contextlib.suppress(AttributeError):  # glibc keeps what a command over thousands of files has needed
                ctypes.CDLL(None).malloc_trim(0)


def _new_watcher() -> Watcher:
    if linux():
        from stateguard_adapters.workspace.watching.inotify_watcher import InotifyWatcher

        return InotifyWatcher()
    from stateguard_adapters.workspace.watching.watchdog_watcher import WatchdogWatcher

    return WatchdogWatcher()


def _settings() -> dict[str, str]:
    """What must be the same for a hook as for the watcher. A hook for which it is not does its own work."""
    found = {name: value for name, value in os.environ.items() if name.startswith("GIT_CONFIG")}
    return found | {"HOME": os.path.expanduser("~"), "STATEGUARD_HOME": home()}


def _set_environment(wanted: dict[str, str]) -> None:
    present = dict(os.environ)
    for name in present.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in wanted.items() if present.get(name) != value})


def _is_one_of_us(connection: socket.socket) -> bool:
    """Whether the other side is this user's, and sees the same files. A sandboxed one must not be served outside it."""
    if sys.platform != "linux":
        return True  # only its owner can enter the socket's folder
    pid, user, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.getuid() and os.readlink(f"/proc/{pid}/ns/mnt") == os.readlink("/proc/self/ns/mnt"))


def main() -> None:
    """Serve, unless another watcher does."""
    os.closerange(3, 1024)  # an agent may wait for a pipe that the hook has passed on
    os.environ["STATEGUARD_HOME"] = home()
    os.chdir("/")
    pin_environment()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if not (release := open_store(default_store_url()).try_lock("watcher")):
        return
    path, folder = home("watcher", "socket"), os.open(make_private_folder(home("watcher")), os.O_RDONLY)
    os.fchmod(folder, 0o700)
    make_private_folder(home("approvals"))  # the shell prefix takes an empty one to mean that there is nothing to check
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(client.address(folder))
        os.chmod(path, 0o600)
        own = stamp(path)
        try:
            server = Server(listener)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(home("watcher", "failed"))
            listener.listen(64)
            server.run()
        finally:
            if stamp(path) == own:
                os.unlink(path)
            release()


if __name__ == "__main__":
    main()
