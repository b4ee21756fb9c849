"""What the listening proxy stands in front of: a server that speaks HTTP, or looks as if it did."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Protocol

from stateguard import Unverifiable
from stateguard_adapters.mcp.http.client.endpoint import Endpoint
from stateguard_adapters.mcp.http.client.posting import PostingUpstream
from stateguard_adapters.mcp.http.replies import EVENT_STREAM, JSON, SESSION, Headers, Reply
from stateguard_adapters.mcp.http.routing import Mirrors
from stateguard_adapters.mcp.wire.messages import METHOD_NOT_FOUND, Json, Message, error_reply

_PROBE_SECONDS = 4.0
_PING = Message({"jsonrpc": "2.0", "id": "stateguard-health", "method": "ping"})
# Some servers open a session for each request that names none, and would keep one for each probe.
_PROBE_HEADERS = {"content-type": JSON, "accept": f"{JSON}, {EVENT_STREAM}", SESSION: "stateguard-health"}


class Line(Protocol):
    """One caller's way to the server."""

    #: The caller's credentials, and its session's id and version.
    headers: Headers
    mirrors: Mirrors

    async def forward(self, verb: str, headers: Headers, message: Message | None) -> Reply:
        """Pass on a request of the caller. Raises `Rejected`."""

    def ask(self, method: str, params: Json, timeout: float) -> Json:
        """An `Ask` in the caller's name. Never call it on the event loop."""

    def close(self) -> None:
        """Give up what is still being asked."""


class Backend(Protocol):
    """Either `Passthrough`, for a URL, or `Children`, for a command."""

    def line(self, owner: str, heard: Callable[[Message], object]) -> Line:
        """A line for a caller. `heard` gets the notifications that come with the guard's own requests."""

    async def probe(self) -> None:
        """Raise `Unverifiable` unless a new client could reach the server."""

    async def close(self) -> None:
        """Leave nothing running."""


class Passthrough:
    """A server at a URL. Its sessions are its own, so any replica can serve any request."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def line(self, owner: str, heard: Callable[[Message], object]) -> Line:
        line = _PassthroughLine(self._endpoint, asyncio.get_running_loop())
        line.start(lambda message: line.overheard(message, heard), lambda _: None)
        return line

    async def probe(self) -> None:
        """The probe has no caller's credentials, so a 401 shows that the server is up as well as a 200 does."""
        origin = self._endpoint.address.origin
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                reply = await self._endpoint.open("POST", _PROBE_HEADERS, _PING.raw)
                await reply.close()
        except TimeoutError:
            raise Unverifiable(f"the server at {origin} did not answer within {_PROBE_SECONDS:g} s") from None
        if reply.status >= 500:
            raise Unverifiable(f"the server at {origin} answers with HTTP {reply.status}")

    async def close(self) -> None:
        await self._endpoint.close()


class _PassthroughLine(PostingUpstream):
    """The caller's own requests go on as they are, and the guard's are posted beside them."""

    async def forward(self, verb: str, headers: Headers, message: Message | None) -> Reply:
        return await self._endpoint.open(verb, headers, message.raw if message else b"")

    def overheard(self, message: Message, heard: Callable[[Message], object]) -> None:
        """The client knows nothing of the guard's requests, so it cannot be asked anything about one."""
        if message.is_request and message.method == "ping":
            self.send(message.reply({}))
        elif message.is_request:
            self.send(error_reply(message.id, METHOD_NOT_FOUND, "stateguard: no client waits for this request"))
        elif message.method:
            heard(message)
