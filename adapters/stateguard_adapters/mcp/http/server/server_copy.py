"""One stdio server, made to answer many HTTP requests: each message of it goes to the stream that it belongs to."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from stateguard import limits
from stateguard_adapters.mcp.http.replies import EVENT_STREAM, Rejected, Reply
from stateguard_adapters.mcp.http.sse import Event
from stateguard_adapters.mcp.wire.messages import (
    META_SUBSCRIPTION,
    METHOD_NOT_FOUND,
    SERVER_GONE,
    Json,
    Message,
    error_code,
    error_reply,
    id_key,
    notification,
)
from stateguard_adapters.mcp.wire.upstream import Upstream

_LOG_LEVEL = "io.modelcontextprotocol/logLevel"
_MODERN_STATUS: dict[int | None, int] = {METHOD_NOT_FOUND: 404, -32020: 400, -32021: 400, -32022: 400}
_QUIET_SECONDS = 15.0
_MOST_WAITING = 10_000


class _Stream:
    """Messages on their way to one HTTP response. None ends it."""

    def __init__(self, request: Message | None = None, *, takes_events: bool = True) -> None:
        self.request = request
        self.takes_events = takes_events
        self.meta: Json = _meta(request.params) if request else {}
        self._queue = asyncio.Queue[Message | None]()
        self._bytes = 0

    def put(self, message: Message | None) -> None:
        """Notifications are dropped once a reader is this far behind, or it would take all of our memory."""
        if message and message.method and (self._bytes > limits.MESSAGE_BYTES or self._queue.qsize() > _MOST_WAITING):
            return
        self._bytes += len(message.raw) if message else 0
        self._queue.put_nowait(message)

    async def get(self) -> Message | None:
        """The next message. Raises `TimeoutError` when it is time to show that the stream is alive."""
        async with asyncio.timeout(_QUIET_SECONDS):
            message = await self._queue.get()
        self._bytes -= len(message.raw) if message else 0
        return message

    def hand_over(self, other: _Stream) -> None:
        while not self._queue.empty():
            other.put(self._queue.get_nowait())
        self._bytes = 0

    async def events(self, first: Event) -> AsyncIterator[Event]:
        yield first
        while True:
            try:
                if (message := await self.get()) is None:
                    return
                yield Event(message.raw, name=b"message")
            except TimeoutError:
                yield Event(comment=b"")


class ServerCopy:
    """One process of the server. Requests get ids of our own, since clients that share it may use the same ones."""

    def __init__(self, upstream: Upstream, owner: str, *, shared: bool) -> None:
        self.upstream = upstream
        self.owner = owner
        self._used = time.monotonic()
        self._shared = shared
        self._numbers = itertools.count(1)
        self._streams: dict[str, _Stream] = {}
        self._standing: _Stream | None = None
        self._backlog = _Stream()

    @property
    def idle_seconds(self) -> float:
        return 0.0 if self._streams or self._standing else time.monotonic() - self._used

    def note_use(self) -> None:
        self._used = time.monotonic()

    def start(self, loop: asyncio.AbstractEventLoop, on_end: Callable[[], object]) -> None:
        """Start the server. This alone is called off the event loop."""

        def soon(function: Callable[..., object], *arguments: object) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(function, *arguments)

        def ended(reason: str) -> None:
            self.end(reason)
            on_end()

        self.upstream.start(partial(soon, self._route), partial(soon, ended))

    def end(self, reason: str) -> None:
        """Answer every request that waits, and end every stream."""
        for key in list(self._streams):
            self._answer(key, error_reply(None, SERVER_GONE, f"stateguard: the server {reason}"))
        if self._standing:
            self._standing.put(None)

    async def request(self, message: Message, *, takes_events: bool) -> Reply:
        """Send a request. The reply is plain JSON if its response is the first thing to come, or else a stream."""
        if self.upstream.gone:
            raise Rejected(502, f"the server {self.upstream.gone}", SERVER_GONE)
        number = next(self._numbers)
        stream = self._streams[str(number)] = _Stream(message, takes_events=takes_events)
        sent = message.edited({**message.data, "id": number})
        if self._shared and "progressToken" in stream.meta:
            sent = _with(sent, "params", _meta=stream.meta | {"progressToken": number})
        if takes_events and message.method != "initialize":
            self._backlog.hand_over(stream)
        self.upstream.send(sent)
        try:
            while True:
                try:
                    first = await stream.get()
                except TimeoutError:
                    if not takes_events:
                        continue
                    return self._streaming(stream, Event(comment=b""), number)
                if first is None:
                    return Reply(200, {"content-type": EVENT_STREAM})
                if first.method:
                    return self._streaming(stream, Event(first.raw, name=b"message"), number)
                return Reply.of(first, _MODERN_STATUS.get(error_code(first.data), 200) if self._shared else 200)
        except asyncio.CancelledError:
            self._cancel(str(number))
            raise

    def notify(self, message: Message) -> None:
        """Pass on a notification or a response of the session's client."""
        self.note_use()
        if message.method != "notifications/cancelled":
            return self.upstream.send(message)
        for key, stream in list(self._streams.items()):
            if stream.request and id_key(stream.request.id) == id_key(message.params.get("requestId")):
                self._cancel(key, message)
        return None

    def listen(self) -> Reply:
        """The session's standing stream. A new one replaces the old, whose client may be gone without a word."""
        stream = _Stream()
        if self._standing:
            self._standing.hand_over(stream)
            self._standing.put(None)
        self._standing = stream
        self._backlog.hand_over(stream)

        async def closed() -> None:
            self.note_use()
            if self._standing is stream:
                self._standing = None

        return Reply(200, {"content-type": EVENT_STREAM}, events=stream.events(Event(comment=b"")), on_close=closed)

    def _streaming(self, stream: _Stream, first: Event, number: int) -> Reply:
        async def closed() -> None:
            self._cancel(str(number))

        return Reply(200, {"content-type": EVENT_STREAM}, events=stream.events(first), on_close=closed)

    def _cancel(self, key: str, notice: Message | None = None) -> None:
        if stream := self._streams.pop(key, None):
            self.note_use()
            stream.put(None)
            notice = notice or notification("notifications/cancelled")
            self.upstream.send(_with(notice, "params", requestId=int(key)))

    def _answer(self, key: str, response: Message) -> None:
        if (stream := self._streams.pop(key, None)) and stream.request:
            self.note_use()
            if META_SUBSCRIPTION in (meta := _meta(response.data.get("result"))):
                response = _with(response, "result", _meta=meta | {META_SUBSCRIPTION: stream.request.id})
            stream.put(response.edited({**response.data, "id": stream.request.id}))
            stream.put(None)

    def _route(self, message: Message) -> None:
        if message.method is None:
            self._answer(id_key(message.id), message)
        elif self._shared:
            self._route_shared(message)
        else:
            self._stream_for(message).put(message)

    def _stream_for(self, message: Message) -> _Stream:
        """Stdio does not say which request a message is about. What comes during a call stays in order with it."""
        streams = [stream for stream in self._streams.values() if stream.takes_events]
        if (token := message.params.get("progressToken")) is not None:
            streams = [stream for stream in streams if stream.meta.get("progressToken") == token] or streams
        return streams[-1] if streams else self._standing or self._backlog

    def _route_shared(self, message: Message) -> None:
        """Several clients use this server, so a message that names no request goes to nobody, unless only one could
        have caused it."""
        meta, params = _meta(message.params), message.params
        if message.is_request:
            return self.upstream.send(error_reply(message.id, METHOD_NOT_FOUND, "stateguard: there is no session"))
        key = id_key(meta.get(META_SUBSCRIPTION, params.get("progressToken", params.get("requestId"))))
        if message.method == "notifications/message":
            logging = [key for key, stream in self._streams.items() if _LOG_LEVEL in stream.meta]
            key = logging[0] if len(logging) == 1 else key
        stream = self._streams.get(key)
        if stream is None or stream.request is None or not stream.takes_events:
            return None
        if message.method == "notifications/cancelled":
            return self._streams.pop(key).put(None)
        if META_SUBSCRIPTION in meta:
            message = _with(message, "params", _meta=meta | {META_SUBSCRIPTION: stream.request.id})
        elif "progressToken" in params:
            message = _with(message, "params", progressToken=stream.meta.get("progressToken"))
        return stream.put(message)


def _meta(holder: object) -> Json:
    meta = holder.get("_meta") if isinstance(holder, dict) else None
    return meta if isinstance(meta, dict) else {}


def _with(message: Message, part: str, **fields: Any) -> Message:
    return message.edited({**message.data, part: {**(message.data.get(part) or {}), **fields}})
