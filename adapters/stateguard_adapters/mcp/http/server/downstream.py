"""The client's end of one HTTP request: its body coming in, the reply going out, and its going away."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator

from starlette.types import Receive, Scope, Send

from stateguard import limits
from stateguard_adapters.mcp.http.replies import EVENT_STREAM, JSON, Headers, Rejected, Reply, media_type
from stateguard_adapters.mcp.http.routing import HEADER_MISMATCH
from stateguard_adapters.mcp.http.sse import Event
from stateguard_adapters.mcp.wire.messages import OVER_LIMIT, Message, too_large

_SILENT_BODY_SECONDS = 30.0
_STREAM_HEADERS = {"content-type": EVENT_STREAM, "cache-control": "no-cache, no-transform", "x-accel-buffering": "no"}


class Downstream:
    """One ASGI request and its response."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.verb: str = scope["method"]
        self._raw_headers: list[tuple[bytes, bytes]] = scope["headers"]
        #: They go out with whatever response is given.
        self.added_headers: Headers = {}
        self._receive = receive
        self._send = send
        self._limit: asyncio.Timeout | None = None
        self._ended = False
        #: Whether a stream has begun, so that the status can no longer be chosen.
        self.streaming = False
        self.gone = False
        #: For how many seconds the work goes on after the client has gone.
        self.patience = 0.0

    def headers(self) -> Headers:
        """A protocol header that stands twice is refused, since one reader takes the first and another the last."""
        headers: Headers = {}
        for raw_name, raw_value in self._raw_headers:
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1").strip(" \t")
            if name in headers and name.startswith(("mcp-", "authorization", "content-", "stateguard-")):
                raise Rejected(400, f"the header {name.title()} stands twice", HEADER_MISMATCH)
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        return headers

    async def body(self, headers: Headers) -> bytes:
        content_type = headers.get("content-type", "")
        charset = content_type.lower().partition("charset=")[2].partition(";")[0].strip('" ')
        plain = charset in ("", "utf-8", "utf8") and headers.get("content-encoding", "identity") == "identity"
        if media_type(content_type) != JSON or not plain:
            raise Rejected(415, f"the body must be {JSON}, in UTF-8 and not compressed")
        body, more = bytearray(), True
        announced = int(length) if (length := headers.get("content-length", "")).isdecimal() else 0
        while max(announced, len(body)) <= limits.MESSAGE_BYTES:
            if not more:
                return bytes(body)
            try:
                async with asyncio.timeout(_SILENT_BODY_SECONDS):
                    part = await self._receive()
            except TimeoutError:
                raise Rejected(408, "the rest of the body did not arrive", headers={"connection": "close"}) from None
            if part["type"] != "http.request":
                raise Rejected(400, "the body was cut short")
            body += part.get("body", b"")
            more = part.get("more_body", False)
        raise Rejected(413, str(too_large()), OVER_LIMIT)

    @contextlib.asynccontextmanager
    async def attended(self) -> AsyncIterator[None]:
        """Run the block until it ends, or the client has gone and `patience` has passed, or `interrupt` is called."""
        watcher = asyncio.create_task(self._watch())
        try:
            async with asyncio.timeout(None) as self._limit:
                yield
        except TimeoutError:
            if not (self._limit and self._limit.expired()):
                raise
        finally:
            self._limit = None
            watcher.cancel()

    def interrupt(self, after: float = 0.0) -> None:
        if self._limit and not self._limit.expired():
            when = asyncio.get_running_loop().time() + after
            self._limit.reschedule(min(when, self._limit.when() or when))

    async def reply(self, reply: Reply) -> None:
        await self._start(reply.status, reply.headers | {"content-length": str(len(reply.body))})
        await self._end(reply.body)

    async def begin_stream(self, headers: Headers) -> None:
        self.streaming = True
        await self._start(200, headers | _STREAM_HEADERS)

    async def event(self, event: Event) -> None:
        if not self._ended:
            await self._send({"type": "http.response.body", "body": event.encode(), "more_body": True})

    async def message(self, message: Message) -> None:
        await self.event(Event(message.raw, name=b"message"))

    async def conclude(self, otherwise: Reply) -> None:
        """End the stream. If nothing was sent at all, send this."""
        if not self._ended:
            await (self._end(b"") if self.streaming else self.reply(otherwise))

    async def _start(self, status: int, headers: Headers) -> None:
        raw = [(name.encode(), value.encode("latin-1")) for name, value in (headers | self.added_headers).items()]
        await self._send({"type": "http.response.start", "status": status, "headers": raw})

    async def _end(self, body: bytes) -> None:
        self._ended = True
        await self._send({"type": "http.response.body", "body": body})

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        if not self._ended:
            self.gone = True
            self.interrupt(self.patience)
