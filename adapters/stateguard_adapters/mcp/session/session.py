"""The decisions for one client, with no transport in them."""

from __future__ import annotations

import contextlib

from stateguard import Misuse, Unverifiable
from stateguard_adapters.mcp.pins.notice import notice_name
from stateguard_adapters.mcp.pins.pinned_server import PinnedServer
from stateguard_adapters.mcp.session.call import CALLS, Call
from stateguard_adapters.mcp.session.context import Context, OpenState
from stateguard_adapters.mcp.session.exchange import Exchange
from stateguard_adapters.mcp.session.lists import (
    INTRODUCTIONS,
    LISTS,
    Introduction,
    Listing,
    NoticeCall,
    Subscription,
)
from stateguard_adapters.mcp.session.settling import ended
from stateguard_adapters.mcp.session.task_query import TASK_NOTIFICATIONS, TASK_QUERIES, TaskQuery, note_task
from stateguard_adapters.mcp.wire.messages import Ask, Json, Message
from stateguard_adapters.mcp.wire.upstream import tell

_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"


class Session:
    """One client's dealings with a server. Safe to use from several threads."""

    def __init__(self, server: PinnedServer, open_state: OpenState) -> None:
        self.server = server
        self._context = Context(server, open_state)
        self._notice = notice_name(server.name) if server.gives_notice else None

    def open(self, request: Message, ask: Ask) -> Exchange:
        """Take up a request. `ask` reaches the server with this request's credentials. Never waits."""
        context, method = self._context, request.method or ""
        if method == "tools/call" and self._notice is not None and request.params.get("name") == self._notice:
            return NoticeCall(context, request)
        if method in CALLS:
            return Call(context, request, ask)
        if method in LISTS:
            return Listing(context, request, ask)
        if method in INTRODUCTIONS:
            return Introduction(context, request)
        if method in TASK_QUERIES and request.params.get("taskId") in context.tasks:
            return TaskQuery(context, request)
        return Subscription(context, request) if method == "subscriptions/listen" else Exchange(context, request)

    def allows(self, message: Message) -> bool:
        """Whether a client's notification or response may go on. A call without an id could not be refused."""
        if message.method is None or message.method.startswith("notifications/"):
            return True
        if guarded := message.method in CALLS or message.method in LISTS or message.method in INTRODUCTIONS:
            tell(f"dropped a {message.method} that had no id")
        return not guarded

    def heard(self, message: Message) -> Message:
        """Take note of a server's notification, and return what the client gets for it. Never waits."""
        if message.method and message.method.endswith("/list_changed"):
            self._context.manifest.announce(message.method.split("/")[-2])
        elif message.method in TASK_NOTIFICATIONS and message.params.get("taskId") in self._context.tasks:
            return note_task(self._context, message)
        return message

    def list_changes(self) -> list[Message]:
        """The notifications that are due to the client because the pins have changed."""
        due: list[Json] = []
        with contextlib.suppress(Misuse):  # a lockfile in mid-merge: calls say so
            for capability in sorted(self._context.manifest.outdated()):
                notice = {"jsonrpc": "2.0", "method": f"notifications/{capability}/list_changed"}
                due += [notice] if self._context.legacy else []
                for listen in list(self._context.subscriptions.values()):
                    wanted = listen.params.get("notifications")
                    if isinstance(wanted, dict) and wanted.get(f"{capability}ListChanged"):
                        due.append({**notice, "params": {"_meta": {_SUBSCRIPTION: listen.id}}})
        return [Message(notice) for notice in due]

    @property
    def is_settling(self) -> bool:
        """Whether a call that has been answered is still being recorded."""
        return bool(self._context.settling.pending())

    def wait_until_settled(self) -> None:
        with contextlib.suppress(Unverifiable):
            ended(self._context.settling.pending(), self.server.timeout)

    def close(self) -> None:
        """Give up the open tasks, and the scope for a successor to take over."""
        self._context.close()
