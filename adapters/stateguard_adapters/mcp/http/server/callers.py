"""What the proxy holds in memory for each caller. The ledger is in the store, so any of it can be dropped."""

from __future__ import annotations

import contextlib
import time
from collections import OrderedDict, deque
from collections.abc import Iterator
from hashlib import sha256
from typing import Literal

from stateguard import limits
from stateguard.adapter import Recent, off_loop
from stateguard_adapters.mcp.http.replies import Rejected
from stateguard_adapters.mcp.http.server.backend import Backend
from stateguard_adapters.mcp.http.server.handover import EndedSessions
from stateguard_adapters.mcp.http.server.identity import Identity
from stateguard_adapters.mcp.session.exchange import Exchange
from stateguard_adapters.mcp.session.server import GuardedServer
from stateguard_adapters.mcp.wire.messages import OVER_LIMIT, Ask, Message, id_key

#: How long a request whose stream has ended keeps its locks, while no resumed stream waits for its response.
RESUME_SECONDS = 30.0
# How long an idle caller is kept, and how long if nothing would be lost with it.
_IDLE_SECONDS, _REPLACEABLE_IDLE_SECONDS = 600.0, 20.0
_MOST_REPEATABLE = 32
_MOST_EVENT_IDS = 100


class OpenRequest:
    """A request that has no response yet, through all the streams that may carry that.

    Use it in `with` for as long as a client reads one of them.
    """

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        #: A server could guess the id of a request that is still being verified, and must not get to answer it.
        self.is_sent = False
        #: The client names one of these when it resumes the stream.
        self.event_ids: deque[str] = deque(maxlen=_MOST_EVENT_IDS)
        self.readers = 0
        self._left = time.monotonic()

    def __enter__(self) -> None:
        self.readers += 1

    def __exit__(self, *_: object) -> None:
        self.readers -= 1
        self._left = time.monotonic()

    @property
    def is_abandoned(self) -> bool:
        return not self.readers and time.monotonic() - self._left > RESUME_SECONDS


class Caller:
    """A caller in one scope. It tracks a session's requests, since a response may come on another connection."""

    def __init__(self, identity: Identity, server: GuardedServer, backend: Backend) -> None:
        self.identity = identity
        self.session = server.session(identity.scope, identity.pools, lambda _: server.named(identity.file_scope))
        self.line = backend.line(identity.owner, self.session.heard)
        #: How many of its HTTP requests are being served, and when the last one ended.
        self.requests = 0
        self.used = time.monotonic()
        self._open: dict[str, OpenRequest] = {}
        #: By the digest of a response, what the client got in its place; True if it got the response itself.
        self._repeatable: Recent[bytes, Message | Literal[True]] = Recent(_MOST_REPEATABLE)

    @property
    def is_busy(self) -> bool:
        return bool(self.requests) or not all(request.is_abandoned for request in self._open.values())

    @property
    def is_outdated(self) -> bool:
        is_replaceable = not self.identity.session and self.session.is_replaceable
        patience = _REPLACEABLE_IDLE_SECONDS if is_replaceable else _IDLE_SECONDS
        return not self.is_busy and time.monotonic() - self.used > patience

    def open(self, message: Message, ask: Ask) -> OpenRequest:
        """Take up a request. Clients without a session choose their ids independently, so theirs are not tracked."""
        if self.find(message.id):
            raise Rejected(400, "this id belongs to a request of the session that has not been answered")
        request = OpenRequest(self.session.open(message, ask))
        if self.identity.session:
            if len(self._open) >= limits.REQUESTS_IN_FLIGHT:
                self.drop(min(self._open.values(), key=lambda other: other.readers).exchange)
            self._open[id_key(message.id)] = request
        return request

    def find(self, request_id: object) -> OpenRequest | None:
        return self._open.get(id_key(request_id))

    def resumed_by(self, event_id: str | None) -> OpenRequest | None:
        """The unanswered request whose stream had this event, if there is one."""
        return next((request for request in self._open.values() if event_id in request.event_ids), None)

    def drop(self, exchange: Exchange) -> None:
        """Give up a request, unless its response has come by another stream."""
        if self._untrack(exchange) or not self.identity.session:
            exchange.cancel()

    async def finish(self, exchange: Exchange, response: Message, *, repeatable: bool = False) -> Message:
        """What the client gets for a response. A `repeatable` one may come again, if the client never got it."""
        self._untrack(exchange)
        if exchange.finish_blocks:
            answer = await off_loop(lambda: exchange.finish(response))
        else:
            answer = exchange.finish(response)
        if repeatable:
            self._repeatable.put(sha256(response.raw).digest(), True if answer is response else answer)
        return answer

    def repeat(self, response: Message) -> Message | None:
        """What the client was given for these very bytes before."""
        given = self._repeatable.get(sha256(response.raw).digest())
        return response if given is True else given

    def release_abandoned(self) -> None:
        """Unlock for requests that nobody came back for. A late response is still filtered."""
        for request in self._open.values():
            if request.is_abandoned:
                request.exchange.cancel()

    def close(self) -> None:
        for request in list(self._open.values()):
            self.drop(request.exchange)
        self.line.close()
        self.session.close()

    def _untrack(self, exchange: Exchange) -> bool:
        request = self.find(exchange.request.id)
        if is_tracked := request is not None and request.exchange is exchange:
            del self._open[id_key(exchange.request.id)]
        return is_tracked


class Callers:
    """The recent callers, least recent first."""

    def __init__(self, server: GuardedServer, backend: Backend) -> None:
        self._server = server
        self._backend = backend
        self._known: OrderedDict[Identity, Caller] = OrderedDict()
        self.ended_sessions = EndedSessions(server)

    @contextlib.contextmanager
    def serving(self, identity: Identity) -> Iterator[Caller]:
        """A caller, for the time of one request."""
        caller = self._recall(identity)
        caller.requests += 1
        try:
            yield caller
        finally:
            caller.requests -= 1
            caller.used = time.monotonic()
            if not caller.requests and self._known.get(caller.identity) is not caller:
                caller.close()

    def rename(self, caller: Caller, identity: Identity) -> None:
        self.forget(caller)
        caller.identity = identity
        self._known[identity] = caller

    def forget(self, caller: Caller) -> None:
        """The caller is closed as soon as its last request has ended."""
        if self._known.get(caller.identity) is caller:
            del self._known[caller.identity]
            if not caller.requests:
                caller.close()

    def tidy(self) -> None:
        for caller in list(self._known.values()):
            caller.release_abandoned()
            if caller.is_outdated:
                self.forget(caller)

    def close(self) -> None:
        for caller in list(self._known.values()):
            self.forget(caller)

    def _recall(self, identity: Identity) -> Caller:
        if identity not in self._known:
            if len(self._known) >= limits.HTTP_CALLERS:
                self._make_room()
            self._known[identity] = Caller(identity, self._server, self._backend)
        self._known.move_to_end(identity)
        return self._known[identity]

    def _make_room(self) -> None:
        if idle := next((caller for caller in self._known.values() if not caller.is_busy), None):
            return self.forget(idle)
        text = f"{limits.HTTP_CALLERS} callers are being served, which is the limit"
        raise Rejected(503, text, OVER_LIMIT, headers={"retry-after": "1"})
