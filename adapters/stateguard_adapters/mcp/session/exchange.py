"""The steps that every request goes through, and what the requests of one conversation share."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable

from stateguard import Refusal, StateguardError
from stateguard.adapter import unverified
from stateguard_adapters.mcp.session.open_calls import OpenTasks
from stateguard_adapters.mcp.state.interface import StateGuard
from stateguard_adapters.mcp.wire.messages import Message, refusal_reply
from stateguard_adapters.mcp.wire.stderr import tell_seldom

#: Opens a conversation's guard of the state, and returns it with the function that gives up its scope.
OpenState = Callable[[], tuple[StateGuard, Callable[[], None]]]


class Context:
    """One conversation with a server. It is safe to use from several threads.

    `refuse` logs a refusal, and raises it if the guard is `enforcing`.
    """

    def __init__(self, server: str, open_state: OpenState, refuse: Callable[[Refusal], None], enforcing: bool) -> None:
        self.server = server
        self.refuse = refuse
        self.enforcing = enforcing
        self.tasks = OpenTasks()
        #: It is given the id of the task that a read has become, and that read.
        self.on_read_as_task: Callable[[str, Message], None] = lambda task_id, read: None
        #: None until the first call needs it.
        self.state: StateGuard | None = None
        self._open_state = open_state
        self._opening = threading.Lock()
        self._release_scope: Callable[[], None] = lambda: None

    def open_state(self) -> StateGuard:
        """The guard of the state. Opening it may wait for the store."""
        with self._opening:
            if self.state is None:
                self.state, self._release_scope = self._open_state()
            return self.state

    def close(self) -> None:
        """Give up the open tasks, and leave the scope for a successor to take over."""
        self.tasks.close()
        release, self._release_scope = self._release_scope, lambda: None
        release()


class Exchange:
    """One request of the client: `admit` it, send it, then `finish` or `cancel`. This class lets everything pass."""

    #: Whether `admit` and `finish` may wait. If so, keep them off an event loop.
    admit_blocks = False
    finish_blocks = False
    #: When, by the monotonic clock, to stop waiting for the response.
    deadline = math.inf

    def __init__(self, context: Context, request: Message) -> None:
        #: What goes to the server. `admit` may put another message in its place.
        self.request = request
        self._context = context

    def admit(self) -> Message | None:
        """None if the request may go to the server, or else the response to give in its place. It never raises."""
        return None

    def finish_waits_for_server(self) -> bool:
        """Whether `finish` must be kept off the thread that reads the server. Ask this once the response has come."""
        return False

    def finish(self, response: Message) -> Message:
        """What the client gets for the response: the same object, unless it had to change. It never raises."""
        return response

    def cancel(self) -> None:
        """Say that no response is awaited. It never waits, and is safe at any time, on any thread, and repeatedly."""

    def notices(self) -> list[Message]:
        """The guard's own notifications that are due to the client while this request is open."""
        return []

    def _refusal(self, error: Exception) -> Message | None:
        """The response for whatever went wrong, so that nothing gets through unverified. None in observe mode."""
        if isinstance(error, Refusal) and error.wording:
            return refusal_reply(self.request, error)
        # The text of a fault in the guard could quote the server, so only the person gets it.
        expected = isinstance(error, StateguardError)
        tell_seldom(f"{self._context.server}: {self.request.method}: {error if expected else repr(error)}")
        cause = error if expected else f"of an internal error ({type(error).__name__})"
        try:
            self._context.refuse(unverified(str(self.request.method), cause))
        except Refusal as refusal:
            return refusal_reply(self.request, refusal)
        return None
