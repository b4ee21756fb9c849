"""Find the line of the user's code that an operation came from."""

from __future__ import annotations

import linecache
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from stateguard.core.text import visible

_OURS = ("stateguard", "stateguard_adapters")
# The line that matters is the one that calls these.
_PLUMBING = ("aiosqlite", "anyio", "django", "mcp", "peewee", "sqlalchemy")
_STANDARD_LIBRARY = os.path.join(os.path.dirname(linecache.__file__), "")


@dataclass(frozen=True, slots=True)
class Source:
    """A line of the user's code. It is empty if only a library's code was running."""

    file: str = ""
    line: int = 0
    function: str = ""

    @property
    def text(self) -> str:
        return visible(linecache.getline(self.file, self.line).strip())

    def __str__(self) -> str:
        if not self.file:
            return "(library code)"
        return f"{visible(self.file.removeprefix(os.path.join(os.getcwd(), '')))}:{self.line}"


#: The line that gave each job to a thread pool.
_handed_over: WeakKeyDictionary[object, Source] = WeakKeyDictionary()


def is_users(frame: FrameType) -> bool:
    """Whether a frame is neither the standard library's, nor stateguard's, nor an ORM's or an MCP client's."""
    file, package = frame.f_code.co_filename, str(frame.f_globals.get("__name__")).partition(".")[0]
    if file.startswith("<frozen ") or package in _OURS or (package in _PLUMBING and "-packages" in file):
        return False
    return not file.startswith(_STANDARD_LIBRARY) or "-packages" in file


def callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def awaiters(coroutine: Any) -> list[FrameType]:
    """The frames of a suspended coroutine, innermost first."""
    frames = []
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append(frame)
        coroutine = coroutine.cr_await
    return frames[::-1]


def innermost(frames: Iterable[FrameType]) -> Source:
    frame = next(filter(is_users, frames), None)
    return Source(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name) if frame else Source()


def note_handover(frame: FrameType) -> None:
    """Given each frame as it starts, remember who gives work to a thread pool, as `asyncio.to_thread` does."""
    if frame.f_code.co_qualname == "_WorkItem.__init__" and not is_users(frame):
        in_this_task = takewhile(lambda each: each.f_code.co_qualname != "Handle._run", callers(frame))
        _handed_over[frame.f_locals["self"]] = innermost(in_this_task)


def responsible(frame: FrameType | None) -> Source:
    """The user's line that is running, or else the one that gave this thread its job."""
    for each in callers(frame):
        if is_users(each):
            return innermost([each])
        if each.f_code.co_qualname == "_WorkItem.run":
            return _handed_over.get(each.f_locals["self"], Source())
    return Source()
