"""Post messages to the server, and bring back what it answers."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any

from stateguard_adapters.mcp.http.client.endpoint import Endpoint
from stateguard_adapters.mcp.http.replies import (
    EVENT_STREAM,
    JSON,
    LAST_EVENT,
    SESSION,
    VERSION,
    Headers,
    Rejected,
    Reply,
)
from stateguard_adapters.mcp.http.routing import INVALID_PARAMS, Mirrors, encode, routing_headers
from stateguard_adapters.mcp.http.sign_in.account import Need
from stateguard_adapters.mcp.wire.messages import META_VERSION, METHOD_NOT_FOUND, SERVER_GONE, Json, Message, id_key
from stateguard_adapters.mcp.wire.upstream import Upstream

OAUTH_ADVICE = (
    "Interactive OAuth sign-in is not relayed for an HTTP client: run `stateguard login` and start the proxy with "
    "--use-login, or have the client send a token that was issued in advance"
)
_MOST_FAILED_RESUMPTIONS = 3
_STREAM_END_SECONDS = 1.0


class Position:
    """How far a stream has come, and how long the server wants us to wait before taking it up again."""

    def __init__(self) -> None:
        self.last_id = ""
        self.pause = 1.0


class _Failure(dict[str, Any]):
    """An error response that the server did not give."""

    cause: Rejected


class PostingUpstream(Upstream):
    """Speaks for one caller, on an event loop that is already running. Only `send` and `ask` may be called off it."""

    def __init__(self, endpoint: Endpoint, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        #: What goes with every message: credentials, and the session's id and version.
        self.headers: Headers = {}
        self._endpoint = endpoint
        self._loop = loop
        self.mirrors = Mirrors()
        self._tasks: set[asyncio.Task[None]] = set()
        self._unanswered: dict[str, tuple[Message, asyncio.Task[None]]] = {}

    def _open(self) -> None:
        """Each message brings its own connection."""

    def send(self, message: Message) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._dispatch, message)

    def close(self) -> None:
        self._ended("was disconnected")
        self._on_message = lambda _: None  # it refers back to the session, which can now be freed at once
        for task in self._tasks:
            task.cancel()

    def _response(self, method: str, request_id: str, timeout: float) -> Json:
        response = super()._response(method, request_id, timeout)
        if isinstance(response, _Failure):
            raise response.cause
        if method == "tools/list":
            self.mirrors.learn(response)
        return response

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := self._loop.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _dispatch(self, message: Message) -> asyncio.Task[None] | None:
        if message.method == "notifications/cancelled":
            cancelled = self._unanswered.pop(id_key(message.params.get("requestId")), None)
            if cancelled:
                cancelled[1].cancel()
            if cancelled[0].modern_meta if cancelled else VERSION not in self.headers:
                return None  # without a session, closing the stream is the only way to cancel
        task = self._spawn(self._carry(message))
        if message.is_request:
            self._unanswered[id_key(message.id)] = message, task
        return task

    async def _carry(self, message: Message) -> None:
        try:
            reply = await self._post(message)
            try:
                await self._take(message, reply)
            finally:
                await reply.close()
        except Rejected as failure:
            self._failed(message, failure)

    async def _post(self, message: Message) -> Reply:
        headers = self.headers | {"content-type": JSON, "accept": f"{JSON}, {EVENT_STREAM}"}
        if meta := message.modern_meta:
            headers.pop(SESSION, None)
            headers[VERSION] = encode(str(meta[META_VERSION]))
            headers |= routing_headers(message) | self.mirrors.headers(message)
        return await self._endpoint.open("POST", headers, message.raw, _need(message))

    async def _take(self, message: Message, reply: Reply) -> None:
        if reply.status >= 400:
            return self._turned_down(message, reply)
        if not message.is_request:
            return None
        if reply.events:
            await self._follow(message, reply)
        elif reply.body:
            self._hand_over(message, reply.body)
        if self._awaits(message):
            text = f"the server's reply (HTTP {reply.status}) held no response to {message.method}"
            raise Rejected(502, text, SERVER_GONE)
        return None

    async def _follow(self, request: Message, reply: Reply) -> None:
        """Read a request's stream, and take it up again for as long as the server puts the response off."""
        position, failures = Position(), 0
        stream: Reply | None = reply
        while True:
            try:
                await self._read(stream or await self._listen(position), position, request)
                failures = 0
            except Rejected as failure:
                failures += 1
                broke_off = failure.error["code"] == SERVER_GONE and failure.status >= 500
                if not (broke_off and position.last_id and failures <= _MOST_FAILED_RESUMPTIONS):
                    raise
            if not self._awaits(request) or not position.last_id or request.modern_meta:
                return
            stream = None
            await asyncio.sleep(position.pause)

    async def _listen(self, position: Position) -> Reply:
        resume = {LAST_EVENT: position.last_id} if position.last_id else {}
        reply = await self._endpoint.open("GET", self.headers | resume | {"accept": EVENT_STREAM})
        if reply.events is None:
            raise self._rejection(reply, "a request for its event stream")
        return reply

    async def _read(self, reply: Reply, position: Position, request: Message | None = None) -> None:
        assert reply.events is not None
        try:
            async with asyncio.timeout(None) as limit:
                async for event in reply.events:
                    if event.id is not None:
                        position.last_id = event.id.decode("latin-1").strip()
                    if event.retry is not None:
                        position.pause = min(max(int(event.retry[:9]) / 1000, 0.05), 60)
                    if event.data and event.name in (None, b"", b"message"):
                        self._hand_over(request, event.data)
                    if request and not self._awaits(request) and limit.when() is None:
                        # A stream that is read to its end leaves a connection that can be used again.
                        limit.reschedule(self._loop.time() + _STREAM_END_SECONDS)
        except TimeoutError:
            pass
        finally:
            await reply.close()

    def _hand_over(self, request: Message | None, raw: bytes) -> None:
        # A list that was seen before is not parsed, and so never reaches `_deliver`.
        if request and request.id in self._waiting and request.id.encode() in raw:
            self._unanswered.pop(request.id, None)
        self._received(raw)

    def _deliver(self, message: Message) -> None:
        if message.method is None:
            self._unanswered.pop(id_key(message.id), None)
        super()._deliver(message)

    def _awaits(self, request: Message) -> bool:
        return self._unanswered.get(id_key(request.id), (None,))[0] is request

    def _turned_down(self, message: Message, reply: Reply) -> None:
        """Some errors are the server's own answer, whatever their status. The rest say nothing about its state."""
        failure = self._rejection(reply, message.method or "a response")
        if message.is_request and reply.status in (400, 404, 405, 406):
            unknown = failure.error["code"] in (METHOD_NOT_FOUND, INVALID_PARAMS)
            if message.method == "server/discover" or (message.modern_meta and unknown):
                if failure.error["code"] == SERVER_GONE:  # a server of the handshake era need not answer in JSON
                    failure.error["code"] = METHOD_NOT_FOUND
                return self._deliver(failure.response(message.id))
        raise failure

    def _rejection(self, reply: Reply, what: str) -> Rejected:
        text = f"the server at {self._endpoint.address.origin} answered {what} with HTTP {reply.status}"
        if reply.status == 401:
            text += ": it wants other credentials"
            if "authorization" in self._endpoint.address.headers:
                text += ". Give the proxy another token, or give it none and run `stateguard login`"
        elif reply.status == 403:
            text += ": these credentials are not allowed to do that"
        elif reply.status in (404, 405) and what == "initialize":
            text += ": check the URL. It must speak Streamable HTTP, not the older HTTP+SSE transport"
        failure = Rejected(reply.status, text, SERVER_GONE, headers=reply.headers)
        failure.retry_after = reply.retry_after
        if reply.status not in (401, 403):
            failure.error = reply.error() or failure.error
        return failure

    def _failed(self, message: Message, failure: Rejected) -> None:
        if message.is_request and self._awaits(message):
            response = _Failure(failure.response(message.id).data)
            response.cause = failure
            self._deliver(Message(response))


def _need(message: Message) -> Need:
    if message.method in ("initialize", "server/discover"):
        return Need.HANDSHAKE
    return Need.REQUEST if message.is_request and message.method != "ping" else Need.BACKGROUND
