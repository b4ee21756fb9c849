"""The server's end of a connection, whatever carries it, and the guard's own requests over it."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from queue import Empty, SimpleQueue

from stateguard import Unverifiable
from stateguard.adapter import visible
from stateguard_adapters.mcp.messages import BadMessage, Json, Message, error_reply, from_server, guess_id

_MOST_REMEMBERED_BYTES = 8 << 20
_MOST_COMPLAINTS = 20


def tell(text: str) -> None:
    """Say something to the person. Clients keep a server's standard error as its log."""
    with contextlib.suppress(OSError, ValueError):
        sys.stderr.write(f"stateguard: {visible(text, lines=True)}\n")
        sys.stderr.flush()


class Upstream(ABC):
    """A transport supplies `_open`, `send` and `close`, and reports through `_received` and `_ended`."""

    def __init__(self) -> None:
        self._prefix = f"stateguard-{os.urandom(6).hex()}-"
        self._mark = self._prefix.encode()
        self._numbers = itertools.count()
        self._waiting: dict[str, SimpleQueue[Json | None]] = {}
        self._lists: dict[bytes, Json] = {}
        self._complaints = 0
        self._on_message: Callable[[Message], object] = lambda _: None
        self._on_end: Callable[[str], object] = lambda _: None
        #: Why the server is gone, once it is.
        self.gone: str | None = None

    def start(self, on_message: Callable[[Message], object], on_end: Callable[[str], object]) -> None:
        """Begin to listen. Both are called on the transport's thread, and must not wait for the server."""
        self._on_message, self._on_end = on_message, on_end
        self._open()

    @abstractmethod
    def _open(self) -> None:
        """Start to receive."""

    @abstractmethod
    def send(self, message: Message) -> None:
        """Send in order, from any thread, without waiting for the server. Never raises.

        A request that cannot be delivered is answered through `_received`, or by `_ended`.
        """

    @abstractmethod
    def close(self) -> None:
        """End the connection within a few seconds, and leave nothing running. May be called again."""

    def ask(self, method: str, params: Json, timeout: float) -> Json:
        """An `Ask` over this connection. The client sees neither the request nor its response."""
        request_id = f"{self._prefix}{next(self._numbers):012x}"
        answer = self._waiting[request_id] = SimpleQueue[Json | None]()
        try:
            if self.gone is None:
                self.send(Message({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}))
                if (response := answer.get(timeout=max(timeout, 0))) is not None:
                    return response
            raise Unverifiable(f"the server {self.gone} before it answered {method}")
        except Empty:
            if method not in ("initialize", "server/discover"):
                cancel = {"requestId": request_id, "reason": "timed out"}
                self.send(Message({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": cancel}))
            raise Unverifiable(f"the server did not answer {method} within {timeout:.3g} s", code="timeout") from None
        finally:
            del self._waiting[request_id]

    def _received(self, raw: bytes) -> None:
        """Take one message from the server."""
        own_id, rest = "", b""
        if self._waiting and (start := raw.find(self._mark)) >= 0:
            end = start + len(self._mark) + 12
            own_id, rest = raw[start:end].decode(errors="replace"), raw[:start] + b"\0" + raw[end:]
            # A list that is the same bytes as before, but for its id, need not be parsed again.
            if (known := self._lists.get(rest)) and (answer := self._waiting.get(own_id)):
                return answer.put(known)
        try:
            message = from_server(raw)
        except BadMessage as fault:
            return self._unreadable(raw, fault)
        if message.method is None and message.id == own_id and rest:
            self._remember(rest, message.data)
        self._deliver(message)

    def _deliver(self, message: Message) -> None:
        if message.method is not None or not (isinstance(message.id, str) and message.id.startswith(self._prefix)):
            self._on_message(message)
        elif answer := self._waiting.get(message.id):
            answer.put(message.data)

    def _remember(self, rest: bytes, response: Json) -> None:
        result = response.get("result")
        if isinstance(result, dict) and "tools" in result:
            if len(self._lists) >= 256 or sum(map(len, list(self._lists))) > _MOST_REMEMBERED_BYTES:
                self._lists.clear()
            self._lists[rest] = response

    def _unreadable(self, raw: bytes, fault: BadMessage) -> None:
        """Drop what is no message. If it was meant as a response, its request gets an error instead."""
        self._complaints += 1
        if self._complaints <= _MOST_COMPLAINTS:
            tell(f"dropped output of the server ({fault}): {raw[:200].decode(errors='replace').rstrip()}")
        request_id = guess_id(raw) if fault.reply.id is None else fault.reply.id
        if request_id is not None and b'"jsonrpc"' in raw and b'"method"' not in raw[:200]:
            self._deliver(error_reply(request_id, fault.code, f"stateguard dropped the server's response: {fault}"))

    def _ended(self, reason: str) -> None:
        """The server is gone for good. `reason` continues "the server ...", as in "exited with status 1"."""
        if self.gone is None:
            self.gone = reason
            for answer in list(self._waiting.values()):
                answer.put(None)
            self._on_end(reason)
