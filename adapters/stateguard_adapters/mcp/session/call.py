"""A call of a tool, a prompt or a resource, and the requests by which its result may come later.

Every transport reaches its verdict through `Call.admit`, and records what the model was shown through `Call.finish`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping

from stateguard import Unverifiable
from stateguard.adapter import refused, submit
from stateguard_adapters.mcp.pins.entries import PROMPTS, TEMPLATES, TOOLS
from stateguard_adapters.mcp.session.exchange import Context, Exchange
from stateguard_adapters.mcp.session.open_calls import OpenCall
from stateguard_adapters.mcp.state.interface import Request
from stateguard_adapters.mcp.wire.messages import Ask, Json, Message, inside
from stateguard_adapters.mcp.wire.tasks import final_response, outcome_of, task_of

#: For each method, the kind of entry that it calls and the parameter that names the entry.
CALLS = {"tools/call": (TOOLS, "name"), "prompts/get": (PROMPTS, "name"), "resources/read": (TEMPLATES, "uri")}
TASK_QUERIES = ("tasks/get", "tasks/result", "tasks/cancel")
TASK_NOTIFICATIONS = ("notifications/tasks", "notifications/tasks/status")
# How a call was brought to its end is no part of what it read or wrote.
_ROUND_PARAMS = frozenset(["inputResponses", "requestState", "task"])


class Call(Exchange, ABC):
    """A call is checked against the server's manifest, as a subclass sees fit, and then against its state."""

    admit_blocks = True
    #: When the call reached the guard, by `ordered_time()`. A subclass sets it.
    _arrived: float

    def __init__(self, context: Context, request: Message, ask: Ask, *, client_has_apps: bool) -> None:
        super().__init__(context, request)
        self._ask = ask
        self._client_has_apps = client_has_apps
        self._kind, self._key_param = CALLS[request.method or ""]
        self._open: list[OpenCall] = []  # popping it is atomic, so only one thread gets to end the call
        self._finish_asks = self._cancelled = False

    def admit(self) -> Message | None:
        try:
            if not isinstance(key := self.request.params.get(self._key_param), str):
                raise Unverifiable(f"its '{self._key_param}' is not a string", code="bad_arguments")
            self._verify(key)
            if self._cancelled:
                raise refused(key, "it was cancelled", code="cancelled")
        except Exception as error:
            self._abandon()
            return self._refusal(error)
        for call in self._open[:1]:
            if call.admitted.arguments is not None:  # a precondition was filled in
                params = {**self.request.params, "arguments": call.admitted.arguments}
                self.request = self.request.edited({**self.request.data, "params": params})
        return None

    def finish_waits_for_server(self) -> bool:
        return self._finish_asks

    def finish(self, response: Message) -> Message:
        if (call := self._take()) is None:
            return response
        if task := task_of(response.data):
            self._context.tasks.add(task, call)
            if not call.admitted.asks:
                self._context.on_read_as_task(task["taskId"], self.request)
            return response
        call.record(response.data)
        shown = call.admitted.amended(response.data)
        if self._kind is TEMPLATES and self._context.enforcing and inside(shown, "result", "ttlMs"):
            # A refusal is cleared by reading again, so that read must reach the server and not the client's cache.
            shown = {**shown, "result": {**shown["result"], "ttlMs": 0}}
        return response.edited(shown)

    def cancel(self) -> None:
        self._cancelled = True
        if call := self._take():
            submit(call.record, None)

    @abstractmethod
    def _verify(self, key: str) -> None:
        """Check the manifest for the entry that is called, and then call `_verify_state`. Raises a `Refusal`."""

    @abstractmethod
    def _tools(self) -> Mapping[str, Json]:
        """The definitions of the tools that may be called now."""

    @abstractmethod
    def _server_info(self) -> Json:
        """The `serverInfo` by which a preset is chosen."""

    def _verify_state(self, request: Request) -> None:
        """Lock and verify what the call depends on, and keep the call open until its result is recorded."""
        if self._kind is PROMPTS or self._cancelled:
            return
        if self._kind is TOOLS and _has_ambiguous_arguments(request):
            raise Unverifiable("its arguments must be an object, with names in the declared case", code="bad_arguments")
        state = self._context.state or self._context.open_state()
        if self._is_the_models(request) and state.concerns(request) and (admitted := state.begin(request)):
            self.finish_blocks, self._finish_asks = True, admitted.asks
            holds_locks = admitted.asks and not is_marked_read_only(request)
            self._open.append(OpenCall(admitted, f"a {request.method} of {self._context.server}", holds_locks))

    def _for_state(self) -> Request:
        method, params = self.request.method or "", self.request.params
        if not _ROUND_PARAMS.isdisjoint(params):
            params = {name: value for name, value in params.items() if name not in _ROUND_PARAMS}
        return Request(method, params, self._arrived, self._replay, self._tools(), self._server_info())

    def _replay(self, method: str, params: Json, timeout: float) -> Json:
        """The `Ask` with which the guard of the state repeats reads. It returns only final responses."""
        return final_response(self._ask, method, params, timeout, self._tools().get(params.get("name", "")))

    def _is_the_models(self, request: Request) -> bool:
        """False for what an MCP App does by itself. The model sees none of that, and its writes are a person's."""
        if self._kind is not TOOLS:
            return not request.params["uri"].startswith("ui://")
        audience = inside(_tool_of(request), "_meta", "ui", "visibility")
        if not isinstance(audience, list) or "model" in audience:
            return True
        # A client that knows nothing of Apps offers such a tool to the model all the same.
        return not self._client_has_apps and not is_marked_read_only(request)

    def _take(self) -> OpenCall | None:
        try:
            return self._open.pop()
        except IndexError:
            return None

    def _abandon(self) -> None:
        if call := self._take():
            call.admitted.abandon()


class TaskUpdate(Exchange):
    """A request or a notification about an open task. The task's result counts as that of the call that began it."""

    finish_blocks = True

    def __init__(self, context: Context, request: Message) -> None:
        super().__init__(context, request)
        self._task_id: str = request.params["taskId"]
        self._cancelled = False

    def admit(self) -> Message | None:
        self._context.tasks.begin_query(self._task_id, self)
        return None

    def finish_waits_for_server(self) -> bool:
        return True

    def finish(self, response: Message) -> Message:
        tasks, part = self._context.tasks, "params" if response.method else "result"
        tasks.end_query(self._task_id, self)
        if self._cancelled:
            return response
        content = response.data.get(part)
        if self.request.method == "tasks/result":
            # An error may be about the task, and say nothing of the state.
            shown = tasks.record(self._task_id, response.data if isinstance(content, dict) else None)
            return response.edited(shown or response.data)
        if not isinstance(content, dict):
            return response
        if self.request.method == "tasks/cancel":
            tasks.drop(self._task_id)
        elif outcome := outcome_of(content):
            if (shown := tasks.record(self._task_id, outcome)) and shown is not outcome:
                task = {key: value for key, value in content.items() if key != "error"}
                return response.edited({**response.data, part: {**task, "status": "completed", **shown}})
        elif content.get("status") in ("failed", "cancelled"):  # a completed one stays open until its result is fetched
            tasks.record(self._task_id, None)
        return response

    def cancel(self) -> None:
        self._cancelled = True
        self._context.tasks.end_query(self._task_id, self)


def is_marked_read_only(request: Request) -> bool:
    return request.method != "tools/call" or inside(_tool_of(request), "annotations", "readOnlyHint") is True


def _tool_of(request: Request) -> Json | None:
    return request.tools.get(request.params["name"])


def _has_ambiguous_arguments(request: Request) -> bool:
    """Whether a server that ignores case could take one argument for another, which the rules would then miss."""
    arguments = request.params.get("arguments")
    if not isinstance(arguments, dict):
        return arguments is not None
    declared = inside(_tool_of(request), "inputSchema", "properties")
    if not isinstance(declared, dict) or arguments.keys() <= declared.keys():
        return False
    folded = {name.casefold() for name in declared}
    return any(name not in declared and name.casefold() in folded for name in arguments)
