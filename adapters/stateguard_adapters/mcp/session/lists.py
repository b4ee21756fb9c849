"""The requests by which a client learns the manifest: the introduction, the lists, and the subscription to changes."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable

from stateguard import Misuse, Unverifiable
from stateguard_adapters.mcp.pins.entries import KINDS, TOOLS
from stateguard_adapters.mcp.pins.notice import notice_tool
from stateguard_adapters.mcp.pins.profile import Profile
from stateguard_adapters.mcp.session.context import Context
from stateguard_adapters.mcp.session.exchange import Exchange
from stateguard_adapters.mcp.wire.messages import Ask, Json, Message, id_key

LISTS = {kind.method: kind for kind in KINDS}
INTRODUCTIONS = ("initialize", "server/discover")
# A package runner may have to fetch the server before it can answer.
_START_UP_FACTOR = 4


class _Filtered(Exchange):
    """A request whose result is held to the pins."""

    finish_blocks = True

    def _filtered(self, response: Message, filter_result: Callable[[Json], Json]) -> Message:
        if "result" not in response.data or (response.data["result"] is None and "error" in response.data):
            return response
        try:
            if not isinstance(result := response.data["result"], dict):
                raise Unverifiable(f"the server's answer to {self.request.method} is not an object")
            shown = filter_result(result)
        except Exception as error:
            return self._refusal(error) or response
        if (shown is result and not response.repeats_keys) or not self._context.server.enforcing:
            return response
        return response.edited({**response.data, "result": shown})


class Introduction(_Filtered):
    def __init__(self, context: Context, request: Message) -> None:
        super().__init__(context, request)
        self._done = threading.Event()
        if request.method == "initialize":
            context.legacy = Profile.of_handshake(request.params)
            self.deadline = time.monotonic() + _START_UP_FACTOR * context.server.timeout
            context.introduced = self._done  # a client may send its first call without waiting

    def finish(self, response: Message) -> Message:
        try:
            return self._filtered(response, self._manifest.filter_introduction)
        finally:
            self._done.set()

    def cancel(self) -> None:
        self._done.set()


class Subscription(Exchange):
    def __init__(self, context: Context, request: Message) -> None:
        super().__init__(context, request)
        context.subscriptions[id_key(request.id)] = request

    def finish(self, response: Message) -> Message:
        self.cancel()
        return response

    def cancel(self) -> None:
        self._context.subscriptions.pop(id_key(self.request.id), None)


class Listing(_Filtered):
    def __init__(self, context: Context, request: Message, ask: Ask) -> None:
        super().__init__(context, request)
        self._kind = LISTS[request.method or ""]
        self._caller = context.caller(request, ask)
        self.deadline = time.monotonic() + context.server.timeout
        self.admit_blocks = True
        with contextlib.suppress(Misuse):
            self.admit_blocks = not self._manifest.is_met(self._kind, self._caller.profile)

    def _admit(self) -> None:
        self._context.introduced.wait(self._context.server.timeout)
        try:
            self._manifest.meet(self._kind, self._caller)
        except Unverifiable as error:
            # The client learns more from the server's own error, and a list is filtered all the same.
            if error.code != "server_error":
                raise
        self.deadline = time.monotonic() + self._context.server.timeout

    def finish(self, response: Message) -> Message:
        return self._filtered(response, self._shown)

    def _shown(self, result: Json) -> Json:
        page, server = self._manifest.filter_list(self._kind, result), self._context.server
        is_last_of_tools = self._kind is TOOLS and not page.get("nextCursor")
        if not (server.gives_notice and is_last_of_tools and (text := self._manifest.notice())):
            return page
        return {**page, "tools": [*page["tools"], notice_tool(server.name, text)]}


class NoticeCall(Exchange):
    """A call of the tool that tells what is withheld. The server never hears of it."""

    def admit(self) -> Message:
        try:
            text = self._manifest.notice() or "stateguard withholds nothing now."
        except Misuse as error:
            text = f"stateguard: {error}"
        result: Json = {"content": [{"type": "text", "text": text}]}
        if self.request.modern_meta:
            result["resultType"] = "complete"
        return Message({"jsonrpc": "2.0", "id": self.request.id, "result": result})
