"""A call that has been let through and has not finished."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from stateguard.core.errors import Misuse, Unverifiable
from stateguard.core.guarding.referee import Referee
from stateguard.core.resource import Resource, observe, observe_all, verifies_on_write
from stateguard.core.snapshot import Snapshot
from stateguard.core.system.locking import Lease
from stateguard.core.system.workers import off_loop
from stateguard.core.text import label, quoted
from stateguard.tools import shown_fields
from stateguard.tools.calls import Call
from stateguard.tools.ledger import Ledger
from stateguard.tools.recorder import Ending, Recorder
from stateguard.tools.refusing import CallVerify

_SUSPENDED_SECONDS = 7 * 86400


class Running:
    """Holds the call's locks, and the snapshots taken just before it. End it with `finish` or `suspend`."""

    def __init__(
        self, referee: Referee, ledger: Ledger, call: Call, lease: Lease, before: dict[str, Snapshot], started: float
    ) -> None:
        self._referee = referee
        self._ledger = ledger
        self._call = call
        self._lease = lease
        self._before = before
        self._started = started
        self._verify = CallVerify(referee, ledger, call)
        #: What the tool's writes through handles have left. None where the handle cannot tell.
        self._left: dict[str, Snapshot | None] = {}
        self._has_ended = self._was_suspended = False
        #: Set these inside `with`: whether the tool succeeded, and the text of its reply.
        self.ok = True
        self.text: str | None = None
        #: A reply that is not text. A refusal's diff of a `Value` has only the fields that the reply showed.
        self.result: object = shown_fields.UNKNOWN
        #: The lines that the reply really showed, where the tool cut it short. It overrides `Shows.lines`.
        self.lines: slice | None = None

    def share(self) -> None:
        """Let guards further inside the calling thread or task use this call's locks, as `ToolGuard.run` does."""
        self._lease.share()

    def declares(self, resource: Resource) -> bool:
        """Whether the call shows or depends on the resource."""
        named = [shows.resource for shows in self._call.shows] + [each.resource for each in self._call.depends]
        return resource.uri in (each.uri for each in named)

    def observed(self, resource: Resource) -> Any:
        """The content of a resource as it was observed for this call; None if it does not exist."""
        state = self._before.get(resource.uri)
        if state is None or (state.exists and not state.kept):
            state = observe(resource)
            self._before.setdefault(resource.uri, state)
        if state.exists and not state.kept:
            raise Misuse(f"the content of {label(resource.uri)} is too large to keep, or not a single thing")
        return next(iter(state.kept), None)

    @contextmanager
    def hold(self, resource: Resource) -> Iterator[Any]:
        """The resource's handle, on the state that was verified for this call or that its last handle left."""
        if not hasattr(resource, "hold"):
            raise Misuse(f"{label(resource.uri)} has no handle")
        state = self._left.get(resource.uri, self._before.get(resource.uri)) or observe(resource)
        with resource.hold(state, self._verify) as handle:
            yield handle
        self._left[resource.uri] = getattr(handle, "outcome", None)

    def finish(self, *, ok: bool | None = None, text: str | None = None) -> None:
        """Record what the call showed and wrote, then unlock. Call it before the model gets the result."""
        if self._has_ended:
            return
        self._has_ended = True
        ok, text = self.ok if ok is None else ok, self.text if text is None else text
        recorder = Recorder(self._referee, self._ledger, self._call.turn)
        try:
            recorder.record(self._call, self._ending(ok, text))
        except Unverifiable as cause:  # the tool has run, and its result must get through
            recorder.miss(self._call, cause)
        finally:
            self._lease.release()

    async def afinish(self, *, ok: bool | None = None, text: str | None = None) -> None:
        """`finish`, off the event loop."""
        await off_loop(partial(self.finish, ok=ok, text=text))

    def abandon(self) -> None:
        """Unlock and record nothing, for a call that did not run."""
        self._has_ended = True
        self._lease.release()

    def suspend(self) -> None:
        """Unlock, and leave the call in the store for `ToolGuard.resume` in another process."""
        shown = {shows.resource.uri for shows in self._call.shows}
        # Recording needs the old text of what is edited, and of what is both shown and written.
        needed = [
            each.resource.uri for each in self._call.verified if each.effect == "edit" or each.resource.uri in shown
        ]
        data = {"started": self._started, "before": [state.to_data() for state in self._before.values()]}
        try:
            self._referee.keep(self._ledger.scope, *(self._before[uri] for uri in needed if uri in self._before))
            row = {self._call.name: json.dumps(data).encode()}
            self._referee.store.put(_suspended(self._ledger), row, _SUSPENDED_SECONDS)
        finally:
            self.abandon()

    @classmethod
    def resume(cls, referee: Referee, ledger: Ledger, call: Call) -> Running | None:
        """See `ToolGuard.resume`."""
        stored = referee.store.get(_suspended(ledger), call.name)
        if stored is None or not referee.store.swap(_suspended(ledger), call.name, stored, None, 0):
            return None
        data = json.loads(stored)
        before = {state["uri"]: Snapshot.from_data(state) for state in data["before"]}
        running = cls(referee, ledger, call, Lease(), before, data["started"])
        running._was_suspended = True
        return running

    def _ending(self, ok: bool, text: str | None) -> Ending:
        """Look again at what the call wrote, and at what its reply is to be held against."""
        before = dict(self._before)
        # A look at what nothing has verified would take an outside change for the call's own.
        written = [
            each
            for each in self._call.depends
            if each.effect != "use" and (uri := each.resource.uri) in before
            if uri in self._left or not verifies_on_write(each.resource, before[uri])
        ]
        left = {uri: state for uri, state in self._left.items() if state}
        wanted = [each.resource for each in written if each.resource.uri not in left]
        wanted += [shows.resource for shows in self._call.shows if self._was_suspended or (shows.reply and text)]
        after = look(wanted, before) | left
        if self._was_suspended:  # its snapshots have lost their texts, and the look brings back those that still hold
            before |= {uri: state for uri, state in after.items() if uri in before and state.matches(before[uri])}
        return Ending(ok, text, self.result, self.lines, self._started, written, before, after)


def look(resources: Iterable[Resource], previous: Mapping[str, Snapshot]) -> dict[str, Snapshot]:
    """The snapshots of those resources that can be observed, by URI."""
    wanted = {resource.uri: (resource, previous.get(resource.uri)) for resource in resources}
    found = zip(wanted, observe_all(list(wanted.values())), strict=True)
    return {uri: state for uri, state in found if isinstance(state, Snapshot)}


def _suspended(ledger: Ledger) -> str:
    return "calls/" + quoted(ledger.scope)


class Run:
    """What `ToolGuard.run` returns, for `with` or `async with`. An exception counts as a failed call."""

    def __init__(self, begin: Callable[[], Running]) -> None:
        self._begin = begin

    def __enter__(self) -> Running:
        return self._entered(self._begin())

    def __exit__(self, kind: object, *_: object) -> None:
        self._running.finish(ok=False if kind else None)

    async def __aenter__(self) -> Running:
        return self._entered(await off_loop(self._begin, undo=Running.abandon))

    async def __aexit__(self, kind: object, *_: object) -> None:
        await self._running.afinish(ok=False if kind else None)

    def _entered(self, running: Running) -> Running:
        running.share()
        self._running = running
        return running
