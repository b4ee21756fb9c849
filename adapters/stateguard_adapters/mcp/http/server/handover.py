"""Hand the ledger of an expired session to the one that replaces it, or a stale write would become a blind one."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from stateguard import Unverifiable
from stateguard.adapter import quoted
from stateguard_adapters.mcp.http.server.identity import Identity
from stateguard_adapters.mcp.session.server import GuardedServer

# How long after it was told that its session has ended a client may come back for the ledger.
_SECONDS = 600.0
_OPEN, _TAKEN = b"open ", b"taken "


class EndedSessions:
    """A row for each ended session, in the store so that any replica finds it. Its methods block.

    The row names the server's session that ended: a late 404 for that one must not offer a ledger that is in use again.
    """

    def __init__(self, server: GuardedServer) -> None:
        self._server = server
        self._store = server.guard.referee.store
        self._prefix = "scope/" + quoted(server.scope_prefix + "ended/")
        # These have a space of their own, since each handshake looks through the other.
        self._closed_by_client = "scope/" + quoted(server.scope_prefix + "closed")

    def offer(self, identity: Identity) -> None:
        """Call this before the client hears that its session has ended."""
        space, ended = self._prefix + identity.client, identity.server_session.encode()
        with contextlib.suppress(Unverifiable):
            row = self._store.get(space, identity.session)
            if row != _TAKEN + ended and self._store.get(self._closed_by_client, identity.session) != ended:
                self._store.swap(space, identity.session, row, _OPEN + ended, _SECONDS)

    def retire(self, identity: Identity) -> None:
        """The client itself has ended the session, so nobody follows it."""
        with contextlib.suppress(Unverifiable):
            self._store.put(self._closed_by_client, {identity.session: identity.server_session.encode()}, _SECONDS)

    def succeed(self, identity: Identity, as_session: Callable[[str], Identity]) -> Identity:
        """The identity for a handshake: that of an ended session of such a client, if one has no successor yet.

        If several clients that look alike have lost their sessions, there is no telling which one this is. It then
        gets no reads, and is told to read again before it writes.
        """
        with contextlib.suppress(Unverifiable):
            ended = self._store.keys(self._prefix + identity.client)
            for session in reversed(ended):
                if self._turn(identity.client, session, _OPEN, _TAKEN):
                    successor = as_session(session)
                    if len(ended) > 1 and successor.scope != identity.scope:  # a named scope is in no doubt
                        self._server.lose_reads(successor.scope)
                    return successor
        return identity

    def give_back(self, identity: Identity) -> None:
        """Undo `succeed` after a handshake that failed, as it does while the server is still starting."""
        with contextlib.suppress(Unverifiable):
            self._turn(identity.client, identity.session, _TAKEN, _OPEN)

    def _turn(self, client: str, session: str, old: bytes, new: bytes) -> bool:
        row = self._store.get(space := self._prefix + client, session) or b""
        return row.startswith(old) and self._store.swap(space, session, row, new + row.removeprefix(old), _SECONDS)
