"""One guarded server: its pins, its rules, and the sessions of its clients."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from stateguard import Unverifiable
from stateguard.adapter import quoted
from stateguard_adapters.mcp.pins.entries import TOOLS
from stateguard_adapters.mcp.pins.pinned_server import PinnedServer

if TYPE_CHECKING:
    from stateguard_adapters.mcp.session.session import Session
    from stateguard_adapters.mcp.wire.messages import Json


class GuardedServer(PinnedServer):
    """Joins the pins to the guard of the state behind the server.

    It imports the session and that guard late, so that a proxy starts its server first and both load at the same time.
    """

    def session(
        self,
        scope: str | None = None,
        pools: Sequence[str] = (),
        file_scope: Callable[[Json], str | None] | None = None,
    ) -> Session:
        """A new session. With no `scope`, it is held to the reads of the sessions that have ended.

        Sessions that name one of the same `pools` are a family. `file_scope` may put a call's files in another ledger.
        """
        from stateguard_adapters.mcp.session.families import open_scope
        from stateguard_adapters.mcp.session.session import Session
        from stateguard_adapters.mcp.session.stored_tasks import StoredTasks
        from stateguard_adapters.mcp.state import open_state
        from stateguard_adapters.mcp.state.interface import Setting, StateGuard

        def open_own_state() -> tuple[StateGuard, Callable[[], None]]:
            name, relatives, release = open_scope(self.guard, self.scope_prefix, scope, pools)
            return open_state(Setting(self.guard, self.family, name, self.command, file_scope, relatives)), release

        tasks = StoredTasks(self.guard.referee.store, self.named(scope)) if scope and self.url else None
        return Session(self, open_own_state, tasks)

    def named(self, scope: str) -> str:
        """The full name, in the store, of a scope of this server."""
        return f"{self.scope_prefix}={scope}"

    def check_rules(self) -> None:
        """Raise `Misuse` for a rule that cannot work with this server's tools, since it would guard nothing."""
        if not self.guard.rules.data.get("rule") and "preset" not in self.settings:
            return
        from stateguard_adapters.mcp.state import check_rules

        pins = self.pins()
        tools, info = pins.main(TOOLS.name), pins.info
        if TOOLS.name not in pins.record and self._connect and not self.frozen:
            from stateguard_adapters.mcp.pins.visit import visit

            # A server may admit only its real client. If it is simply broken, that client is about to hear so.
            with contextlib.suppress(Unverifiable), visit(self.connect, None, self.timeout, None) as first:
                tools, info = first.tools, first.server_info
        if tools:
            check_rules(self.guard, self.family, tools, info)

    def lose_reads(self, scope: str) -> None:
        """Drop what a scope has read. Its next write of anything that it has not read anew is then refused once."""
        from stateguard_adapters.records.memory.dropped import Dropped

        store, scope = self.guard.referee.store, self.named(scope)
        Dropped(store, scope).note_gap()
        for kind in ("reads/", "ledger/"):
            store.drop(kind + quoted(scope))
