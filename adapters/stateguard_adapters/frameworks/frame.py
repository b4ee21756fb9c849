"""Which conversation, turn and tool call the running code belongs to.

The agents that work on one task are a family: a parent and its sub-agents, a crew, or those that hand work to each
other. It goes by its first agent's scope, and the store's space `scope/FAMILY` has a row `member/SCOPE` for each other.
"""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote

from stateguard import Unverifiable
from stateguard.adapter import Store, quoted
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.check import Check
from stateguard_adapters.frameworks.history import Answered

_MOST_RELATIVES = 256
_MEMBER_SECONDS = 30 * 86400


@dataclass(frozen=True)
class Frame:
    """`conversation` sets one, and so does an integration around each tool call."""

    guard: ToolGuard
    scope: str
    turn: str | None = None
    #: The framework's id for the tool call, and the name that the model called. Both are None outside a call.
    id: str | None = None
    tool: str | None = None
    #: The framework's id for the run, where a tool can make further calls within it.
    run: str | None = None
    #: The scope that names this agent's family, if that is not its own.
    family: str | None = None
    #: Gives the calls whose results the model had when it made this one, newest first.
    history: Callable[[], Iterable[Answered]] = tuple
    needs_approval: bool = False
    #: Tells whether the running code is a tool of another agent, which this call started and which has no integration.
    in_another_agent: Callable[[], bool] = lambda: False
    #: The checks that have let the running code through, outermost first.
    checks: tuple[Check, ...] = ()

    def delegated(self) -> Frame:
        """The frame for an agent that this call starts. What it reads is not shown to the model that made this call."""
        return Frame(self.guard, f"{self.scope}/{self.turn}/{self.id}", id=self.id, family=self.family or self.scope)

    def aside(self) -> Frame:
        """The frame for a read that the guard makes. Nobody is shown its result."""
        return Frame(self.guard, f"{self.scope}/aside", id=self.id)

    def join_family(self) -> None:
        """Make this agent's reads known to its family."""
        if self.family and self.family != self.scope:
            with contextlib.suppress(Unverifiable):  # its read cannot be stored either, and that is made up for
                row = {"member/" + quoted(self.scope): b""}
                self.guard.referee.store.put("scope/" + quoted(self.family), row, _MEMBER_SECONDS)

    def relatives(self, prefix: str = "") -> Callable[[], list[str]]:
        """A function that looks up the scopes of the family's other agents, and puts a prefix before each."""
        return partial(_relatives, self.guard.referee.store, self.family or self.scope, self.scope, prefix)


def _relatives(store: Store, family: str, own: str, prefix: str) -> list[str]:
    keys = store.keys("scope/" + quoted(family), "member/")[-_MOST_RELATIVES:]
    scopes = [family, *(unquote(key.removeprefix("member/")) for key in keys)]
    return [prefix + scope for scope in scopes if scope != own]


_current: contextvars.ContextVar[Frame | None] = contextvars.ContextVar("stateguard_frame", default=None)


def current() -> Frame | None:
    """The frame of this thread or task."""
    return _current.get()


def current_checks() -> tuple[Check, ...]:
    """The checks that have let the running code through, outermost first."""
    return frame.checks if (frame := current()) else ()


@contextlib.contextmanager
def entered(frame: Frame) -> Iterator[None]:
    """Make a frame the current one."""
    token = _current.set(frame)
    try:
        yield
    finally:
        _current.reset(token)


def scope_for(own: str, run: str | None = None) -> str:
    """The scope of an agent that the framework knows as `own`, given what encloses its run.

    If that is a tool call, its checks learn that the tool has started an agent.
    """
    outer = current()
    if outer is None:
        return own
    if outer.id is None or (run is not None and run == outer.run):
        return outer.scope
    for check in outer.checks:
        check.note_delegation()
    # A sub-agent that starts from a copy of its parent's history must still not read on the parent's behalf.
    is_forked = f"{outer.scope}/".startswith(f"{own}/")
    return f"{outer.scope}/{outer.id}" if is_forked else own


def family_for(scope: str, own: str | None = None) -> str | None:
    """The family of an agent, given what encloses its run. `own` is the one that the framework knows of."""
    outer = current()
    if outer is None:
        return own
    return outer.family if outer.scope == scope else outer.family or outer.scope
