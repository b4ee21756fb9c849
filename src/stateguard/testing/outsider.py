"""Make a change as another program would: on a thread of its own, where a lock or a lease can make it wait."""

from __future__ import annotations

import inspect
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from stateguard.core.errors import Misuse
from stateguard.core.text import visible
from stateguard.testing.findings import NeverFired
from stateguard.testing.mutations import Mutation
from stateguard.testing.tracing import hooks, statements

Change = Callable[[], object]

_PATIENCE_SECONDS = 5
_FINISH_SECONDS = 60
# SQLite retries a lock at least every 0.1 s, so a statement that takes longer than this has tried again in vain.
_RETRY_SECONDS = 0.15


def name_of(change: Change) -> str:
    """A change as reports name it."""
    if isinstance(change, Mutation):
        return f"{change.name}({visible(change.path.name)})"
    if not callable(change):
        raise Misuse(f"a change is a mutation, or a function that makes one, not {type(change).__name__}")
    return visible(getattr(change, "__name__", None) or repr(change))


class _Miss(NamedTuple):
    """A try at a lock that was taken."""

    inode: int
    #: Whether the try before it missed the same lock: the change is polling, and has not just gone another way.
    again: bool


class Outsider:
    """One making of a change. It starts at once."""

    def __init__(self, change: Change) -> None:
        self.error: BaseException | None = None
        self._change = change
        self._done = threading.Event()
        self._given_up = False
        self._missed: _Miss | None = None
        #: Stands for the SQLite statement that the change is running, and for the one that was found waiting.
        self._statement: object = None
        self._blocked: object = None
        self._thread = threading.Thread(target=self._run, name="stateguard-outsider", daemon=True)
        self._thread.start()

    @property
    def done(self) -> bool:
        return self._done.is_set()

    def _note_statement(self, _: object, event: str, function: Any) -> None:
        if event.startswith("c_") and statements.connection_of(function):
            self._statement = object() if event == "c_call" else None

    def _run(self) -> None:
        hooks.route_locks(self._lock)
        sys.setprofile(self._note_statement)
        try:
            with hooks.unseen():
                if inspect.iscoroutine(result := self._change()):
                    import asyncio

                    asyncio.run(result)
        except BaseException as error:
            self.error = error
        self._done.set()

    def _lock(self, function: Callable[..., Any], file: Any, *args: Any) -> Any:
        before, self._missed = self._missed, None
        try:
            return function(file, *args)
        except BlockingIOError:
            inode = os.fstat(file if isinstance(file, int) else file.fileno()).st_ino
            self._missed = _Miss(inode, before is not None and before.inode == inode)
            raise

    def settle(self) -> None:
        """Wait until the change is made, or until it is itself waiting for the code under test."""
        if self._blocked and self._blocked is self._statement and statements.in_transaction():
            return  # a transaction keeps its locks until it ends
        deadline, statement, since = time.monotonic() + _PATIENCE_SECONDS, None, 0.0
        while not self._given_up and not self._done.wait(0.001) and not self._waits_for_us():
            if statement is not self._statement:
                statement, since = self._statement, time.monotonic()
            elif statement and time.monotonic() - since > _RETRY_SECONDS and self._sleeps():
                self._blocked = statement
                return
            self._given_up = time.monotonic() > deadline  # on a lock that the kernel does not list

    def finish(self) -> None:
        if not self._done.wait(_FINISH_SECONDS):
            raise NeverFired(f"{name_of(self._change)} had not finished after {_FINISH_SECONDS} s: is a lock held?")

    def _sleeps(self) -> bool:
        """Whether a slow statement is between two tries, not running or waiting for the disk. Only Linux tells."""
        try:
            with open(f"/proc/self/task/{self._thread.native_id}/stat") as stream:
                return stream.read().rpartition(")")[2].split()[0] == "S"
        except OSError:
            return True

    def _waits_for_us(self) -> bool:
        """Whether Linux lists a lock or lease of this process that has a waiter (`->`), or that the change polls."""
        missed = self._missed
        try:
            with open("/proc/locks") as stream:
                rows = [line.split() for line in stream]
        except OSError:
            return False
        ours = {row[0]: row[5] for row in rows if row[4:5] == [str(os.getpid())]}
        if missed and missed.again and missed is self._missed:  # no try since, so the holder is not the change itself
            return any(file.endswith(f":{missed.inode}") for file in ours.values())
        return any(row[1] == "->" and row[0] in ours for row in rows)
