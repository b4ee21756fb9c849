"""Answer for a server that was not started because its launch has changed.

If the proxy exited, a desktop client would show only that the connection has closed, and list no tools.
"""

from __future__ import annotations

import contextlib

from stateguard import Misuse, StateChanged, __version__
from stateguard.adapter import refused
from stateguard_adapters.mcp.pins.entries import INFO, LAUNCH, TOOLS
from stateguard_adapters.mcp.pins.notice import notice_tool, review_advice
from stateguard_adapters.mcp.pins.pinned_server import PinnedServer
from stateguard_adapters.mcp.stdio.pipes import Oversized, read_lines, write_line
from stateguard_adapters.mcp.wire.messages import (
    META_SERVER,
    META_VERSION,
    METHOD_NOT_FOUND,
    BadMessage,
    Json,
    Message,
    error_reply,
    from_client,
    guess_id,
    refusal_reply,
    too_large,
)

_PARTS = {"script": "script", "command": "command line", "url": "URL"}


def stand_in(server: PinnedServer, refusal: StateChanged) -> None:
    """Serve the client on standard input and output until it leaves."""
    facets = {name for change in refusal.changes for name in change.facets}
    answers = _StandIn(server, " and ".join(part for name, part in _PARTS.items() if name in facets))
    with contextlib.suppress(OSError):
        for line in read_lines(0):
            try:
                if isinstance(line, Oversized):
                    raise too_large(guess_id(line.ends))
                if (message := from_client(line)).is_request:
                    write_line(1, answers.answer(message).raw)
            except BadMessage as fault:
                write_line(1, fault.reply.raw)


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
        if request.modern_meta:
            result |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        return Message({"jsonrpc": "2.0", "id": request.id, "result": result})

    def _result(self, request: Message) -> Json | None:
        name, notice = self._server.name, f"stateguard: {self._reason}. {self._advice}"
        info = {"name": name, "version": __version__, **next(iter(self._pins.forms(INFO)), {})}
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
