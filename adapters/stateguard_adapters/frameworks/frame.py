"""Which conversation, turn and tool call the running code belongs to."""

from __future__ import annotations

import contextvars
import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from stateguard import Misuse
from stateguard.adapter import off_loop
from stateguard.tools import Call, Rules, Running, ToolGuard
from stateguard_adapters.frameworks.checks.failures import Evidence
from stateguard_adapters.frameworks.checks.touches import Touch

StoreUrl = str | os.PathLike[str] | None
#: URIs, each with whether writing to it is included.
Covers = frozenset[tuple[str, bool]]


class Pausable(Protocol):
    """A call that can put down its locks to ask a person, and is verified again afterwards."""

    def pause(self) -> None: ...

    def admit(self) -> None: ...

    async def aadmit(self) -> None: ...


class Answered(NamedTuple):
    """An earlier call in the conversation's messages, with what the model was shown for it."""

    id: str
    tool: str
    arguments: Mapping[str, Any]
    result: object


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
    #: The call, if it is of a plain tool that is guarded as a record.
    record: Pausable | None = None
    #: Whether the running code is a tool of another agent, which this call started and which has no integration.
    foreign: Callable[[], bool] = lambda: False
    #: The scope that names the agents which work on this task together, if it is not this one's own.
    family: str | None = None
    #: Gives the calls whose results the model had when it made this one, newest first.
    history: Callable[[], Iterable[Answered]] = tuple
    needs_approval: bool = False
    #: Each is called when the tool turns out to run another agent.
    on_delegation: list[Callable[[], None]] = field(default_factory=list)

    def delegated(self) -> Frame:
        """The frame for such an agent. What it reads is not shown to the model that made this call."""
        return Frame(self.guard, f"{self.scope}/{self.turn}/{self.id}", id=self.id, family=self.family or self.scope)

    def aside(self) -> Frame:
        """The frame for a read that the guard makes. Nobody is shown its result."""
        return Frame(self.guard, f"{self.scope}/aside", id=self.id)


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
    for listener in outer.on_delegation:
        listener()
    # A sub-agent that starts from a copy of its parent's history must still not read on the parent's behalf.
    forked = f"{outer.scope}/".startswith(f"{own}/")
    return f"{outer.scope}/{outer.id}" if forked else own


def family_for(scope: str, own: str | None = None) -> str | None:
    """The family of an agent, given what encloses its run. `own` is the one that the framework knows of."""
    outer = current()
    if outer is None:
        return own
    return outer.family if outer.scope == scope else outer.family or outer.scope


def require_guard(guard: object, store: StoreUrl = None) -> ToolGuard:
    """The guard that the user passed, or the default one."""
    if guard is None:
        return ToolGuard(store=store)
    if store is not None:
        raise Misuse("give `store` or `guard`, not both: a ToolGuard takes a store itself")
    if not isinstance(guard, ToolGuard):
        raise Misuse(f"expected a stateguard.tools.ToolGuard, not {type(guard).__name__}")
    return guard


def without_rules(guard: ToolGuard) -> ToolGuard:
    """The guard for a call that is fully declared: a rule of the same name would count each write twice."""
    return with_rules(guard, Rules({**guard.rules.data, "rule": []}, guard.rules.path))


def with_rules(guard: ToolGuard, rules: Rules) -> ToolGuard:
    """A guard on the same store with other rules."""
    twin = copy.copy(guard)
    twin.rules = rules
    return twin


class Guarded:
    """`ToolGuard.run`, for a call that may put down its locks to ask a person."""

    running: Running
    ended = False

    def __init__(
        self, frame: Frame, guard: ToolGuard, call: Call, covers: Covers | None, touches: Sequence[Touch]
    ) -> None:
        self._frame = frame
        self._guard = guard
        self.call = call
        self._evidence = Evidence(touches)
        #: What this call and those around it verify. None if a rule describes the whole call.
        self.covers = covers

    def __enter__(self) -> Guarded:
        self.admit()
        self._token = _current.set(replace(self._frame, guarded=self))
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        _current.reset(self._token)
        self._finish(raised=bool(kind))

    async def __aenter__(self) -> Guarded:
        await self.aadmit()
        self._token = _current.set(replace(self._frame, guarded=self))
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        _current.reset(self._token)
        await off_loop(lambda: self._finish(raised=bool(kind)))

    def admit(self) -> None:
        """Lock and verify."""
        self._evidence.start()
        self.running = self._guard.run(self.call).__enter__()

    async def aadmit(self) -> None:
        """`admit`, off the event loop."""
        if self._evidence.expected:
            await off_loop(self._evidence.start)
        self.running = await self._guard.run(self.call).__aenter__()

    def pause(self) -> None:
        """Unlock, and bind the call to the present state."""
        self.running.abandon()
        self._guard.bind(self.call)

    def chain(self) -> list[Guarded]:
        """This call and those around it, outermost first."""
        outer = self._frame.guarded
        return [*(outer.chain() if outer else ()), *(() if self.ended else (self,))]

    def _finish(self, *, raised: bool) -> None:
        # A task that the tool has started may outlive it, and is then covered no longer.
        self.ended, self.covers, ok = True, frozenset(), False
        try:
            ok = not raised and self.running.ok and not self._evidence.shows_failure(self.running.text)
        finally:
            self.running.finish(ok=ok)
