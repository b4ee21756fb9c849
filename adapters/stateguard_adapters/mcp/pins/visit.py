"""Connect to a server as a client of our own, and read its whole manifest. No tool is called."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Set
from typing import NamedTuple

from stateguard import Unverifiable, __version__, limits
from stateguard.adapter import visible
from stateguard_adapters.mcp.pins.entries import KINDS, TOOLS, Forms
from stateguard_adapters.mcp.pins.listing import all_tools, introduced, list_pages, listed, server_info, with_meta
from stateguard_adapters.mcp.pins.profile import SURVEYED, Profile
from stateguard_adapters.mcp.wire.messages import (
    META_CAPABILITIES,
    META_CLIENT,
    META_VERSION,
    METHOD_NOT_FOUND,
    Ask,
    Json,
    Message,
    error_reply,
    notification,
)
from stateguard_adapters.mcp.wire.upstream import Upstream

Connect = Callable[[], Upstream]

_CLIENT = {"name": "stateguard", "version": __version__}
_ANSWERS: dict[str, Json] = {"ping": {}, "roots/list": {"roots": []}}


class Unwelcome(Unverifiable):
    """The server answered the opening request with an error, as it does for an era that it does not speak."""


class Visit(NamedTuple):
    """What one client was shown."""

    profile: Profile
    seen: Forms
    server_info: Json
    ask: Ask

    @property
    def tools(self) -> dict[str, Json]:
        return {entry.key: forms[0] for entry, forms in self.seen.items() if entry.kind == TOOLS.name}


@contextlib.contextmanager
def visit(
    connect: Connect,
    profile: Profile | None = None,
    timeout: float = limits.ANSWER_SECONDS,
    expected: Set[str] | None = frozenset(),
) -> Iterator[Visit]:
    """With no profile: as the most capable client of the first era that the server speaks.

    It waits a while for the `expected` tools if they are not listed at once, and with None for any late ones.
    """
    with contextlib.ExitStack() as stack:
        try:
            found = stack.enter_context(_visit(connect, profile or SURVEYED[0], timeout, expected))
        except Unwelcome as first:
            if profile:
                raise
            try:
                found = stack.enter_context(_visit(connect, SURVEYED[2], timeout, expected))
            except Unwelcome:
                raise first from None
        yield found


@contextlib.contextmanager
def _visit(connect: Connect, profile: Profile, timeout: float, expected: Set[str] | None) -> Iterator[Visit]:
    upstream = connect()

    def answer(message: Message) -> None:
        if message.is_request and message.method in _ANSWERS:
            upstream.send(message.reply(_ANSWERS[message.method]))
        elif message.is_request:
            upstream.send(error_reply(message.id, METHOD_NOT_FOUND, "stateguard only reads the manifest"))

    with contextlib.closing(upstream):
        upstream.start(answer, lambda _: None)
        ask, result = _open(upstream, profile, timeout)
        seen = introduced(result)
        offered = result.get("capabilities")
        seen |= all_tools(ask, offered, timeout, expected)
        for kind in KINDS:
            if kind is not TOOLS and isinstance(offered, dict) and kind.capability in offered:
                seen |= listed(kind, list_pages(ask, kind, timeout))
        yield Visit(profile, seen, server_info(result), ask)


def _open(upstream: Upstream, profile: Profile, timeout: float) -> tuple[Ask, Json]:
    ask: Ask = upstream.ask
    if profile.modern:
        meta = {META_VERSION: profile.version, META_CAPABILITIES: profile.declared(), META_CLIENT: _CLIENT}
        ask, method, params = with_meta(ask, meta), "server/discover", {}
    else:
        method = "initialize"
        params = {"protocolVersion": profile.version, "capabilities": profile.declared(), "clientInfo": _CLIENT}
    response = ask(method, params, timeout)
    if not isinstance(result := response.get("result"), dict):
        raise Unwelcome(f"the server refused {method}: {visible(str(response.get('error'))[:300])}")
    if not profile.modern:
        upstream.send(notification("notifications/initialized"))
    return ask, result
