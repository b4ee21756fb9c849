"""One HTTP request on its way through the guard, and whatever the server sends back for it."""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
from functools import partial

from stateguard.adapter import off_loop, unverified
from stateguard_adapters.mcp.http.replies import LAST_EVENT, SESSION, Headers, Rejected, Reply
from stateguard_adapters.mcp.http.server.callers import RESUME_SECONDS, Caller, Callers, OpenRequest
from stateguard_adapters.mcp.http.server.downstream import Downstream
from stateguard_adapters.mcp.http.sse import Event
from stateguard_adapters.mcp.session.exchange import Exchange
from stateguard_adapters.mcp.session.session import Session
from stateguard_adapters.mcp.wire.messages import (
    REFUSED,
    SERVER_GONE,
    BadMessage,
    Json,
    Message,
    dropped_response,
    error_reply,
    from_server,
    id_key,
)

_NOTICE_SECONDS = 0.5
_UNKNOWN_REQUEST = "stateguard: this response cannot be checked, since its request went through another proxy process"


class HttpRelay:
    """Serves one HTTP request: a POST with a `message`, a GET for a stream, or a DELETE of the session."""

    def __init__(
        self, callers: Callers, caller: Caller, client: Downstream, headers: Headers, message: Message | None
    ) -> None:
        self._callers = callers
        self._caller = caller
        self._client = client
        self._headers = headers
        self._message = message
        #: The request of this POST, for as long as it has no response.
        self._own: Exchange | None = None
        #: The request whose stream this is, from its start or resumed.
        self._carried: OpenRequest | None = None
        self._resumed = message is None and LAST_EVENT in headers
        #: Whether the client can come back for the rest of the stream.
        self._resumable = self._resumed
        #: The guard's own requests that the server has rejected as it would the caller's.
        self._turned_away: dict[str, Rejected] = {}

    async def run(self) -> None:
        """Admit the request, send it on, and pass back what comes. Raises `Rejected` for the client to be told."""
        message = self._message
        try:
            if message and message.is_request:
                self._carried = self._caller.open(message, self._ask)
                self._own = self._carried.exchange
            elif message:
                self._take_note(message)
            elif self._resumed:
                self._carried = self._caller.resumed_by(self._headers[LAST_EVENT])
            with self._carried or contextlib.nullcontext():
                if self._carried and message and (answer := await self._admit(self._carried, message)):
                    return await self._reply(answer)
                await self._forward_in_time()
        except Rejected as failure:
            # A stream that breaks off is simply ended, if the client can ask for the rest.
            if not (self._client.streaming and self._resumable and failure.error["code"] == SERVER_GONE):
                self._resumable = False
                await self._pass_on_ledger(failure.status)
                raise
        finally:
            if self._own and not self._resumable:
                self._caller.drop(self._own)
            self._carried = self._own = None  # they refer back to this object, and would wait for the garbage collector

    async def _admit(self, opened: OpenRequest, request: Message) -> Reply | None:
        """None if the request may go to the server, or else the reply to give in its place."""
        caller, exchange = self._caller, opened.exchange
        if not caller.identity.modern:
            # In this era a lost connection cancels nothing: the call runs on, and must keep its locks while it does.
            self._client.patience = RESUME_SECONDS
        if answer := await off_loop(exchange.admit) if exchange.admit_blocks else exchange.admit():
            return self._refusal(request, answer)
        opened.is_sent = True
        try:
            if caller.identity.modern:
                caller.line.mirrors.check(self._headers, request)
        except Rejected as mismatch:
            return Reply.of(await self._finish(exchange, mismatch.response(request.id)), mismatch.status)
        if exchange.request is not request:
            self._message = exchange.request
            self._headers |= caller.line.mirrors.headers(exchange.request) if caller.identity.modern else {}
        return None

    def _ask(self, method: str, params: Json, timeout: float) -> Json:
        """An `Ask` in the caller's name, which keeps the statuses that the client should get."""
        try:
            response = self._caller.line.ask(method, params, timeout)
        except Rejected as failure:
            # A 400 for a repeated read is about that read. Any of these would have met the caller's own request.
            if failure.status in (401, 403, 404, 406, 429, 503) or (failure.status == 400 and method.endswith("/list")):
                self._turned_away[repr((method, params))] = failure
            raise
        if self._turned_away:  # a second attempt has worked
            self._turned_away.pop(repr((method, params)), None)
        return response

    def _refusal(self, request: Message, answer: Message) -> Reply:
        """If the server turned the guard away, its status tells the client to sign in, wait or start over."""
        if (failure := next(iter(self._turned_away.copy().values()), None)) is None:
            return Reply.of(answer)
        if failure.status in (401, 403):
            text = str(unverified(str(request.method), failure, advice=""))
            return Reply.of(error_reply(request.id, REFUSED, text), failure.status, self._outward(failure.headers))
        return Reply.of(failure.response(request.id), failure.status, self._outward(failure.headers))

    def _take_note(self, message: Message) -> None:
        if not self._caller.session.allows(message):
            raise Rejected(400, f"{message.method} is a request, and needs an id")
        cancelled = message.params.get("requestId") if message.method == "notifications/cancelled" else None
        if cancelled is not None and (request := self._caller.find(cancelled)):
            request.exchange.cancel()

    async def _forward_in_time(self) -> None:
        """The handshake and lists have a deadline. A call may take as long as it likes."""
        if self._own is None or self._own.deadline == math.inf:
            return await self._forward()
        method = self._own.request.method
        try:
            async with asyncio.timeout(self._own.deadline - time.monotonic()):
                return await self._forward()
        except TimeoutError:
            if self._own:
                self._resumable = False
                raise Rejected(504, f"the server did not answer {method} in time", SERVER_GONE) from None

    async def _forward(self) -> None:
        reply = await self._caller.line.forward(self._client.verb, self._headers, self._message)
        try:
            self._follow_session(reply)
            if reply.events is None:
                reply.body = await self._screen_body(reply)
                await self._reply(Reply(reply.status, self._outward(reply.headers, reply), reply.body))
            else:
                await self._stream(reply)
        finally:
            await reply.close()

    async def _reply(self, reply: Reply) -> None:
        await self._pass_on_ledger(reply.status)
        await self._client.reply(reply)

    async def _pass_on_ledger(self, status: int) -> None:
        """A client that gets this status may start a new session at once, so the ledger must be ready for it."""
        identity, ended_sessions = self._caller.identity, self._callers.ended_sessions
        if self._is_handshake:
            step = ended_sessions.give_back if status != 200 else None
        elif self._client.verb == "DELETE":
            step = ended_sessions.retire if status < 300 else None
        else:
            step = ended_sessions.offer if status == 404 and identity.server_session else None
        if step and identity.session:
            await off_loop(partial(step, identity))

    def _follow_session(self, reply: Reply) -> None:
        """File the caller under the session that the server has just begun, or forget it if that has ended."""
        caller, identity = self._caller, self._caller.identity
        if not identity.session:
            return
        if self._is_handshake and reply.status == 200:
            if given := reply.headers.get(SESSION):
                caller.line.headers[SESSION] = given
                self._callers.rename(caller, identity._replace(server_session=given))
        elif self._is_handshake or reply.status == 404 or (self._client.verb == "DELETE" and reply.status < 300):
            self._callers.forget(caller)

    @property
    def _is_handshake(self) -> bool:
        return self._message is not None and self._message.method == "initialize"

    def _outward(self, headers: Headers, reply: Reply | None = None) -> Headers:
        """The server's headers for the client, with the session id that the client knows."""
        outward = {name: value for name, value in headers.items() if name != SESSION}
        if (
            reply
            and reply.status < 300
            and self._caller.identity.session
            and (self._is_handshake or SESSION in headers)
        ):
            outward[SESSION] = self._caller.identity.session_id
        return outward

    async def _screen_body(self, reply: Reply) -> bytes:
        """What the client gets for a whole body. No result gets past without its request.

        An error's body goes on as it is, since clients read it to choose a protocol era.
        """
        own, message, problem = self._own, None, "it is no response to this request"
        try:
            message = from_server(reply.body)
        except BadMessage as fault:
            problem = str(fault)
        if message and message.method is None:
            if own and id_key(message.id) == id_key(own.request.id):
                return (await self._finish(own, message)).raw
            is_an_error = "result" not in message.data
        else:  # such as a gateway's error page; but a batch could hold results
            is_an_error = reply.status >= 400 and not message and not reply.body.lstrip().startswith(b"[")
        if own and is_an_error and reply.status < 500:
            await self._finish(own, error_reply(own.request.id, SERVER_GONE, f"HTTP {reply.status}"))
        elif own and not is_an_error and reply.status < 400 and reply.body:
            raise Rejected(502, f"the server's reply was dropped: {problem}", SERVER_GONE)
        return reply.body if is_an_error else b""

    async def _stream(self, reply: Reply) -> None:
        assert reply.events is not None
        client = self._client
        await client.begin_stream(self._outward(reply.headers, reply))
        standing = self._message is None or self._message.method == "subscriptions/listen"
        notices = asyncio.create_task(self._give_notices(self._own or self._caller.session)) if standing else None
        try:
            async for event in reply.events:
                if event.id and self._caller.identity.session and not client.gone:
                    # The client can come back for the rest, and the server keeps it only once this stream is closed.
                    self._resumable, client.patience = True, 0.0
                    if self._carried:
                        self._carried.event_ids.append(event.id.decode("latin-1").strip())
                if event.data:
                    message = await self._screen(event.data)
                    event = event._replace(data=message.raw) if message else Event(id=event.id, retry=event.retry)
                if event != Event():
                    await client.event(event)
        finally:
            if notices:
                notices.cancel()

    async def _give_notices(self, source: Exchange | Session) -> None:
        while True:
            await asyncio.sleep(_NOTICE_SECONDS)
            for notice in source.notices():
                await self._client.message(notice)

    async def _screen(self, raw: bytes) -> Message | None:
        """What the client gets for a message on a stream. No response gets past without its request."""
        caller = self._caller
        try:
            message = from_server(raw)
        except BadMessage as fault:
            if (error := dropped_response(raw, fault)) is None:
                return None
            message = error
        if message.method is not None:
            update = None if message.is_request else caller.session.heard(message)
            return await self._finish(update, message) if update else message
        if self._own and id_key(message.id) == id_key(self._own.request.id):
            return await self._finish(self._own, message)
        if (request := caller.find(message.id)) and request.is_sent:
            return await self._finish(request.exchange, message)
        if self._resumed:
            return caller.repeat(message) or error_reply(message.id, REFUSED, _UNKNOWN_REQUEST)
        return message if message.id is None and "result" not in message.data else None

    async def _finish(self, exchange: Exchange, response: Message) -> Message:
        if self._client.gone:
            exchange.cancel()  # what nobody will see must not count as read
        if exchange is self._own:
            self._own = None
        if self._resumable:  # a client that goes away just now will ask for this response again
            return await asyncio.shield(self._caller.finish(exchange, response, repeatable=True))
        return await self._caller.finish(exchange, response)
