"""The proxy's session as middleware of an `mcp.Client`."""

from __future__ import annotations

import contextlib
import contextvars
import os
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from stateguard import Misuse
from stateguard.adapter import off_loop
from stateguard.tools import ToolGuard
from stateguard_adapters.mcp.sdk.bridge import as_response, asker, carry, result_of
from stateguard_adapters.mcp.session.server import GuardedServer
from stateguard_adapters.mcp.session.session import Session
from stateguard_adapters.mcp.wire.messages import Json, Message

if TYPE_CHECKING:
    from mcp import Client

# The session whose own request this task is sending.
_asking: contextvars.ContextVar[object] = contextvars.ContextVar("stateguard_asking", default=None)


@contextlib.asynccontextmanager
async def guard_client(
    client: Client,
    name: str,
    *,
    guard: ToolGuard | None = None,
    scope: str | None = None,
    lock: str | os.PathLike[str] | None = None,
    frozen: bool = False,
    max_list_age: float = 0.0,
) -> AsyncIterator[Client]:
    """Connect a client, with its server's manifest pinned as `name` and its writes verified.

    Use it where the client itself would stand: `async with guard_client(Client(...), "crm") as client`.
    The options are those of `stateguard proxy`. A refused call returns an error result for the model.
    """
    if not hasattr(client, "middleware") or not hasattr(client, "call_tool"):
        raise Misuse(f"guard_client takes an mcp.Client of mcp 2.4 or later, not {type(client).__name__}")
    with contextlib.suppress(RuntimeError):
        if client.session:
            raise Misuse("guard_client connects the client itself, so give it one that is not yet connected")
    from mcp.client import NotificationFilter

    server = GuardedServer(name, guard or ToolGuard(), lock=lock, frozen=frozen, max_list_age=max_list_age)
    session, own = server.session(scope), client.middleware

    def hear(notification: Any) -> Any:
        session.heard(Message({"method": notification.method}))
        return notification

    client.middleware = [partial(_relay, session), NotificationFilter(hear), *(own or ())]
    fault = None
    try:
        async with client:
            if (fault := await _fault_in_rules(server, client)) is None:
                yield client
        if fault:  # raised out here, where the client's task groups cannot wrap it
            raise fault
    finally:
        client.middleware = own
        session.close()
        server.close()


async def _fault_in_rules(server: GuardedServer, client: Client) -> Misuse | None:
    if server.guard.rules.data.get("rule") or "preset" in server.settings:
        await client.list_tools()  # which pins them, if this is the first use
        try:
            await off_loop(server.check_rules)
        except Misuse as fault:
            return fault
    return None


async def _relay(session: Session, message: Any, call_next: Any) -> Any:
    if message.is_notification or _asking.get() is session:
        return await call_next(message)
    request = Message({"jsonrpc": "2.0", "id": 1, "method": message.method, "params": dict(message.params)})

    async def send(params: Json) -> Json:
        return as_response(await call_next(message if params is request.params else replace(message, params=params)))

    return result_of(await carry(session.open(request, asker(partial(_send, session, message.context))), send))


async def _send(session: Session, connection: Any, method: str, params: Json) -> Any:
    from mcp.types import Request
    from pydantic import TypeAdapter

    _asking.set(session)
    return await connection.send_request(Request[Json, str](method=method, params=params), TypeAdapter(Json))
