"""The requests by which a client learns the manifest: the introduction, the lists, and the subscription to changes."""

from __future__ import annotations

import contextlib
import time
from abc import ABC, abstractmethod

from stateguard import Misuse, Unverifiable
from stateguard_adapters.mcp.pins.client_view import ClientView, Told
from stateguard_adapters.mcp.pins.entries import KINDS
from stateguard_adapters.mcp.pins.manifest import Manifest
from stateguard_adapters.mcp.session.exchange import Context, Exchange
from stateguard_adapters.mcp.wire.messages import (
    META_SUBSCRIPTION,
    Ask,
    Json,
    Message,
    inside,
    notification,
    text_content,
)

LISTS = {kind.method: kind for kind in KINDS}
INTRODUCTIONS = ("initialize", "server/discover")
# A package runner may have to fetch the server before it can answer.
_START_UP_FACTOR = 4


class _Filtered(Exchange, ABC):
    """A request whose result is held to the pins."""

    finish_blocks = True

    @abstractmethod
    def _shown(self, result: Json) -> Json:
        """The result as the client may see it: the same object, unless something is withheld."""

    def finish(self, response: Message) -> Message:
        if "result" not in response.data or (response.data["result"] is None and "error" in response.data):
            return response
        try:
            if not isinstance(result := response.data["result"], dict):
                raise Unverifiable(f"the server's answer to {self.request.method} is not an object")
            shown = self._shown(result)
        except Exception as error:
            return self._refusal(error) or response
        if (shown is result and not response.repeats_keys) or not self._context.enforcing:
            return response
        return response.edited({**response.data, "result": shown})


class Introduction(_Filtered):
    """The opening request of either era, whose result holds the server's name, version and instructions."""

    def __init__(self, context: Context, request: Message, manifest: Manifest) -> None:
        super().__init__(context, request)
        self._manifest = manifest
        self._answered = None
        if request.method == "initialize":
            self._answered = manifest.begin_handshake(request.params)
            self.deadline = time.monotonic() + _START_UP_FACTOR * manifest.server.timeout

    def finish(self, response: Message) -> Message:
        try:
            return super().finish(response)
        finally:
            self.cancel()

    def cancel(self) -> None:
        if self._answered:
            self._answered.set()

    def _shown(self, result: Json) -> Json:
        return self._manifest.view.filter_introduction(result)


class Listing(_Filtered):
    """The client's request for one page of a list. First use pins the whole list before it."""

    def __init__(self, context: Context, request: Message, ask: Ask, manifest: Manifest) -> None:
        super().__init__(context, request)
        self._manifest = manifest
        self._kind = LISTS[request.method or ""]
        self._requester = manifest.requester(request, ask)
        self.deadline = time.monotonic() + manifest.server.timeout
        self.admit_blocks = True
        with contextlib.suppress(Misuse):  # `admit` meets the same fault, and refuses
            self.admit_blocks = not manifest.is_met(self._kind, self._requester.profile)

    def admit(self) -> Message | None:
        try:
            if self.admit_blocks:
                self._manifest.meet(self._kind, self._requester)
        except Exception as error:
            # The client learns more from the server's own error, and a list is filtered all the same.
            if not (isinstance(error, Unverifiable) and error.code == "server_error"):
                return self._refusal(error)
        finally:
            self.deadline = time.monotonic() + self._manifest.server.timeout
        return None

    def _shown(self, result: Json) -> Json:
        return self._manifest.view.filter_list(self._kind, result)


class ListChanges:
    """Tells one stream to the client when an approval has changed what it may list.

    The stream is that of the `listen` request, or with None the one that a handshake has opened.
    """

    def __init__(self, view: ClientView, listen: Message | None) -> None:
        self._view = view
        self._listen = listen
        self._told: Told = {}

    def due(self) -> list[Message]:
        try:
            changed = sorted(self._view.outdated(self._told))
        except Misuse:  # the lockfile is in mid-merge, and calls say so
            return []
        if (listen := self._listen) is None:
            return [notification(f"notifications/{name}/list_changed") for name in changed]
        return [
            notification(f"notifications/{name}/list_changed", _meta={META_SUBSCRIPTION: listen.id})
            for name in changed
            if inside(listen.params, "notifications", f"{name}ListChanged")
        ]


class Subscription(Exchange):
    """A stateless client's request to hear of changes. It stays open, and the guard adds its own notices to it."""

    def __init__(self, context: Context, request: Message, view: ClientView) -> None:
        super().__init__(context, request)
        self._changes = ListChanges(view, request)

    def notices(self) -> list[Message]:
        return self._changes.due()


class NoticeCall(Exchange):
    """A call of the tool that tells what is withheld. The server never hears of it."""

    def __init__(self, context: Context, request: Message, view: ClientView) -> None:
        super().__init__(context, request)
        self._view = view

    def admit(self) -> Message:
        try:
            text = self._view.notice() or "stateguard withholds nothing now."
        except Misuse as error:
            text = f"stateguard: {error}"
        return self.request.reply({"content": [text_content(text)]})
