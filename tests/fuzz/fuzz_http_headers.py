"""Header values, addresses and URLs are read or refused, and a name that passes the check is the body's."""

import contextlib

from stateguard import Misuse
from stateguard_adapters.mcp.http import routing
from stateguard_adapters.mcp.http.client.address import Address
from stateguard_adapters.mcp.http.replies import Rejected
from stateguard_adapters.mcp.http.server.app import Admission
from stateguard_adapters.mcp.http.server.identity import Identifier
from stateguard_adapters.mcp.http.server.listener import parse_listen
from stateguard_adapters.mcp.wire.messages import Message

SEEDS = [
    b"=?base64?Y2Fmw6k=?=",
    b"[::1]:8080",
    b"http://localhost:6274",
    b"https://me:p%40ssword@example.com:8443/a-long-secret-step/mcp?key=value1&flag#part",
    b"sg-0123456789abcdef0123456789abcdef-theirs",
]
CALL = Message({"id": 1, "method": "tools/call", "params": {"name": "café"}})


def one_input(data: bytes) -> None:
    text = data.decode("latin-1")
    assert routing.decode(routing.encode(text)) == text
    with contextlib.suppress(Rejected):
        routing.check({"mcp-name": text}, CALL)
        assert text == routing.encode("café")
    admission = Admission.of([], [])
    if admission.allows_host(text) or admission.allows_origin(text):
        assert "@" not in text
    assert Identifier(None, [], None).identify({"mcp-session-id": text}, None).server_session in text
    with contextlib.suppress(Misuse):
        assert 0 <= parse_listen(text)[1] <= 65535
    with contextlib.suppress(Misuse):
        assert "@" not in Address(text, {}).origin
