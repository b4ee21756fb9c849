"""What a client learns of a task: by asking, or from a notification. Its result is that of the call that began it."""

from __future__ import annotations

from functools import partial

from stateguard_adapters.mcp.session.context import Context
from stateguard_adapters.mcp.session.exchange import Exchange
from stateguard_adapters.mcp.session.open_call import OpenCall
from stateguard_adapters.mcp.wire.messages import Json, Message
from stateguard_adapters.mcp.wire.tasks import outcome_of

TASK_QUERIES = ("tasks/get", "tasks/result", "tasks/cancel")
TASK_NOTIFICATIONS = ("notifications/tasks", "notifications/tasks/status")


class TaskQuery(Exchange):
    """A request about one of the session's open tasks."""

    finish_blocks = True

    def __init__(self, context: Context, request: Message) -> None:
        super().__init__(context, request)
        self._task_id: str = request.params["taskId"]
        self._cancelled = False
        context.tasks.begin_query(self._task_id, self)

    def finish_waits_for_server(self) -> bool:
        return True

    def finish(self, response: Message) -> Message:
        context, result = self._context, response.data.get("result")
        context.tasks.end_query(self._task_id, self)
        if self._cancelled:
            return response
        if self.request.method == "tasks/result":
            if (call := context.tasks.take(self._task_id)) is None:
                return response
            if not isinstance(result, dict):  # an error may be about the task, and say nothing of the state
                call.record(None)
                return response
            call.record(response.data)
            return response.edited(call.admitted.amended(response.data))
        if self.request.method == "tasks/cancel" and result is not None:
            context.tasks.drop(self._task_id)
        if not isinstance(result, dict) or (call := _take_if_ended(context, self._task_id, result)) is None:
            return response
        if (outcome := outcome_of(result)) is None:
            call.record(None)
            return response
        call.record(outcome)
        return _amended(response, "result", call, outcome)

    def cancel(self) -> None:
        self._cancelled = True
        self._context.tasks.end_query(self._task_id, self)


def note_task(context: Context, notification: Message) -> Message:
    """What the client gets for a notification about one of the session's open tasks. Never waits."""
    task = notification.params
    if (call := _take_if_ended(context, task["taskId"], task)) is None:
        return notification
    outcome = outcome_of(task)
    shown = _amended(notification, "params", call, outcome) if outcome else notification
    context.settling.start(partial(call.record, outcome))
    return shown


def _take_if_ended(context: Context, task_id: str, task: Json) -> OpenCall | None:
    """A completed task that does not hold its result stays open until the client fetches that."""
    return context.tasks.take(task_id) if outcome_of(task) or task.get("status") in ("failed", "cancelled") else None


def _amended(message: Message, part: str, call: OpenCall, outcome: Json) -> Message:
    if (shown := call.admitted.amended(outcome)) is outcome:
        return message
    task = {key: value for key, value in message.data[part].items() if key != "error"}
    return message.edited({**message.data, part: {**task, "status": "completed", **shown}})
