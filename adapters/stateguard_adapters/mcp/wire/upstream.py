"""The server's end of a connection, whatever carries it, and the guard's own requests over it."""

from __future__ import annotations

import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue

from stateguard import Unverifiable
from stateguard_adapters.mcp.wire.messages import (
    BadMessage,
    Json,
    Message,
    dropped_response,
    from_server,
    inside,
    notification,
)
from stateguard_adapters.mcp.wire.stderr import tell

_MOST_KNOWN_BYTES = 8 << 20
_MOST_KNOWN_PAGES = 256
_MOST_COMPLAINTS = 20


class _KnownPages:
    """Earlier answers to the guard's `tools/list`, which it asks before every call.

    A page that has the same bytes as an earlier one, but for its id, is not parsed again. It is then the same object,
    so nothing has to compare it again either. All connections share these, or each caller would hold its own copy.
    """

    def __init__(self) -> None:
        #: By the page's length: its bytes before and after the id, and the parsed response.
        self._pages: dict[int, list[tuple[bytes, bytes, Json]]] = {}

    def find(self, raw: bytes) -> tuple[str, Json] | None:
        """The id and the parsed response, if these bytes are a known page."""
        for before, after, response in self._pages.get(len(raw), ()):
            if raw.startswith(before) and raw.endswith(after):
                return raw[len(before) : len(raw) - len(after)].decode(errors="replace"), response
        return None

    def add(self, raw: bytes, response: Message) -> None:
        before, found, after = raw.partition(response.id.encode())
        if found:  # or else the server spelled the id with escapes
            sizes = [size for size, pages in list(self._pages.items()) for _ in pages]
            if len(sizes) >= _MOST_KNOWN_PAGES or sum(sizes) > _MOST_KNOWN_BYTES:
                self._pages.clear()
            self._pages.setdefault(len(raw), []).append((before, after, response.data))


_known_pages = _KnownPages()


class Upstream(ABC):
    """A transport supplies `_open`, `send` and `close`, and reports through `_received` and `_ended`."""

    def __init__(self) -> None:
        self._prefix = f"stateguard-{os.urandom(6).hex()}-"
        self._numbers = itertools.count()
        self._waiting: dict[str, SimpleQueue[Json | None]] = {}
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
        return self.begin_ask(method, params)(timeout)

    def begin_ask(self, method: str, params: Json) -> Callable[[float], Json]:
        """A `BeginAsk` over this connection."""
        request_id = f"{self._prefix}{next(self._numbers):012x}"
        answer = self._waiting[request_id] = SimpleQueue()
        if self.gone is None:
            self.send(Message({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}))
        else:
            answer.put(None)
        return partial(self._response, method, request_id)

    def _response(self, method: str, request_id: str, timeout: float) -> Json:
        try:
            if (response := self._waiting[request_id].get(timeout=max(timeout, 0))) is None:
                raise Unverifiable(f"the server {self.gone} before it answered {method}")
            return response
        except Empty:
            if method not in ("initialize", "server/discover"):
                self.send(notification("notifications/cancelled", requestId=request_id, reason="timed out"))
            raise Unverifiable(f"the server did not answer {method} within {timeout:.3g} s", code="timeout") from None
        finally:
            del self._waiting[request_id]

    def _received(self, raw: bytes) -> None:
        """Take one message from the server."""
        if self._waiting and (known := _known_pages.find(raw)) and (answer := self._waiting.get(known[0])):
            return answer.put(known[1])
        try:
            message = from_server(raw)
        except BadMessage as fault:
            return self._unreadable(raw, fault)
        if (
            message.method is None
            and message.id in self._waiting
            and inside(message.data, "result", "tools") is not None
        ):
            _known_pages.add(raw, message)
        return self._deliver(message)

    def _deliver(self, message: Message) -> None:
        if message.method is not None or not (isinstance(message.id, str) and message.id.startswith(self._prefix)):
            self._on_message(message)
        elif answer := self._waiting.get(message.id):
            answer.put(message.data)

    def _unreadable(self, raw: bytes, fault: BadMessage) -> None:
        """Drop what is no message. If it was meant as a response, its request gets an error instead."""
        self._complaints += 1
        if self._complaints <= _MOST_COMPLAINTS:
            tell(f"dropped output of the server ({fault}): {raw[:200].decode(errors='replace').rstrip()}")
        if error := dropped_response(raw, fault):
            self._deliver(error)

    def _ended(self, reason: str) -> None:
        """The server is gone for good. `reason` continues "the server ...", as in "exited with status 1"."""
        if self.gone is None:
            self.gone = reason
            for answer in list(self._waiting.values()):
                answer.put(None)
            self._on_end(reason)
