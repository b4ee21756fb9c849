"""Carry one client's messages through its session to one server, and see that each request is answered once."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from stateguard import limits
from stateguard.adapter import Recent, submit
from stateguard_adapters.mcp.session.exchange import Exchange
from stateguard_adapters.mcp.session.session import Session
from stateguard_adapters.mcp.wire.messages import (
    INVALID_REQUEST,
    OVER_LIMIT,
    REFUSED,
    SERVER_GONE,
    Message,
    error_reply,
    id_key,
)
from stateguard_adapters.mcp.wire.upstream import Upstream

_LAST_ANSWER_SECONDS = 5.0


def _key(request_id: object) -> str:
    """Unlike `id_key`, this keeps 7 and "7" apart, for the client that has both in flight."""
    if type(request_id) is int:
        return str(request_id)
    return '"' + request_id if isinstance(request_id, str) else id_key(request_id)


class Relay:
    """Pairs responses with requests. Work that may wait goes to a worker; the rest stays on the calling thread."""

    def __init__(self, session: Session, upstream: Upstream, to_client: Callable[[Message], object]) -> None:
        self._session = session
        self._upstream = upstream
        self._to_client = to_client
        self._lock = threading.RLock()
        self._open: dict[str, Exchange] = {}
        # Only a request that was sent can be answered: a server could guess the id of one still being verified.
        self._sent: set[str] = set()
        self._cancelled: Recent[str, Exchange] = Recent(limits.REQUESTS_IN_FLIGHT)
        self._answering: set[Exchange] = set()
        self._on_end: Callable[[str], object] | None = None

    def start(self, on_end: Callable[[str], object] | None = None) -> None:
        """Begin to relay. `on_end` is told why the server is gone, once every request has had its answer."""
        self._on_end = on_end
        self._upstream.start(self._from_server, self._server_ended)

    def from_client(self, message: Message) -> None:
        """Take a message, in the order of arrival. Never waits for the server."""
        if message.is_request:
            self._request(message)
        elif message.method == "notifications/cancelled":
            self._cancel(message)
        elif self._session.allows(message):
            self._upstream.send(message)

    def expire(self) -> None:
        """Answer for a server that has stalled on its handshake or a list. A call may take as long as it likes."""
        now = time.monotonic()
        with self._lock:
            late = {key: self._open[key] for key in self._sent if self._open[key].deadline < now}
            self._sent -= late.keys()
            self._answering.update(late.values())
        for key, exchange in late.items():
            exchange.cancel()
            text = f"stateguard: the server did not answer {exchange.request.method} in time (see --timeout)"
            self._answer(key, exchange, error_reply(exchange.request.id, REFUSED, text))

    def give_notices(self) -> None:
        """Tell the client if an approval has changed what it may list."""
        due = self._session.notices()
        for exchange in list(self._open.values()):
            due += exchange.notices()
        for notice in due:
            self._to_client(notice)

    def drain(self, seconds: float, stop: Callable[[], bool] = lambda: False) -> None:
        """Give the open requests some time to be answered."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not stop():
            methods = {exchange.request.method for exchange in list(self._open.values())}
            if methods <= {"subscriptions/listen"} and not self._answering:
                return
            time.sleep(0.005)

    def close(self) -> None:
        """End the upstream, and answer whatever is still open."""
        self._upstream.close()
        self._answer_the_rest("was shut down")
        self._session.close()

    def _request(self, request: Message) -> None:
        key = _key(request.id)
        with self._lock:
            if not (refusal := self._objection(request, key)):
                begin_ask = None if self._open else self._upstream.begin_ask  # parallel calls can share a later list
                exchange = self._open[key] = self._session.open(request, self._upstream.ask, begin_ask)
        if refusal:
            self._to_client(refusal)
        elif exchange.admit_blocks:
            submit(self._admit, key, exchange)
        else:
            self._admit(key, exchange)

    def _objection(self, request: Message, key: str) -> Message | None:
        if self._upstream.gone:
            return error_reply(request.id, SERVER_GONE, f"stateguard: the server {self._upstream.gone}")
        if key in self._open or self._cancelled.get(key):
            return error_reply(request.id, INVALID_REQUEST, "stateguard: a request with this id is still unanswered")
        if len(self._open) >= limits.REQUESTS_IN_FLIGHT:
            text = f"stateguard: more than {limits.REQUESTS_IN_FLIGHT} requests are in flight"
            return error_reply(request.id, OVER_LIMIT, text)
        return None

    def _admit(self, key: str, exchange: Exchange) -> None:
        refusal = exchange.admit()
        with self._lock:  # so that a cancellation either finds the request unsent, or follows it to the server
            if self._open.get(key) is not exchange:
                return
            if refusal is None:
                self._sent.add(key)
                self._upstream.send(exchange.request)
                return
            self._answering.add(exchange)
        self._answer(key, exchange, refusal)

    def _cancel(self, notice: Message) -> None:
        key = _key(notice.params.get("requestId"))
        with self._lock:
            exchange = self._open.pop(key, None)
            if exchange is None or key in self._sent:
                self._upstream.send(notice)
            if exchange and key in self._sent:  # a response may still come, and must still be filtered
                self._sent.remove(key)
                self._cancelled.put(key, exchange)
        if exchange:
            exchange.cancel()

    def _from_server(self, message: Message) -> None:
        if message.method is not None:
            self._pass_on(message)
            return
        if message.id is None:
            if "result" not in message.data:  # an error about a message that the server could not read
                self._to_client(message)
            return
        key = _key(message.id)
        with self._lock:
            if key not in self._sent and not self._cancelled.get(key):  # clients take "7" as the answer to 7
                key = key[1:] if key.startswith('"') else '"' + key
            exchange = self._open[key] if key in self._sent else self._cancelled.pop(key)
            self._sent.discard(key)
            if exchange is None:
                return
            self._answering.add(exchange)
        if exchange.finish_waits_for_server():
            submit(self._finish, key, exchange, message)
        else:
            self._finish(key, exchange, message)

    def _pass_on(self, message: Message) -> None:
        """Relay a server's request or notification."""
        if exchange := self._session.heard(message):
            self._answering.add(exchange)
            submit(self._finish, "", exchange, message)
        else:
            self._to_client(message)

    def _finish(self, key: str, exchange: Exchange, response: Message) -> None:
        self._answer(key, exchange, exchange.finish(response))

    def _answer(self, key: str, exchange: Exchange, response: Message) -> None:
        with self._lock:  # the id is free before the client hears of it
            if self._open.get(key) is exchange:
                del self._open[key]
        try:
            self._to_client(response)
        finally:
            self._answering.discard(exchange)

    def _server_ended(self, reason: str) -> None:
        self._answer_the_rest(reason)
        if self._on_end:
            self._on_end(reason)

    def _answer_the_rest(self, reason: str) -> None:
        """Answer what the server no longer can. A response that it did give is on its way, and is waited for."""
        with self._lock:
            lost = {key: exchange for key, exchange in self._open.items() if exchange not in self._answering}
            self._sent.clear()
            for key in lost:
                del self._open[key]
        for exchange in lost.values():
            exchange.cancel()
            self._to_client(error_reply(exchange.request.id, SERVER_GONE, f"stateguard: the server {reason}"))
        self.drain(_LAST_ANSWER_SECONDS)
