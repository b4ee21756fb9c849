"""A server at a URL, for a client that has one stream of messages and knows nothing of HTTP."""

from __future__ import annotations

import asyncio
import contextlib
import threading

from stateguard.limits import ANSWER_SECONDS
from stateguard_adapters.mcp.http.client.address import Address
from stateguard_adapters.mcp.http.client.endpoint import Endpoint
from stateguard_adapters.mcp.http.client.posting import Position, PostingUpstream
from stateguard_adapters.mcp.http.replies import EVENT_STREAM, JSON, SESSION, VERSION, Rejected, Reply
from stateguard_adapters.mcp.http.routing import encode
from stateguard_adapters.mcp.http.sign_in.account import Need
from stateguard_adapters.mcp.wire.messages import SERVER_GONE, Message, id_key, inside, notification
from stateguard_adapters.mcp.wire.stderr import tell

_INITIALIZED = notification("notifications/initialized")
_GOODBYE_SECONDS = 2.0
_LONGEST_PAUSE = 30.0


class Remote(PostingUpstream):
    """Keeps the session on the client's behalf: its id, its standing stream, and a new one when it expires."""

    def __init__(self, address: Address) -> None:
        super().__init__(Endpoint(address), asyncio.new_event_loop())
        self._outbox = asyncio.Queue[Message]()
        self._closing = asyncio.Event()
        self._renewing = asyncio.Lock()
        self._greeting: Message | None = None
        self._standing: asyncio.Task[None] | None = None
        self._thread = threading.Thread(target=self._run, name="stateguard-http", daemon=True)

    def _open(self) -> None:
        self._thread.start()

    def send(self, message: Message) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._outbox.put_nowait, message)

    def close(self) -> None:
        if self._thread.ident is None:
            return self._loop.close()
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._closing.set)
        if threading.current_thread() is not self._thread:
            self._thread.join(2 * _GOODBYE_SECONDS)
        return None

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._live())

    async def _live(self) -> None:
        self._spawn(self._send_in_order())
        await self._closing.wait()
        super().close()
        with contextlib.suppress(Rejected, TimeoutError):
            async with asyncio.timeout(_GOODBYE_SECONDS):
                await asyncio.gather(*self._tasks, return_exceptions=True)
                if SESSION in self.headers:
                    await (await self._endpoint.open("DELETE", self.headers)).close()
        await self._endpoint.close()

    async def _send_in_order(self) -> None:
        """Requests overlap, but nothing overtakes the handshake or a notification."""
        while True:
            message = await self._outbox.get()
            task = self._dispatch(message)
            if task and message.method and (message.method == "initialize" or not message.is_request):
                await asyncio.wait([task], timeout=ANSWER_SECONDS)
            if message.method == _INITIALIZED.method:
                self._stand_by()

    async def _post(self, message: Message) -> Reply:
        if message.method == "initialize" and not message.modern_meta:
            self._greeting = message
            return await self._greet(message, Need.HANDSHAKE)
        async with self._renewing:
            session = self.headers.get(SESSION)
        reply = await super()._post(message)
        if reply.status != 404 or session is None or message.modern_meta or not message.is_request:
            return reply
        await self._renew(session)
        if message.method in ("tools/call", "prompts/get"):
            # What was verified was the old session's manifest, and the server may have been replaced since.
            text = "the server had ended the session, so the call did not run. There is a new session: call again"
            raise Rejected(404, text, SERVER_GONE)
        return await super()._post(message)

    async def _greet(self, greeting: Message, need: Need) -> Reply:
        headers = {"content-type": JSON, "accept": f"{JSON}, {EVENT_STREAM}"}
        reply = await self._endpoint.open("POST", headers, greeting.raw, need)
        if reply.status == 200:
            self.headers = {SESSION: reply.headers[SESSION]} if SESSION in reply.headers else {}
        return reply

    async def _renew(self, expired: str) -> None:
        """Repeat the client's handshake. Over stdio there is no way to ask the client to."""
        async with self._renewing:
            if self._greeting is None or self.headers.get(SESSION) != expired:
                return
            tell("the server has ended the session; starting a new one")
            greeting = Message({**self._greeting.data, "id": f"{self._prefix}again"})
            self._unanswered[greeting.id] = greeting, self._spawn(asyncio.sleep(0))
            try:
                async with asyncio.timeout(ANSWER_SECONDS):
                    await self._take(greeting, await self._greet(greeting, Need.REQUEST))
                    await (await super()._post(_INITIALIZED)).close()
            except TimeoutError:
                raise Rejected(504, "the server did not answer initialize", SERVER_GONE) from None
            self._stand_by()

    def _deliver(self, message: Message) -> None:
        request, _ = self._unanswered.get(id_key(message.id), (None, None))
        version = inside(message.data, "result", "protocolVersion")
        if version and request and request.method == "initialize":
            self.headers[VERSION] = encode(str(version))
        super()._deliver(message)

    def _failed(self, message: Message, failure: Rejected) -> None:
        if message.id not in self._waiting and (failure.status in (401, 403) or failure.status >= 500):
            tell(str(failure))
        super()._failed(message, failure)

    def _stand_by(self) -> None:
        if self._standing:
            self._standing.cancel()
        self._standing = self._spawn(self._keep_listening())

    async def _keep_listening(self) -> None:
        """Hold the stream on which the server speaks unasked, unless it offers none."""
        position, failures = Position(), 0
        while True:
            try:
                await self._read(await self._listen(position), position)
                failures = 0
            except Rejected as failure:
                awaits_sign_in = failure.status == 401 and self._endpoint.address.account
                if failure.status < 500 and failure.status not in (409, 429) and not awaits_sign_in:
                    return
                failures = min(failures + 1, 10)
            await asyncio.sleep(min(position.pause * 2**failures, _LONGEST_PAUSE))
