"""The copies of a stdio server behind a listening proxy: started on demand, bounded in number, and reaped."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from functools import partial

from stateguard import StateguardError
from stateguard.adapter import off_loop
from stateguard_adapters.mcp.http.replies import EVENT_STREAM, SESSION, Headers, Rejected, Reply
from stateguard_adapters.mcp.http.routing import Mirrors, is_modern
from stateguard_adapters.mcp.http.server.server_copy import ServerCopy
from stateguard_adapters.mcp.pins.pinned_server import PinnedServer
from stateguard_adapters.mcp.pins.visit import visit
from stateguard_adapters.mcp.wire.messages import OVER_LIMIT, SERVER_GONE, Json, Message
from stateguard_adapters.mcp.wire.stderr import tell_seldom

# When all places are taken, a copy that has been idle for this long makes room.
_EVICTABLE_SECONDS = 60.0
_REAP_SECONDS = 10.0


class Children:
    """A session has a copy to itself. Callers without sessions share one with those who have the same credentials."""

    def __init__(self, server: PinnedServer, most: int, idle_seconds: float) -> None:
        self._server = server
        #: Whether a copy is known to start: one has answered a probe, and none has failed since.
        self._starts = False
        self._most = most
        self._idle_seconds = idle_seconds
        self._sessions: dict[str, ServerCopy] = {}
        self._shared: dict[str, ServerCopy] = {}
        self._starting = asyncio.Lock()
        self._stopping: set[asyncio.Task[None]] = set()
        self._reaper = asyncio.create_task(self._reap())
        self._closed = False

    def line(self, owner: str, heard: Callable[[Message], object]) -> _ChildLine:
        return _ChildLine(self, owner)

    async def probe(self) -> None:
        """Start a copy to see that it answers, but only at first and after a failure: a start may be costly."""

        def meet() -> None:
            with visit(self._server.connect, None, self._server.timeout):
                self._starts = True

        if not self._starts:
            await off_loop(meet)

    async def close(self) -> None:
        self._closed = True
        self._reaper.cancel()
        async with self._starting:
            for child in self._running():
                self.stop(child)
        await asyncio.gather(*self._stopping)

    def find(self, owner: str, session: str | None) -> ServerCopy | None:
        """A session's copy, or with None the shared one. Another owner's session is not found."""
        child = self._shared.get(owner) if session is None else self._sessions.get(session)
        if child is None or child.owner != owner:
            return None
        child.note_use()
        return child

    async def start(self, owner: str, session: str | None) -> ServerCopy:
        # Shielded, so that a process is never started without being put on the list.
        return self.find(owner, session) or await asyncio.shield(self._start(owner, session))

    def stop(self, child: ServerCopy) -> None:
        for table in (self._sessions, self._shared):
            for key in [key for key, found in table.items() if found is child]:
                del table[key]
                self._starts = self._starts and not child.upstream.gone
                child.end("was stopped")
                self._stopping.add(task := asyncio.create_task(off_loop(child.upstream.close)))
                task.add_done_callback(self._stopping.discard)

    async def _start(self, owner: str, session: str | None) -> ServerCopy:
        async with self._starting:
            if child := self.find(owner, session):
                return child
            await self._make_room()
            try:
                child = ServerCopy(await off_loop(self._server.connect), owner, shared=session is None)
                await off_loop(partial(child.start, asyncio.get_running_loop(), partial(self.stop, child)))
            except (StateguardError, OSError) as error:
                self._starts = False
                tell_seldom(str(error))
                text = "the server was not started; the proxy's log says why"
                raise Rejected(502, text, SERVER_GONE) from None
            if session is None:
                self._shared[owner] = child
            else:
                self._sessions[session] = child
            if child.upstream.gone:
                self.stop(child)
            return child

    async def _make_room(self) -> None:
        if self._closed:
            raise Rejected(503, "the proxy is stopping", SERVER_GONE)
        if len(running := self._running()) >= self._most:
            idlest = max(running, key=lambda child: child.idle_seconds)
            if idlest.idle_seconds < _EVICTABLE_SECONDS:
                text = f"{self._most} copies of the server are in use, which is the limit (--max-children)"
                raise Rejected(503, text, OVER_LIMIT, headers={"retry-after": "5"})
            self.stop(idlest)
        while self._stopping and len(self._running()) + len(self._stopping) >= self._most:
            await asyncio.wait(self._stopping, return_when=asyncio.FIRST_COMPLETED)

    async def _reap(self) -> None:
        while True:
            await asyncio.sleep(min(self._idle_seconds / 2, _REAP_SECONDS))
            for child in self._running():
                if child.idle_seconds > self._idle_seconds:
                    self.stop(child)

    def _running(self) -> list[ServerCopy]:
        return [*self._sessions.values(), *self._shared.values()]


class _ChildLine:
    """A `Line` that answers as a server at a URL would, with sessions of its own making."""

    def __init__(self, children: Children, owner: str) -> None:
        self.headers: Headers = {}
        self._children = children
        self._owner = owner
        self.mirrors = Mirrors()
        self._loop = asyncio.get_running_loop()

    async def forward(self, verb: str, headers: Headers, message: Message | None) -> Reply:
        modern = is_modern(headers, message)
        if message and message.is_request:
            accepted = headers.get("accept", "*/*")
            takes_events = EVENT_STREAM in accepted or "*/*" in accepted
            if message.method == "initialize" and not modern:
                return await self._initialize(message)
            child = await self._children.start(self._owner, None) if modern else self._session()
            return await child.request(message, takes_events=takes_events)
        if modern:
            return Reply(202) if message else Reply(405, {"allow": "POST"})
        if verb == "GET":
            return self._session().listen()
        if message:
            self._session().notify(message)
            return Reply(202)
        self._children.stop(self._session())
        return Reply(200)

    def ask(self, method: str, params: Json, timeout: float) -> Json:
        if is_modern(self.headers, None):
            child = self._children.find(self._owner, None) or self._start_shared()
        else:
            child = self._session()
        response = child.upstream.ask(method, params, timeout)
        if method == "tools/list":
            self.mirrors.learn(response)
        return response

    def close(self) -> None:
        """The copy outlives the line: a session ends when its client says so, or has been idle."""

    async def _initialize(self, message: Message) -> Reply:
        session = os.urandom(16).hex()
        child = await self._children.start(self._owner, session)
        try:
            reply = await child.request(message, takes_events=False)
        except BaseException:
            self._children.stop(child)
            raise
        if reply.error():
            self._children.stop(child)
        else:
            reply.headers[SESSION] = session
        return reply

    def _start_shared(self) -> ServerCopy:
        return asyncio.run_coroutine_threadsafe(self._children.start(self._owner, None), self._loop).result()

    def _session(self) -> ServerCopy:
        if SESSION not in self.headers:
            raise Rejected(400, "the header Mcp-Session-Id is missing; send initialize first")
        if child := self._children.find(self._owner, self.headers[SESSION]):
            return child
        raise Rejected(404, "this session has ended; send initialize again")
