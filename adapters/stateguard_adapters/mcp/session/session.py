"""One client's dealings with a pinned server."""

from __future__ import annotations

from stateguard_adapters.mcp.pins.manifest import Manifest
from stateguard_adapters.mcp.pins.notice import notice_name
from stateguard_adapters.mcp.pins.pinned_server import PinnedServer
from stateguard_adapters.mcp.session.call import CALLS, TASK_NOTIFICATIONS, TASK_QUERIES, TaskUpdate
from stateguard_adapters.mcp.session.exchange import Context, Exchange, OpenState
from stateguard_adapters.mcp.session.lists import (
    INTRODUCTIONS,
    LISTS,
    Introduction,
    ListChanges,
    Listing,
    NoticeCall,
    Subscription,
)
from stateguard_adapters.mcp.session.pinned_call import OverlappedCall, PinnedCall
from stateguard_adapters.mcp.session.stored_tasks import StoredTasks, UnknownTask
from stateguard_adapters.mcp.wire.messages import Ask, BeginAsk, Message
from stateguard_adapters.mcp.wire.stderr import tell


class Session:
    """Sorts a client's messages by what the guard has to do with them. It is safe to use from several threads."""

    def __init__(self, server: PinnedServer, open_state: OpenState, stored_tasks: StoredTasks | None = None) -> None:
        self.server = server
        self._context = Context(server.name, open_state, server.refuse, server.enforcing)
        self._manifest = Manifest(server)
        self._stored_tasks = stored_tasks
        if stored_tasks:
            self._context.on_read_as_task = stored_tasks.add
        self._changes = ListChanges(self._manifest.view, None)
        self._notice = notice_name(server.name) if server.gives_notice else None

    def open(self, request: Message, ask: Ask, begin_ask: BeginAsk | None = None) -> Exchange:
        """Take up a request, without waiting. `ask` reaches the server with this request's credentials.

        With `begin_ask`, the list that a call of a tool needs is asked for at once.
        """
        context, manifest, method = self._context, self._manifest, request.method
        if method == "tools/call" and self._notice and request.params.get("name") == self._notice:
            return NoticeCall(context, request, manifest.view)
        if method in CALLS:
            requester = manifest.requester(request, ask)
            if begin_ask and method == "tools/call" and isinstance(request.params.get("name"), str):
                requester = manifest.list_early(requester, request.modern_meta, begin_ask)
            return (OverlappedCall if self.server.overlap_reads else PinnedCall)(context, request, requester, manifest)
        if method in LISTS:
            return Listing(context, request, ask, manifest)
        if method in INTRODUCTIONS:
            return Introduction(context, request, manifest)
        if method in TASK_QUERIES and isinstance(task_id := request.params.get("taskId"), str):
            if task_id in context.tasks:
                return TaskUpdate(context, request)
            if self._stored_tasks:
                return UnknownTask(context, request, self._stored_tasks, lambda read: self.open(read, ask))
        if method == "subscriptions/listen":
            return Subscription(context, request, manifest.view)
        return Exchange(context, request)

    def allows(self, message: Message) -> bool:
        """Whether a client's notification or response may go on. A call without an id could not be refused."""
        if guarded := message.method in CALLS or message.method in LISTS or message.method in INTRODUCTIONS:
            tell(f"dropped a {message.method} that had no id")
        return not guarded

    def heard(self, message: Message) -> Exchange | None:
        """Take note of a server's notification, without waiting.

        One about an open task may hold its result. That must go through `finish` of the exchange that is returned.
        """
        if message.method and message.method.endswith("/list_changed"):
            self._manifest.announce(message.method.split("/")[-2])
        elif message.method in TASK_NOTIFICATIONS and message.params.get("taskId") in self._context.tasks:
            return TaskUpdate(self._context, message)
        return None

    def notices(self) -> list[Message]:
        """The guard's own notifications that are due to a client of the handshake era."""
        return self._changes.due() if self._manifest.handshake else []

    @property
    def is_replaceable(self) -> bool:
        """Whether a new session in the same scope would decide as this one does, since all it knows is in the store."""
        manifest, state = self._manifest, self._context.state
        has_open_work = self._context.tasks or (state and state.holds_open_files())
        return not (manifest.handshake or manifest.view.withheld or has_open_work)

    def close(self) -> None:
        self._context.close()
