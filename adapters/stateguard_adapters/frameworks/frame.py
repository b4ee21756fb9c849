"""Which conversation, turn and tool call the running code belongs to."""

from __future__ import annotations

import contextvars
import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from stateguard import Misuse
from stateguard.tools import Call, Rules, Running, ToolGuard


@dataclass(frozen=True)
class Frame:
    """Set by `conversation`, and by an integration around each tool call."""

    guard: ToolGuard
    scope: str
    turn: str | None = None
    #: The framework's id for the tool call, and the name that the model called. None outside a call.
    id: str | None = None
    tool: str | None = None
    #: The framework's id for the run, where a tool can make further calls within it.
    run: str | None = None
    #: The innermost call that has been let through.
    guarded: Guarded | None = None


_current: contextvars.ContextVar[Frame | None] = contextvars.ContextVar("stateguard_frame", default=None)


def current() -> Frame | None:
    """The frame of this thread or task."""
    return _current.get()


@contextmanager
def entered(frame: Frame) -> Iterator[None]:
    """Make a frame the current one."""
    token = _current.set(frame)
    try:
        yield
    finally:
        _current.reset(token)


def scope_for(own: str, run: str | None = None) -> str:
    """The scope of an agent that the framework knows as `own`, given what encloses its run."""
    outer = current()
    if outer is None:
        return own
    if outer.id is None or (run is not None and run == outer.run):
        return outer.scope
    # A sub-agent that starts from a copy of its parent's history must still not read on the parent's behalf.
    forked = f"{outer.scope}/".startswith(f"{own}/")
    return f"{outer.scope}/{outer.id}" if forked else own


def require_guard(guard: object) -> ToolGuard:
    """The guard that the user passed, or the default one."""
    if guard is None:
        return ToolGuard()
    if not isinstance(guard, ToolGuard):
        raise Misuse(f"expected a stateguard.tools.ToolGuard, not {type(guard).__name__}")
    return guard


def without_rules(guard: ToolGuard) -> ToolGuard:
    """The guard for a call that is fully declared: a rule of the same name would count each write twice."""
    bare = copy.copy(guard)
    bare.rules = Rules({**guard.rules.data, "rule": []}, guard.rules.path)
    return bare


class Guarded:
    """`ToolGuard.run`, for a call that may put down its locks to ask a person."""

    running: Running

    def __init__(self, frame: Frame, guard: ToolGuard, call: Call, covers: frozenset[str] | None) -> None:
        self._frame = frame
        self._guard = guard
        self._call = call
        #: The URIs that this call and those around it verify. None if a rule describes the whole call.
        self.covers = covers

    def __enter__(self) -> Guarded:
        self.admit()
        self._token = _current.set(replace(self._frame, guarded=self))
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        _current.reset(self._token)
        self.running.finish(ok=False if kind else None)

    async def __aenter__(self) -> Guarded:
        await self.aadmit()
        self._token = _current.set(replace(self._frame, guarded=self))
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        _current.reset(self._token)
        await self.running.afinish(ok=False if kind else None)

    def admit(self) -> None:
        """Lock and verify."""
        self.running = self._guard.run(self._call).__enter__()

    async def aadmit(self) -> None:
        """`admit`, off the event loop."""
        self.running = await self._guard.run(self._call).__aenter__()

    def pause(self) -> None:
        """Unlock, and bind the call to the present state."""
        self.running.abandon()
        self._guard.bind(self._call)

    def chain(self) -> list[Guarded]:
        """This call and those around it, outermost first."""
        outer = self._frame.guarded
        return [*(outer.chain() if outer else ()), self]
