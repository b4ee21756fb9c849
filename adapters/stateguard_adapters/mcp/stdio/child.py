"""A server that runs as a child process, and everything that it starts in turn."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import IO

from stateguard import Unverifiable, limits
from stateguard.adapter import visible
from stateguard_adapters.mcp.stdio.pipes import Outbox, Oversized, read_lines
from stateguard_adapters.mcp.wire.messages import Message, too_large
from stateguard_adapters.mcp.wire.upstream import Upstream

_GRACE_SECONDS = 1.5
_MOST_BACKLOG = 4 * limits.MESSAGE_BYTES
# Outlives a proxy that is killed outright, sees its pipe close, and ends the server's process group.
_KEEPER = 'read _; kill -s TERM -- "-$1" || exit; sleep 1; kill -s KILL -- "-$1"'


class Child(Upstream):
    """A server's process. It starts at once, to load while the proxy does. Its stderr is ours unless one is given."""

    def __init__(self, command: Sequence[str], stderr: IO[bytes] | None = None) -> None:
        super().__init__()
        (its_input, own_output), (self._input, its_output) = os.pipe(), os.pipe()
        try:
            program, words = _resolved(command)
            self._process = subprocess.Popen(
                words, executable=program, stdin=its_input, stdout=its_output, stderr=stderr, start_new_session=True
            )
        except (OSError, ValueError) as error:
            os.close(own_output)
            os.close(self._input)
            cause = getattr(error, "strerror", None) or error
            raise Unverifiable(f"cannot start {visible(command[0])}: {cause}", code="not_started") from None
        finally:
            os.close(its_input)
            os.close(its_output)
        self._outbox = Outbox(own_output)
        self._keeper = _start_keeper(self._process.pid)
        self._reader = threading.Thread(target=self._read, name="stateguard-server", daemon=True)
        self._unread = threading.Lock()
        self._exited = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="stateguard-child", daemon=True)
        self._watcher.start()

    @property
    def status(self) -> int | None:
        """The exit status, once there is one."""
        return self._process.returncode

    def _open(self) -> None:
        if self._unread.acquire(blocking=False):
            self._reader.start()

    def send(self, message: Message) -> None:
        if self._outbox.backlog > _MOST_BACKLOG and not self._exited.is_set():
            self._signal(force=True)  # it has stopped reading, and memory is finite
        else:
            self._outbox.put(message.raw + b"\n")

    def close(self) -> None:
        self._outbox.close()
        for force in (False, True):
            if not self._exited.wait(_GRACE_SECONDS):
                self._signal(force=force)
        if self._reader is not threading.current_thread():
            self._watcher.join(2 * _GRACE_SECONDS)
        if self._reader.ident is None and self._unread.acquire(blocking=False):
            os.close(self._input)

    def _read(self) -> None:
        try:
            for line in read_lines(self._input):
                if isinstance(line, Oversized):
                    self._unreadable(line.ends, too_large())
                else:
                    self._received(line)
                del line  # a large one would be held while the next arrives
        finally:
            os.close(self._input)
            self._exited.wait(0.5)
            self._ended(self._fate())

    def _watch(self) -> None:
        self._process.wait()
        self._exited.set()
        # What it left behind may hold its output open, and the reader would never see the end.
        self._signal(force=False)
        if self._reader.ident is not None:
            self._reader.join(_GRACE_SECONDS)
        self._signal(force=True)
        if self._keeper:
            self._keeper.kill()
            self._keeper.communicate()

    def _fate(self) -> str:
        if (status := self.status) is None:
            return "closed its output"
        return f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"

    def _signal(self, *, force: bool) -> None:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                subprocess.run(["taskkill", "/T", "/F", "/PID", str(self._process.pid)], capture_output=True)
            else:
                os.killpg(self._process.pid, signal.SIGKILL if force else signal.SIGTERM)


def _resolved(command: Sequence[str]) -> tuple[str, str | list[str]]:
    if sys.platform == "win32":
        from stateguard_adapters.fs.running.batch_files import startable

        return startable(command[0], command)
    return command[0], list(command)


def _start_keeper(group: int) -> subprocess.Popen[bytes] | None:
    if sys.platform == "win32":  # it has no process groups, and a shell there would take the number for another
        return None
    quiet = subprocess.DEVNULL
    try:
        command = ["/bin/sh", "-c", _KEEPER, "stateguard-keeper", str(group)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
    except OSError:  # with no shell, a server that ignores the end of its input outlives a `kill -9`
        return None
