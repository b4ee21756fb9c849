"""One guarded server: its pins, its rules, and the sessions of its clients."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from stateguard import Unverifiable
from stateguard.adapter import quoted
from stateguard_adapters.mcp.pins.entries import TOOLS
from stateguard_adapters.mcp.pins.pinned_server import PinnedServer

if TYPE_CHECKING:
    from stateguard_adapters.mcp.session.session import Session
    from stateguard_adapters.mcp.state.interface import StateGuard


class GuardedServer(PinnedServer):
    """Joins the pins to the guard of the state behind the server.

    It imports the session and that guard late, so that a proxy starts its server first and both load at the same time.
    """

    def session(
        self, scope: str | None = None, *, pools: Sequence[str] = (), file_scope: str = "", joins_hooks: bool = False
    ) -> Session:
        """A new session. With no `scope`, it is held to the reads of the sessions that have ended.

        Sessions that name one of the same `pools` are a family. Files go into the ledger of `file_scope`, or with
        `joins_hooks`, for a client that started this process, into that of the client's hook.
        """
        from stateguard_adapters.mcp.session.session import Session
        from stateguard_adapters.mcp.session.stored_tasks import StoredTasks

        files = self._hook_scope if joins_hooks else lambda _: file_scope and self._named(file_scope)
        tasks = StoredTasks(self.guard.referee.store, self._named(scope)) if scope and self.url else None
        return Session(self, partial(self._open_state, scope, pools, files), tasks)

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

        store, scope = self.guard.referee.store, self._named(scope)
        Dropped(store, scope).note_gap()
        for kind in ("reads/", "ledger/"):
            store.drop(kind + quoted(scope))

    def _named(self, scope: str) -> str:
        return f"{self.scope_prefix}={scope}"

    def _open_state(
        self, scope: str | None, pools: Sequence[str], file_scope: Callable[[Mapping[str, Any]], str | None]
    ) -> tuple[StateGuard, Callable[[], None]]:
        """A session's guard of the state, and the function that gives up its scope."""
        from stateguard_adapters.mcp.state import open_state
        from stateguard_adapters.mcp.state.interface import Setting
        from stateguard_adapters.records.memory import family

        if scope is None:
            relatives = family.after(self.guard.ended_scopes(prefix := f"{self.scope_prefix}~/"))
            scope, release = self.guard.claim_scope(prefix)
        else:
            relatives = family.pooled([f"{self.scope_prefix}+{pool}" for pool in pools])
            scope, release = self._named(scope), lambda: None
        return open_state(Setting(self.guard, self.family, scope, self.command, file_scope, relatives)), release

    def _hook_scope(self, params: Mapping[str, Any]) -> str | None:
        from stateguard_adapters.hooks.conversations import hook_scope

        return hook_scope(self.guard.referee.store, params)
