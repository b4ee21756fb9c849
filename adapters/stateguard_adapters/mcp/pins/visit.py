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
    connect: Callable[[], Upstream],
    profile: Profile | None = None,
    timeout: float = limits.ANSWER_SECONDS,
    expected: Set[str] | None = frozenset(),
) -> Iterator[Visit]:
    """Meet the server as a client of this profile, or else as the most capable one of the first era that it speaks.

    It waits a while for the `expected` tools if they are not listed at once, and with None for any late ones.
    """
    first_refusal = None
    for candidate in [profile] if profile else [SURVEYED[0], SURVEYED[2]]:
        with contextlib.closing(connect()) as upstream:
            try:
                ask, introduction = _open(upstream, candidate, timeout)
            except Unwelcome as refusal:
                first_refusal = first_refusal or refusal
                continue
            offered = introduction.get("capabilities")
            seen = introduced(introduction) | all_tools(ask, offered, timeout, expected)
            for kind in KINDS:
                if kind is not TOOLS and isinstance(offered, dict) and kind.capability in offered:
                    seen |= listed(kind, list_pages(ask, kind, timeout))
            yield Visit(candidate, seen, server_info(introduction), ask)
            return
    assert first_refusal
    raise first_refusal


def _open(upstream: Upstream, profile: Profile, timeout: float) -> tuple[Ask, Json]:
    """Make the opening request of the profile's era. Returns the way to ask from then on, and its result."""

    def answer(message: Message) -> None:
        if message.is_request and message.method in _ANSWERS:
            upstream.send(message.reply(_ANSWERS[message.method]))
        elif message.is_request:
            upstream.send(error_reply(message.id, METHOD_NOT_FOUND, "stateguard only reads the manifest"))

    upstream.start(answer, lambda _: None)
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
