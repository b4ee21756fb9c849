"""One run of the explored function, with the change made at one moment."""

from __future__ import annotations

import re
import sys
import threading
from dataclasses import fields, is_dataclass, replace
from typing import Any

from stateguard.testing.exploring.folder import Contents
from stateguard.testing.findings import Outcome
from stateguard.testing.outsider import Change, Outsider
from stateguard.testing.tracing.hooks import Side
from stateguard.testing.tracing.operations import Operation
from stateguard.testing.tracing.source import Source, awaiters, callers, innermost


class Trial:
    """Moments count from 1. Each operation has one before it and, where its end can be seen, one after.

    Both ends of a gap are tried because C code may touch the file in between, unseen.
    """

    def __init__(self, change: Change, moment: int | None = None) -> None:
        self.moment = moment
        self.operations: list[Operation] = []
        #: For each moment, how many operations came before it.
        self.moments: list[int] = []
        self.outsider: Outsider | None = None
        self.coroutine: Any = None
        self.outcome = Outcome()
        self.summary: object = None
        self.contents: Contents = {}
        #: Why this run loses; empty if it does not.
        self.fault = ""
        self._change = change
        self._driver = threading.get_ident()
        self._lock = threading.Lock()
        self._latest: dict[int, Operation] = {}

    def reach(self, side: Side, operation: Operation) -> None:
        with self._lock:
            if not self._repeats(side, operation):
                self.moments.append(len(self.operations))
                if side == "before":
                    located = operation if operation.source.file else replace(operation, source=self._waiting_line())
                    self.operations.append(located)
                if len(self.moments) == self.moment:
                    self.outsider = Outsider(self._change)
        if self.outsider:
            self.outsider.settle()

    def _repeats(self, side: Side, operation: Operation) -> bool:
        """A loop of reads or writes on one line counts once, or a large file would take a run per chunk."""
        latest = self._latest.get(threading.get_ident())
        if operation.kind in ("read", "write") and operation == latest and operation is not latest:
            return True
        if side == "before":
            self._latest[threading.get_ident()] = operation
        return False

    def _waiting_line(self) -> Source:
        """A worker thread may run none of the user's code; name the line that waits for it."""
        running = self.coroutine is None or self.coroutine.cr_running
        source = innermost(callers(sys._current_frames().get(self._driver)))
        if running and (self.coroutine is None or self.coroutine.cr_running):
            return source
        return innermost(awaiters(self.coroutine))

    def ends_like(self, other: Trial) -> bool:
        return self.summary == other.summary and self.contents == other.contents

    @property
    def position(self) -> int:
        """How many operations came before the change."""
        assert self.moment
        return self.moments[self.moment - 1]


def summarize(value: Any, depth: int = 8) -> object:
    """A copy of a result that later runs cannot alter, and that compares by content."""
    if depth and isinstance(value, list | tuple):
        return [summarize(item, depth - 1) for item in value]
    if depth and isinstance(value, dict):
        return {key: summarize(item, depth - 1) for key, item in value.items()}
    if depth and not callable(value) and (state := _state(value)) is not None:
        return type(value), summarize(state, depth - 1)
    if isinstance(value, set | bytearray):
        return value.copy()
    return repr(value) if isinstance(value, float) or (value == value) is not True else value  # NaN, arrays


def _state(value: Any) -> object:
    """What an object holds, if `==` would not compare that by content."""
    if is_dataclass(value):
        return [getattr(value, each.name, None) for each in fields(value) if each.compare]
    if isinstance(value, BaseException):
        return value.args
    if isinstance(value, re.Match):
        return value.span(), value[0], value.groups()
    if any("__eq__" in vars(base) for base in type(value).__mro__[:-1]):
        return None
    if hasattr(value, "__dict__") or hasattr(value, "__slots__"):
        return object.__getstate__(value) or {}
    return None
