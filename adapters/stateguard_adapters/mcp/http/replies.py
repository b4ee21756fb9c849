"""HTTP replies, as the parts of this package hand them to one another."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field

from stateguard import Misuse, Unverifiable
from stateguard_adapters.mcp.http.sse import Event
from stateguard_adapters.mcp.wire.messages import INVALID_REQUEST, BadMessage, Json, Message, error_code, from_server

#: Names are in lower case.
Headers = dict[str, str]

JSON, EVENT_STREAM = "application/json", "text/event-stream"
SESSION, VERSION, LAST_EVENT = "mcp-session-id", "mcp-protocol-version", "last-event-id"
#: Names the proxy that sends a request, whose locks for it a second proxy on this machine must not wait for.
VIA = "stateguard-via"
TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

_TRANSPORT = re.compile(r"mcp-(method|name|param-.*|protocol-version|session-id)|content-.*|accept(-encoding)?")
_HOP = {"connection", "expect", "host", "keep-alive", "last-event-id", "te", "transfer-encoding", "upgrade"}


@dataclass(slots=True)
class Reply:
    """A whole `body`, or else `events` as they arrive. Whoever takes a reply with events closes it."""

    status: int
    headers: Headers = field(default_factory=dict)
    body: bytes = b""
    events: AsyncIterator[Event] | None = None
    on_close: Callable[[], Awaitable[object]] | None = None
    retry_after: float | None = None

    @classmethod
    def of(cls, message: Message, status: int = 200, headers: Headers | None = None) -> Reply:
        return cls(status, {**(headers or {}), "content-type": JSON}, message.raw)

    def error(self) -> Json | None:
        """The JSON-RPC error in the body, if there is one."""
        try:
            response = from_server(self.body).data
        except BadMessage:
            return None
        return None if error_code(response) is None else response["error"]

    async def close(self) -> None:
        on_close, self.on_close = self.on_close, None
        if on_close:
            await on_close()


class Rejected(Unverifiable):
    """A request that ended at the HTTP level, here or at the server, with no answer from the server's MCP side."""

    def __init__(self, status: int, text: str, code: int = INVALID_REQUEST, *, headers: Headers | None = None) -> None:
        super().__init__(text)
        self.status = status
        self.headers = headers or {}
        self.error: Json = {"code": code, "message": f"stateguard: {text}"}

    def response(self, request_id: object) -> Message:
        return Message({"jsonrpc": "2.0", "id": request_id, "error": self.error})

    def reply(self, request_id: object = None) -> Reply:
        return Reply.of(self.response(request_id), self.status, self.headers)


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def settable(name: str) -> str:
    """A header's name from the command line, in lower case. The transport's own are refused."""
    if not TOKEN.fullmatch(name):
        raise Misuse("a header's name holds only letters, digits and hyphens, such as X-Api-Key")
    if (key := name.lower()) in _HOP or _TRANSPORT.fullmatch(key):
        raise Misuse(f"the header {name} belongs to the transport, and cannot be set")
    return key
