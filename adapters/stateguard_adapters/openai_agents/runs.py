"""Follow the runs of the OpenAI Agents SDK, whose tools are told neither the conversation nor the turn."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agents import ItemHelpers, ModelResponse, RunContextWrapper, Tool

from stateguard.adapter import off_loop
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks import lineage
from stateguard_adapters.frameworks.frame import Frame, family_for, scope_for
from stateguard_adapters.frameworks.history import Message, answered_before
from stateguard_adapters.frameworks.lineage import ModelCall
from stateguard_adapters.frameworks.releases import internals_of

with internals_of("openai-agents"):
    from agents.run_internal.agent_tool_configuration import _current_run

_CALLS = ("function_call", "custom_tool_call", "apply_patch_call")
_TURNS = ("run_single_turn", "run_single_turn_streamed")


class Origin(NamedTuple):
    """What `Runner.run` was told of the conversation that it continues."""

    conversation: str | None
    response: str | None
    session: str | None


def origin_of(context: RunContextWrapper[Any]) -> Origin | None:
    """None unless a turn of this context's run is calling.

    The SDK gives these ids to no hook or tool, and which model gets them is not up to the agent. That
    leaves the arguments of the turn that is asking for the agent's tools.
    """
    if (given := _arguments_of(_TURNS, context)) is None:
        return None
    with internals_of("openai-agents"):
        tracker, session = given["server_conversation_tracker"], given["session"]
        if tracker is None:
            return Origin(None, None, _id_of(session))
        return Origin(tracker.conversation_id, tracker.previous_response_id, None)


def resumed_history(context: RunContextWrapper[Any]) -> list[Any]:
    """The items before a pause, if a resumed turn is calling. Its tools run before any hook is shown them."""
    if (given := _arguments_of(("resolve_interrupted_turn",), context)) is None:
        return []
    with internals_of("openai-agents"):
        items = [item.raw_item for item in given["original_pre_step_items"]]
        own = {call.id for call in model_calls(given["new_response"].output)}
        earlier = [*ItemHelpers.input_to_new_input_list(given["original_input"]), *items]
    return [item for item in earlier if _data(item).get("call_id") not in own]


def _arguments_of(functions: Sequence[str], context: RunContextWrapper[Any]) -> Mapping[str, Any] | None:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name in functions and frame.f_locals.get("context_wrapper") is context:
            return frame.f_locals
    return None


def _id_of(session: object) -> str | None:
    try:
        return getattr(session, "session_id", None)
    except ValueError:  # a session that the provider keeps has no id before its first use
        return None


@dataclass
class Run:
    """One call of `Runner.run`, through all of its handoffs."""

    scope: str | None = None
    origin: Origin | None = None
    #: Whether the conversation has made a call. Until then there is no ledger to find again.
    has_called: bool = False
    #: The turn of each call in the latest model reply.
    turns: dict[str, str] = field(default_factory=dict)
    #: The tools that the model was last offered.
    tools: list[Tool] = field(default_factory=list)
    #: For the calls of a reply that was made before a pause, against another store.
    unknown_turn: str = field(default_factory=lambda: lineage.new_scope("resumed"))
    #: The items that the model was last given.
    history: Sequence[Any] = ()

    async def start(self, guard: ToolGuard, history: Sequence[Any]) -> str:
        """Settle the scope: that of the conversation which this history continues, or a new one."""
        if self.scope is None:
            self.scope = scope_for(await off_loop(lambda: self._continued(guard, history)))
        return self.scope

    def _continued(self, guard: ToolGuard, history: Sequence[Any]) -> str:
        conversation, response, session = self.origin or (None, None, None)
        if conversation:
            return f"openai-agents/{conversation}"
        # A session's id alone proves little: it may have been cleared, or be another database's.
        compacted = any(_data(item).get("type") == "compaction" for item in history)
        names = _names(response, session if compacted else None) + _message_names(history, session)
        reply = lineage.find(guard, model_calls(history, outputs=True), names)
        self.has_called = reply is not None
        return reply.scope if reply else lineage.new_scope("openai-agents")

    async def note_reply(self, guard: ToolGuard, response: ModelResponse) -> None:
        """Record the reply, for a resumed run and for the next user message."""
        scope, calls = await self.start(guard, ()), model_calls(response.output)
        self.turns = dict.fromkeys((call.id for call in calls), lineage.turn_of(calls))
        self.has_called |= bool(calls)

        def record() -> None:
            lineage.record(guard, scope, calls)
            session = self.origin.session if self.origin else None
            if names := _names(response.response_id, session) + _message_names(response.output, session):
                lineage.record_names(guard, scope, names)

        if self.has_called:
            await off_loop(record)

    async def frame(self, guard: ToolGuard, call: ModelCall, name: str) -> Frame:
        """Where a call belongs. One that this run has not seen was made before a pause."""
        turn = self.turns.get(call.id)
        if turn is None and (reply := await off_loop(lambda: lineage.find(guard, [call]))):
            self.scope, turn = reply
            self.has_called = True
        scope, own = await self.start(guard, ()), _current_run.get()
        history = self.history
        return Frame(
            guard,
            scope,
            turn or self.unknown_turn,
            call.id,
            name,
            foreign=lambda: _current_run.get() is not own,
            family=family_for(scope),
            history=lambda: answered_before("", map(_message, reversed(history))),
            needs_approval=any(
                tool.name == name and getattr(tool, "needs_approval", False) is True for tool in self.tools
            ),
        )


def current_run() -> Run:
    """The run that the calling code belongs to. Its context would not tell: callers may share one among runs."""
    owner = _current_run.get()
    run: Run = Run() if owner is None else vars(owner).setdefault("_stateguard_run", Run())
    return run


def model_calls(items: Iterable[Any], *, outputs: bool = False) -> list[ModelCall]:
    """The tool calls among some items. With `outputs`, also those that only their results tell of."""
    calls = []
    for item in items:
        data = _data(item)
        kind, call_id = data.get("type") or "", data.get("call_id") or ""
        if kind == "apply_patch_call":
            calls.append(ModelCall(call_id, "apply_patch"))
        elif kind in _CALLS:
            calls.append(ModelCall(call_id, data.get("name", ""), data.get("arguments", data.get("input"))))
        elif outputs and kind.removesuffix("_output") in _CALLS:
            calls.append(ModelCall(call_id))
    return calls


def _message(item: Any) -> Message:
    data = _data(item)
    if data.get("type") == "function_call_output":
        return (), {data["call_id"]: data.get("output")}
    return model_calls([data]), {}


def _data(item: Any) -> Mapping[str, Any]:
    data: Mapping[str, Any] = item if isinstance(item, Mapping) else item.model_dump(exclude_none=True, warnings=False)
    return data


def _names(response: str | None, session: str | None) -> list[str]:
    return [f"{kind} {name}" for kind, name in (("response", response), ("session", session)) if name]


def _message_names(items: Sequence[Any], session: str | None) -> list[str]:
    """What the model's last message is known by. Not every provider gives it an id."""
    for data in map(_data, reversed(items)):
        if data.get("role") == "assistant":
            parts = data.get("content") or ""
            text = parts if isinstance(parts, str) else "".join(_data(part).get("text", "") for part in parts)
            return lineage.message_names(data.get("id")) + ([f"session {session} {text}"] if session else [])
    return []
