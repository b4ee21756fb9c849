"""Who is calling, and in which conversation. It follows from the request alone, so every replica finds the same."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from stateguard_adapters.mcp.http.replies import JSON, LAST_EVENT, SESSION, VERSION, Headers, Rejected, settable
from stateguard_adapters.mcp.http.routing import is_modern
from stateguard_adapters.mcp.session.families import CREDENTIALS, pools_of
from stateguard_adapters.mcp.wire.messages import META_CLIENT, Message
from stateguard_adapters.mcp.wire.stderr import tell

SCOPE = "stateguard-scope"

# Anything else could be a credential that we did not count, and would let two callers pass for one.
_HARMLESS = frozenset(["accept", "baggage", LAST_EVENT, "traceparent", "tracestate", "user-agent", "x-request-id"])
_EXPECTED = re.compile(r"x-(forwarded|real|amzn|envoy|b3|cloud)-")
_SESSION_ID = re.compile(r"sg-([0-9a-f]{32})-(.*)")
_COOKIE = re.compile(r"(?:^|[;,] ?)stateguard-client=([0-9a-f]{32})\b")
_MOST_REMARKS = 20


class Identity(NamedTuple):
    """A caller and its conversation, as digests and ids. The credentials themselves stay with the request."""

    #: Who it is: its credentials, or what `--caller-header` says.
    owner: str
    credentials: str
    #: All that a client has in common from one session to its next.
    client: str
    scope: str
    #: Our half of the session id. A server without sessions gives no half, and its clients are still told apart.
    session: str
    server_session: str
    modern: bool
    #: The families whose reads oblige it.
    pools: tuple[str, ...] = ()
    #: The scope of its files. A file must be read before it is overwritten, and a cookie may last for only one call.
    file_scope: str = ""

    @property
    def session_id(self) -> str:
        """What the client is given as `Mcp-Session-Id`."""
        return f"sg-{self.session}-{self.server_session}"


class Identifier:
    """Finds a request's `Identity`, and chooses the headers that go on to the server."""

    def __init__(self, scope: str | None, passed: Iterable[str], caller_header: str | None) -> None:
        self._scope = scope
        self._credentials = sorted({*CREDENTIALS, *map(settable, passed)})
        self._caller_header = settable(caller_header) if caller_header else None
        self._remarks: set[str] = set()

    def identify(self, headers: Headers, message: Message | None, inherited: str | None = None) -> Identity:
        """Who sent a request. A handshake uses `inherited`, our half of an ended session's id, if it is given."""
        owner = credentials = _digest([headers.get(name) for name in self._credentials])
        if self._caller_header:
            if not headers.get(self._caller_header):
                raise Rejected(403, f"the header {self._caller_header.title()} is missing")
            owner = _digest([self._caller_header, headers[self._caller_header]])
        modern = is_modern(headers, message)
        session, server_session = ("", "") if modern else _session(headers, message)
        session = inherited or session
        cookie = found[1] if (found := _COOKIE.search(headers.get("cookie", ""))) else ""
        if named := self._scope or headers.get(SCOPE):
            conversation = ["named", named]
        elif session:
            conversation = ["session", session]
        else:
            about = message.modern_meta.get(META_CLIENT) if message else None
            conversation = ["client", str(about.get("name")) if isinstance(about, dict) else ""]
            if message and message.method == "tools/call" and not cookie:
                self._remark(
                    "a client has neither a session, nor cookies, nor a Stateguard-Scope header, so it shares a ledger "
                    "with every client of the same name and credentials"
                )
        client = _digest([owner, named, headers.get("user-agent")])
        tokens = () if self._caller_header else map(headers.get, self._credentials)
        pools = pools_of(owner, tokens, named, session or cookie)
        file_scope = _digest([owner, conversation])
        scope = _digest([owner, "cookie", cookie]) if cookie and not (named or session) else file_scope
        return Identity(owner, credentials, client, scope, session, server_session, modern, pools, file_scope)

    def cookie_for(self, identity: Identity, headers: Headers) -> Headers:
        """What tells stateless clients with the same credentials apart from their next request on, if they keep it."""
        if identity.session or self._scope or headers.get(SCOPE) or _COOKIE.search(headers.get("cookie", "")):
            return {}
        return {"set-cookie": f"stateguard-client={os.urandom(16).hex()}; HttpOnly; SameSite=Strict"}

    def for_own_requests(self, identity: Identity, headers: Headers) -> Headers:
        """The headers for the guard's own requests in this caller's name."""
        own = {name: headers[name] for name in (*self._credentials, VERSION) if name in headers}
        if identity.server_session:
            own[SESSION] = identity.server_session
        return own

    def forwarded(self, identity: Identity, headers: Headers, message: Message | None) -> Headers:
        """The headers with which the caller's own request goes on."""
        forwarded = self.for_own_requests(identity, headers)
        for name, value in headers.items():
            if name in _HARMLESS or (name.startswith("mcp-") and name != SESSION):
                forwarded[name] = value
            elif name.startswith("x-") and name not in (*forwarded, self._caller_header) and not _EXPECTED.match(name):
                self._remark(f"the header {name[:60]} does not go on to the server; --pass-header would let it")
        if message:
            forwarded["content-type"] = JSON
        return forwarded

    def _remark(self, text: str) -> None:
        if text not in self._remarks and len(self._remarks) < _MOST_REMARKS:
            self._remarks.add(text)
            tell(text)


def _session(headers: Headers, message: Message | None) -> tuple[str, str]:
    if given := headers.get(SESSION):
        ours = _SESSION_ID.fullmatch(given)
        return (ours[1], ours[2]) if ours else (_digest([given]), given)
    return (os.urandom(16).hex() if message and message.method == "initialize" else ""), ""


def _digest(parts: list[object]) -> str:
    return sha256(json.dumps(["stateguard caller", *parts]).encode()).hexdigest()[:32]
