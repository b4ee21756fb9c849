"""Answer for a server that was not started because its launch has changed.

If the proxy exited, a desktop client would show only that the connection has closed, and list no tools.
"""

from __future__ import annotations

import contextlib

from stateguard import Misuse, StateChanged, __version__
from stateguard.adapter import refused
from stateguard_adapters.mcp.pins.entries import LAUNCH, TOOLS
from stateguard_adapters.mcp.pins.notice import notice_tool, review_advice
from stateguard_adapters.mcp.pins.pinned_server import PinnedServer
from stateguard_adapters.mcp.stdio.pipes import read_client, write_line
from stateguard_adapters.mcp.wire.messages import (
    META_SERVER,
    META_VERSION,
    METHOD_NOT_FOUND,
    Json,
    Message,
    error_reply,
    refusal_reply,
)

_PARTS = {"script": "script", "command": "command line", "url": "URL"}


def stand_in(server: PinnedServer, refusal: StateChanged) -> None:
    """Serve the client on standard input and output until it leaves."""
    facets = {name for change in refusal.changes for name in change.facets}
    answers = _StandIn(server, " and ".join(part for name, part in _PARTS.items() if name in facets))

    def reply(message: Message) -> None:
        write_line(1, message.raw)

    with contextlib.suppress(OSError):
        for message in read_client(0, reply):
            if message.is_request:
                reply(answers.answer(message))


class _StandIn:
    """It lists the approved tools, so that the model tries one and can tell the person why it fails."""

    def __init__(self, server: PinnedServer, changed_part: str) -> None:
        self._server = server
        self._pins = server.pins()
        self._reason = f"the server {server.name} was not started, as its {changed_part} changed after it was approved"
        self._advice = f"{review_advice(server.command_line('diff'))} The user must then restart the server."

    def answer(self, request: Message) -> Message:
        if request.method == "tools/call":
            return self._refuse(request)
        if (result := self._result(request)) is None:
            return error_reply(request.id, METHOD_NOT_FOUND, f"stateguard: {self._reason}")
        return request.reply(result | ({"ttlMs": 0, "cacheScope": "private"} if request.modern_meta else {}))

    def _result(self, request: Message) -> Json | None:
        name, notice = self._server.name, f"stateguard: {self._reason}. {self._advice}"
        info = {"name": name, "version": __version__, **self._pins.info}
        about: Json = {"capabilities": {"tools": {}}, "instructions": notice}
        match request.method:
            case "initialize":
                return {**about, "protocolVersion": request.params.get("protocolVersion"), "serverInfo": info}
            case "server/discover" if request.modern_meta:
                return {**about, "supportedVersions": [request.modern_meta[META_VERSION]], "_meta": {META_SERVER: info}}
            case "tools/list":
                return {"tools": [notice_tool(name, notice), *self._pins.main(TOOLS.name).values()]}
            case "ping":
                return {}
        return None

    def _refuse(self, request: Message) -> Message:
        advice = self._advice
        with contextlib.suppress(Misuse):  # a lockfile in mid-merge
            if self._server.pins().forms(LAUNCH) != self._pins.forms(LAUNCH):
                advice = "A change has been approved since. Ask the user to restart the server from the client."
        tool = str(request.params.get("name"))[:200]
        self._server.note("refusal", code="launch_changed", tool=tool, uris=[self._server.judge.uri(LAUNCH)])
        return refusal_reply(request, refused(tool, self._reason, code="launch_changed", advice=advice))
