"""What the before-hook and the after-hook of a call both work with."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial

from stateguard import Refusal, Unverifiable
from stateguard.adapter import visible
from stateguard.tools import Call, Depends, Edit, Shows, ToolGuard
from stateguard_adapters.fs import File
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.agents.event import filled
from stateguard_adapters.hooks.flow.advice import reads_to_make
from stateguard_adapters.hooks.flow.pending import came_true
from stateguard_adapters.hooks.flow.reads import Reads
from stateguard_adapters.hooks.flow.session import Session
from stateguard_adapters.workspace.guarding.workspace import Workspace
from stateguard_adapters.workspace.plans.plan import Access
from stateguard_adapters.workspace.watching.watcher import Watcher

_MOST_LOGS = 200


class Hook:
    """One run of either hook. Use it inside `with`, which ends by storing what the next hook needs."""

    def __init__(self, event: Event, guard: ToolGuard, watcher: Watcher | None) -> None:
        self.event, self.guard, self.session = event, guard, Session(guard.referee.store, event.scope)
        #: What the latest event between two replies has left, and the reply that made this call.
        self.turn_mark = self.session.get("turn")
        self.turn = event.turn(self.turn_mark)
        self._stored = self.session.get("state") or {}
        #: The real paths that background jobs write to.
        self.logs: list[str] = list(self._stored.get("outputs", []))
        self.workspace = Workspace(
            guard,
            conversation=self.session.conversation,
            turn=self.turn,
            prompt=event.prompt,
            logs=self.logs,
            watcher=watcher,
        )
        self.reads = Reads(event, guard, self.turn, self._stored, self.workspace.known)
        #: The session's rows to write at the end.
        self.rows: dict[str, object] = {}
        #: Whether all that the call relies on has been found to hold.
        self.verified = False

    def __enter__(self) -> Hook:
        return self

    def __exit__(self, _: object, error: BaseException | None, *__: object) -> None:
        self.workspace.close()
        state = filled(outputs=self.logs[-_MOST_LOGS:], **self.reads.state())
        try:
            self.session.put(self.rows | ({"state": state or None} if state != self._stored else {}))
        except Unverifiable:
            if not isinstance(error, Refusal):  # a refusal stands, and says more
                raise

    def refuse(self, refusal: Refusal | None) -> None:
        """Log and raise a refusal, if there is one. In observe mode it is only logged."""
        if refusal:
            self.guard.referee.refuse(refusal, scope=self.event.scope, tool=self.event.tool)

    def call(self, shows: Sequence[Shows] = (), depends: Sequence[Depends] = ()) -> Call:
        """The call as the guard takes it."""
        event = self.event
        return Call(
            event.tool,
            event.arguments,
            turn=self.turn,
            id=event.call,
            shows=shows,
            depends=depends,
            copied=True,
            locate=lambda path: File(os.path.join(event.folder, path)),
        )

    def depends(self, access: Access, prediction: Sequence[str] | None = None) -> Depends:
        """An access that is not a read, as the guard takes it."""
        assert access.effect != "read"
        return Depends(
            File(access.path),
            access.effect,
            content=access.content,
            edits=[Edit(*edit) for edit in access.edits],
            to=File(access.to) if access.to else None,
            advice=partial(self._advice, access),
            settle=came_true(access.path, prediction),
        )

    def _advice(self, access: Access, spans: Sequence[tuple[int, int]] | None) -> str:
        """Name the reads that show the changed lines of a file, and the other agent that changed them."""
        path = access.path
        if access.effect in ("replace", "delete") and self.guard.has_read_only_part(File(path)):
            # The call would next be refused over the lines that were never read, so these reads must settle that too.
            if reads_to_make(type(self.event), path, None, again=True)[1]:
                spans = None
            else:
                self.workspace.take_as_shown(path)
        order, writer = self.reads.advice(path, spans), self.workspace.last_writer(path)
        return f"{visible(path)} was last changed by {writer}. {order}" if writer else order
