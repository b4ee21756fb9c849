"""The calls that the guard of the state has admitted, until their results have been recorded."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from stateguard import limits
from stateguard.adapter import submit
from stateguard_adapters.mcp.state.interface import Admitted
from stateguard_adapters.mcp.wire.messages import Json
from stateguard_adapters.mcp.wire.stderr import tell_seldom
from stateguard_adapters.mcp.wire.tasks import poll_seconds

#: How long a write keeps its locks after the client should have asked about its task again.
UNASKED_SECONDS = 30.0


class OpenCall(NamedTuple):
    """A call that has been admitted. `title` names it in the log."""

    admitted: Admitted
    title: str
    holds_locks: bool

    def record(self, response: Json | None) -> None:
        """End the call. None stands for a response that the model will not see. It never raises."""
        try:
            self.admitted.finish(response)
        except Exception as error:  # the tool has run, and its result must get through
            tell_seldom(f"could not record {self.title}: {error!r}")


@dataclass
class _Task:
    call: OpenCall
    patience: float
    asked: float = field(default_factory=time.monotonic)
    #: The client's requests about it that have no response yet.
    queries: set[object] = field(default_factory=set)
    #: Whoever gets this lock ends the call. It is never released.
    claim: threading.Lock = field(default_factory=threading.Lock)
    ended: threading.Event = field(default_factory=threading.Event)


class OpenTasks:
    """The calls that the server has turned into tasks, by the task's id. It is safe to use from several threads."""

    def __init__(self) -> None:
        self._tasks: dict[str, _Task] = {}

    def __contains__(self, task_id: object) -> bool:
        return isinstance(task_id, str) and task_id in self._tasks

    def __len__(self) -> int:
        return len(self._tasks)

    def add(self, handle: Json, call: OpenCall) -> None:
        self.drop(handle["taskId"])
        for oldest in list(self._tasks)[: 1 - limits.REQUESTS_IN_FLIGHT]:
            self.drop(oldest)
        task = self._tasks[handle["taskId"]] = _Task(call, UNASKED_SECONDS + poll_seconds(handle))
        if call.holds_locks:
            submit(self._drop_when_forgotten, handle["taskId"], task)

    def begin_query(self, task_id: str, query: object) -> None:
        if task := self._tasks.get(task_id):
            task.queries.add(query)

    def end_query(self, task_id: str, query: object) -> None:
        if task := self._tasks.get(task_id):
            task.asked = time.monotonic()
            task.queries.discard(query)

    def record(self, task_id: str, response: Json | None) -> Json | None:
        """Record a task's result, and return it as the client is to get it.

        The result may come twice, as a notification and as an answer. The second one waits here for the first, or the
        client could act on it before it counts as seen.
        """
        if (task := self._tasks.get(task_id)) is None:
            return response
        if not task.claim.acquire(blocking=False):
            task.ended.wait()
            return response
        task.call.record(response)
        self._tasks.pop(task_id, None)
        task.ended.set()
        return response and task.call.admitted.amended(response)

    def drop(self, task_id: str) -> None:
        """End a task with no result, and without waiting."""
        if (task := self._tasks.pop(task_id, None)) and task.claim.acquire(blocking=False):
            task.ended.set()
            submit(task.call.record, None)

    def close(self) -> None:
        for task_id in list(self._tasks):
            self.drop(task_id)

    def _drop_when_forgotten(self, task_id: str, task: _Task) -> None:
        while not task.ended.wait(task.patience if task.queries else task.asked + task.patience - time.monotonic()):
            if not task.queries and time.monotonic() >= task.asked + task.patience:
                return self.drop(task_id)
        return None
