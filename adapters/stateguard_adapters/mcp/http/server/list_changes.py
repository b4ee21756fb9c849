"""Tell a caller's standing streams when an approval has changed what it may list."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable

from stateguard_adapters.mcp.http.replies import SUBSCRIPTION
from stateguard_adapters.mcp.session.session import Session
from stateguard_adapters.mcp.wire.messages import Ask, Message

_POLL_SECONDS = 0.5


class ListChanges:
    """The session gives each notice once, so whichever stream polls first sorts them for all."""

    def __init__(self, session: Session, ask: Ask) -> None:
        self._session = session
        self._ask = ask
        self._waiting: dict[str, list[Message]] = {}

    async def serve(self, listen: Message | None, send: Callable[[Message], Awaitable[None]]) -> None:
        """Serve a `subscriptions/listen` stream, or with None a session's own, until cancelled."""
        # Clients that share a scope may have given their subscriptions the same id.
        key = os.urandom(8).hex() if listen else ""
        subscription = self._session.open(Message({**listen.data, "id": key}), self._ask) if listen else None
        try:
            while True:
                self._waiting.setdefault(key, [])
                await asyncio.sleep(_POLL_SECONDS)
                for notice in self._session.list_changes():
                    self._waiting.get(notice.params.get("_meta", {}).get(SUBSCRIPTION, ""), []).append(notice)
                due, self._waiting[key] = self._waiting.get(key, []), []
                for notice in due:
                    await send(
                        Message({**notice.data, "params": {"_meta": {SUBSCRIPTION: listen.id}}}) if listen else notice
                    )
        finally:
            self._waiting.pop(key, None)
            if subscription:
                subscription.cancel()
