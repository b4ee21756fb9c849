"""The context manager that `Guard.use` returns, and the handles inside it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, NamedTuple, Protocol, TypeVar, overload

from stateguard.core.errors import Misuse, Refusal, StateChanged, Unverifiable
from stateguard.core.guarding.referee import Referee
from stateguard.core.resource import Resource, require_resource
from stateguard.core.snapshot import Snapshot
from stateguard.core.system.locking import Lease
from stateguard.core.system.workers import off_loop
from stateguard.core.text import label

H_co = TypeVar("H_co", covariant=True)


class Verify:
    """How a handle refuses what it finds late, through the same compare, diff and audit as any other change."""

    def __init__(
        self, referee: Referee, scope: str, ticket_id: str, held: Sequence[tuple[Resource, Snapshot]] = ()
    ) -> None:
        self._referee = referee
        self._scope = scope
        self._ticket_id = ticket_id
        #: All that the block is going to hold, if that is known, for handles that must take their locks together.
        self.held = held
        #: Whether the guard allows copies of content to be left in the state folder.
        self.keep_content = referee.keep_content
        #: How many seconds the guard waits for a lock.
        self.lock_timeout = referee.lock_timeout

    def __call__(
        self, expected: Snapshot, found: Snapshot | Unverifiable, *, code: str = "changed", remark: str = ""
    ) -> None:
        """Returns if nothing differs, and in observe mode. `code` and `remark` go into the `StateChanged`."""
        refusal: Refusal
        if isinstance(found, Unverifiable):
            refusal = found
        elif changes := self._referee.changes(self._scope, expected, found):
            refusal = StateChanged(changes, remark and f"{StateChanged(changes)}\n{remark}", code=code)
        else:
            return
        self._referee.refuse(refusal, scope=self._scope, ticket=self._ticket_id)


class Holdable(Protocol[H_co]):
    """A resource with a handle."""

    def hold(self, snapshot: Snapshot, verify: Verify) -> AbstractContextManager[H_co]: ...


class Held:
    """`held[resource]` is the resource's handle, or for a `Value` the value that was just verified."""

    def __init__(self, handles: Mapping[str, Any]) -> None:
        self._handles = handles

    @overload
    def __getitem__(self, resource: Holdable[H_co]) -> H_co: ...
    @overload
    def __getitem__(self, resource: Resource) -> Any: ...
    def __getitem__(self, resource: Any) -> Any:
        require_resource(resource)
        if resource.uri not in self._handles:
            raise Misuse(f"{label(resource.uri)} is not part of this ticket, or has no handle")
        return self._handles[resource.uri]


class Holding(NamedTuple):
    """What a `use` has taken."""

    held: Held
    lease: Lease
    #: Closes the handles, and then unlocks.
    stack: ExitStack


class Use:
    """Locks and verifies on entry, and unlocks on exit."""

    def __init__(self, hold: Callable[[], Holding]) -> None:
        self._hold = hold
        self._stacks: list[ExitStack] = []

    def __enter__(self) -> Held:
        return self._entered(self._hold())

    def __exit__(self, *error: Any) -> None:
        self._stacks.pop().__exit__(*error)  # a handle rolls back if the block failed

    async def __aenter__(self) -> Held:
        return self._entered(await off_loop(self._hold, undo=lambda holding: holding.stack.close()))

    async def __aexit__(self, *error: Any) -> None:
        stack = self._stacks.pop()
        await off_loop(lambda: stack.__exit__(*error))

    def _entered(self, holding: Holding) -> Held:
        holding.lease.share()
        self._stacks.append(holding.stack)
        return holding.held
