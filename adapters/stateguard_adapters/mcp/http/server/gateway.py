"""The MCP route: what a request must be like before the guard looks at it, and how many there may be."""

from __future__ import annotations

import asyncio
from functools import partial

from starlette.types import Receive, Scope, Send

from stateguard import StateguardError, limits
from stateguard.adapter import called_by, off_loop
from stateguard_adapters.mcp.http import routing
from stateguard_adapters.mcp.http.replies import LAST_EVENT, SESSION, VIA, Headers, Rejected, Reply
from stateguard_adapters.mcp.http.server.backend import Backend
from stateguard_adapters.mcp.http.server.callers import Callers
from stateguard_adapters.mcp.http.server.downstream import Downstream
from stateguard_adapters.mcp.http.server.identity import Identifier, Identity
from stateguard_adapters.mcp.http.server.relay import HttpRelay
from stateguard_adapters.mcp.session.server import GuardedServer
from stateguard_adapters.mcp.wire.messages import OVER_LIMIT, SERVER_GONE, BadMessage, Message, from_client
from stateguard_adapters.mcp.wire.stderr import tell_seldom

_TIDY_SECONDS = 5.0
_LARGE_BYTES = 1 << 20
_STOPPED = Rejected(503, "the proxy stopped before the server answered; the call may have run", SERVER_GONE)


class Gateway:
    """An ASGI application. Make it on the event loop that will serve it."""

    def __init__(self, server: GuardedServer, backend: Backend, identifier: Identifier) -> None:
        self._backend = backend
        self._identifier = identifier
        self._callers = Callers(server, backend)
        self._requests: set[Downstream] = set()
        self._standing: set[Downstream] = set()
        self._tidying = asyncio.create_task(self._tidy())
        self.stopping = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        client, message = Downstream(scope, receive, send), None
        try:
            headers = client.headers()
            called_by(headers.get(VIA, ""))
            if client.verb == "POST":
                message = await _parse(await client.body(headers))
                routing.check(headers, message)
            elif client.verb not in ("GET", "DELETE"):
                raise Rejected(405, "MCP uses POST, GET and DELETE", headers={"allow": "GET, POST, DELETE"})
            if await self._serve(client, headers, message):
                return await client.conclude(Reply(204))
            failure = _STOPPED
        except BadMessage as fault:
            return await client.reply(Reply.of(fault.reply, 400))
        except Rejected as rejected:
            failure = rejected
        except StateguardError as error:
            tell_seldom(str(error))
            failure = Rejected(503, "the proxy cannot serve requests; its log says why", SERVER_GONE)
        request_id = message.id if message and message.is_request else None
        if client.streaming and request_id is not None:
            await client.message(failure.response(request_id))
        await client.conclude(failure.reply(request_id))

    def stop(self, grace: float) -> None:
        """End the standing streams now, and other requests once they have had this long."""
        self.stopping = True
        for client in self._standing:
            client.interrupt()
        for client in self._requests:
            client.interrupt(grace)

    async def close(self) -> None:
        self._tidying.cancel()
        self._callers.close()
        await self._backend.close()

    async def _serve(self, client: Downstream, headers: Headers, message: Message | None) -> bool:
        """Relay a request if there is room for it. Returns False if it was cut off."""
        standing = message.method == "subscriptions/listen" if message else client.verb == "GET"
        if self.stopping and (standing or (message and message.is_request)):
            raise Rejected(503, "the proxy is stopping", SERVER_GONE, headers={"retry-after": "1"})
        group = self._standing if standing else self._requests
        most = limits.STANDING_STREAMS if standing else limits.REQUESTS_IN_FLIGHT
        if message and not message.is_request:
            most *= 2  # an answer or a cancellation is what lets a waiting request end
        if len(group) >= most:
            text = f"{most} {'streams are open' if standing else 'requests are in flight'}, which is the limit"
            raise Rejected(503, text, OVER_LIMIT, headers={"retry-after": "1"})
        group.add(client)
        try:
            async with client.attended():
                identity = await self._identify(headers, message)
                client.added_headers = self._identifier.cookie_for(identity, headers)
                with self._callers.serving(identity) as caller:
                    if client.verb == "GET" and caller.resumed_by(headers.get(LAST_EVENT)):
                        self._standing.discard(client)  # it carries a call, which a stop must wait for
                        self._requests.add(client)
                    caller.line.headers = self._identifier.for_own_requests(identity, headers)
                    forwarded = self._identifier.forwarded(identity, headers, message)
                    await HttpRelay(self._callers, caller, client, forwarded, message).run()
                    return True
        finally:
            self._standing.discard(client)
            self._requests.discard(client)
        return standing and client.streaming

    async def _identify(self, headers: Headers, message: Message | None) -> Identity:
        identity = self._identifier.identify(headers, message)
        if not identity.session or headers.get(SESSION):
            return identity
        as_session = partial(self._identifier.identify, headers, message)
        return await off_loop(partial(self._callers.ended_sessions.succeed, identity, as_session))

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            self._callers.tidy()


async def _parse(body: bytes) -> Message:
    return await off_loop(lambda: from_client(body)) if len(body) > _LARGE_BYTES else from_client(body)
