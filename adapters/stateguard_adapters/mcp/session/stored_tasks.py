"""The task of a server at a URL outlives the proxy that began it, and its result may come through another replica.

So a read that becomes a task is noted in the store. A process that does not know the task takes it up from there.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable

from stateguard import Unverifiable, limits
from stateguard.adapter import Store, digest, quoted, require_version
from stateguard_adapters.mcp.session.call import TaskUpdate
from stateguard_adapters.mcp.session.exchange import Context, Exchange
from stateguard_adapters.mcp.wire.messages import Message

VERSION = 1


class StoredTasks:
    """The reads of one scope that have become tasks."""

    def __init__(self, store: Store, scope: str) -> None:
        self._store = store
        self._space = "scope/" + quoted(scope)

    def add(self, task_id: str, read: Message) -> None:
        params = {name: read.params[name] for name in ("name", "arguments", "uri") if name in read.params}
        row = json.dumps({"version": VERSION, "method": read.method, "params": params}).encode()
        with contextlib.suppress(Unverifiable):  # this process still knows the task
            self._store.put(self._space, {_key(task_id): row}, limits.REMEMBERED_SECONDS)

    def read_behind(self, query: Message) -> Message | None:
        """The read that began the task which a request asks about, as if the same client made it now."""
        if (row := self._store.get(self._space, _key(query.params["taskId"]))) is None:
            return None
        require_version(read := json.loads(row), VERSION, "the stored task")
        return Message(
            {**query.data, "method": read["method"], "params": {**read["params"], "_meta": query.modern_meta}}
        )


class UnknownTask(TaskUpdate):
    """A request about a task that this process did not begin."""

    admit_blocks = True

    def __init__(
        self, context: Context, request: Message, stored: StoredTasks, open_call: Callable[[Message], Exchange]
    ) -> None:
        super().__init__(context, request)
        self._stored = stored
        self._open_call = open_call

    def admit(self) -> Message | None:
        """Take the read through the guard again, but give it the task in place of sending it."""
        try:
            read = self._stored.read_behind(self.request)
        except Exception as error:
            return self._refusal(error)
        if read and (call := self._open_call(read)).admit() is None:
            call.finish(Message({"result": {"task": {"taskId": self._task_id}}}))
        return super().admit()


def _key(task_id: str) -> str:
    """Whoever knows a task's id may be able to fetch its result, so the store gets only a digest."""
    return "task/" + digest(ascii(task_id).encode())[7:39]
