"""The calls that the server has turned into tasks. Each is recorded when its result is on the way to the client."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field

from stateguard import limits
from stateguard.adapter import submit
from stateguard_adapters.mcp.session.open_call import OpenCall
from stateguard_adapters.mcp.wire.messages import Json
from stateguard_adapters.mcp.wire.tasks import poll_seconds

#: How long a write keeps its locks after the client should have asked about its task again.
UNASKED_SECONDS = 30.0


@dataclass
class _Task:
    call: OpenCall
    patience: float
    asked: float = field(default_factory=time.monotonic)
    #: The client's requests about it that have no response yet.
    queries: set[object] = field(default_factory=set)
    taken: threading.Event = field(default_factory=threading.Event)


class OpenTasks:
    """One for each session. Safe to use from several threads, and never waits."""

    def __init__(self) -> None:
        self._tasks: dict[str, _Task] = {}

    def __contains__(self, task_id: object) -> bool:
        return isinstance(task_id, str) and task_id in self._tasks

    def add(self, handle: Json, call: OpenCall) -> None:
        self.drop(handle["taskId"])
        for oldest in list(self._tasks)[: 1 - limits.REQUESTS_IN_FLIGHT]:
            self.drop(oldest)
        task = self._tasks[handle["taskId"]] = _Task(call, UNASKED_SECONDS + poll_seconds(handle))
        if call.writes:
            submit(self._drop_when_forgotten, handle["taskId"], task)

    def begin_query(self, task_id: str, query: object) -> None:
        if task := self._tasks.get(task_id):
            task.queries.add(query)

    def end_query(self, task_id: str, query: object) -> None:
        if task := self._tasks.get(task_id):
            task.asked = time.monotonic()
            task.queries.discard(query)

    def take(self, task_id: str) -> OpenCall | None:
        """Whoever gets the call ends it."""
        if (task := self._tasks.pop(task_id, None)) is None:
            return None
        task.taken.set()
        return task.call

    def drop(self, task_id: str) -> None:
        """No result will be recorded."""
        if call := self.take(task_id):
            submit(call.record, None)

    def close(self) -> None:
        for task_id in list(self._tasks):
            self.drop(task_id)

    def _drop_when_forgotten(self, task_id: str, task: _Task) -> None:
        while not task.taken.wait(task.patience if task.queries else task.asked + task.patience - time.monotonic()):
            if not task.queries and time.monotonic() >= task.asked + task.patience:
                self.drop(task_id)
