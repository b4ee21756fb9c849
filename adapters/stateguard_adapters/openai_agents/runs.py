"""Follow the runs of the OpenAI Agents SDK, whose tools are told neither the conversation nor the turn.

No hook is told which conversation a run continues either. So the runner's two ways in are wrapped, to note their
arguments in a context variable. They do nothing else.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from agents import ItemHelpers, ModelResponse, RunState, Tool

from stateguard.adapter import off_loop
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks import lineage
from stateguard_adapters.frameworks.branches import replies_in
from stateguard_adapters.frameworks.frame import Frame, family_for, scope_for
from stateguard_adapters.frameworks.history import Message, ModelCall, answered_before, turn_of
from stateguard_adapters.frameworks.integration import Integration
from stateguard_adapters.openai_agents.tools import OPENAI_AGENTS

_CALLS = ("function_call", "custom_tool_call", "apply_patch_call")


class Run:
    """One call of `Runner.run`, through all of its handoffs. `given` is its input, and `options` its keywords."""

    def __init__(self, given: object, options: Mapping[str, Any]) -> None:
        self._paused = given if isinstance(given, RunState) else None
        self._options = dict(options)
        self._scope: str | None = None
        #: Whether the conversation has made a call. Until then there is no ledger to find again.
        self._has_called = False
        #: The turn of each call in the latest model reply.
        self._turns: dict[str, str] = {}
        #: The id of the last call in that reply.
        self._reply = ""
        #: The tools that the model was last offered.
        self.tools: list[Tool] = []

    @functools.cached_property
    @OPENAI_AGENTS.internals()
    def history(self) -> Sequence[Any]:
        """The items that the model was last given. A resumed run's tools run before any hook is shown those."""
        if (state := self._paused) is None or not state._model_responses:
            return ()
        waiting = [call.id for call in model_calls(state._model_responses[-1].output)]
        self._reply = waiting[-1] if waiting else ""
        earlier = ItemHelpers.input_to_new_input_list(state._original_input)
        items = [*earlier, *(item.raw_item for item in state._generated_items)]
        return [item for item in items if _data(item).get("call_id") not in waiting]

    async def start(self, guard: ToolGuard, history: Sequence[Any] = ()) -> str:
        """Settle the scope: that of the conversation which this history continues, or a new one."""
        if self._scope is None:
            self._scope = scope_for(await off_loop(lambda: self._continued(guard, history)))
        return self._scope

    async def note_reply(self, guard: ToolGuard, response: ModelResponse) -> None:
        """Record the reply, for a resumed run and for the next user message."""
        scope, calls = await self.start(guard), model_calls(response.output)
        self._turns = dict.fromkeys((call.id for call in calls), turn_of(calls))
        self._reply = calls[-1].id if calls else ""
        self._has_called |= bool(calls)

        def record() -> None:
            lineage.record(guard, scope, calls)
            if names := _names(response.response_id, self._session) + _message_names(response.output, self._session):
                lineage.record_names(guard, scope, names)

        if self._has_called:
            await off_loop(record)

    async def frame(self, integration: Integration, call: ModelCall, name: str) -> Frame:
        """Where a call belongs. One that this run has not seen was made before a pause."""
        guard, turn = integration.guard, self._turns.get(call.id)
        if turn is None and (origin := await off_loop(lambda: lineage.find(guard, [call]))):
            self._scope, turn = origin
            self._has_called = True
        scope, history = await self.start(guard), self.history
        frame = Frame(
            guard,
            scope,
            turn or self._turn_elsewhere,
            call.id,
            name,
            family=family_for(scope),
            history=lambda: answered_before("", map(_message, reversed(history))),
            needs_approval=any(tool.name == name and getattr(tool, "needs_approval", 0) is True for tool in self.tools),
            in_another_agent=lambda: _current.get() is not self,
        )
        replies = chain([self._reply], replies_in(map(_message, reversed(history))))
        return await integration.branches.aplaced(frame, replies)

    @functools.cached_property
    def _turn_elsewhere(self) -> str:
        """The turn of the calls that were made before a pause, against another store."""
        return lineage.new_scope("resumed")

    @OPENAI_AGENTS.internals()
    def _option(self, name: str) -> Any:
        """A run that resumes keeps the ids that it was started with."""
        return self._options.get(name) or (self._paused and getattr(self._paused, f"_{name}"))

    @functools.cached_property
    def _session(self) -> str | None:
        """The session's id, unless the provider keeps the conversation."""
        if any(map(self._option, ("conversation_id", "previous_response_id", "auto_previous_response_id"))):
            return None
        try:
            return getattr(self._options.get("session"), "session_id", None)
        except ValueError:  # a session that the provider keeps has no id before its first use
            return None

    def _continued(self, guard: ToolGuard, history: Sequence[Any]) -> str:
        if conversation := self._option("conversation_id"):
            return f"openai-agents/{conversation}"
        # A session's id alone proves little: it may have been cleared, or be another database's.
        is_compacted = any(_data(item).get("type") == "compaction" for item in history)
        names = _names(self._option("previous_response_id"), self._session if is_compacted else None)
        calls = reversed(model_calls(history, outputs=True))
        origin = lineage.find(guard, calls, names + _message_names(history, self._session))
        self._has_called = origin is not None
        return origin.scope if origin else lineage.new_scope("openai-agents")


_current: contextvars.ContextVar[Run | None] = contextvars.ContextVar("stateguard_openai_run", default=None)


def is_in_a_run() -> bool:
    """Whether the calling code was reached through the runner."""
    return _current.get() is not None


def current_run() -> Run:
    """The run that the calling code belongs to. Its context would not tell: callers may share one among runs."""
    return _current.get() or Run(None, {})


@OPENAI_AGENTS.internals()
def _follow_runs() -> None:
    from agents.run import AgentRunner

    run, run_streamed = AgentRunner.run, AgentRunner.run_streamed

    @contextlib.contextmanager
    def following(given: object, options: Mapping[str, Any]) -> Iterator[None]:
        token = _current.set(Run(given, options))
        try:
            yield
        finally:
            _current.reset(token)

    @functools.wraps(run)
    async def followed_run(runner: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
        with following(input, options):
            return await run(runner, starting_agent, input, **options)

    @functools.wraps(run_streamed)
    def followed_stream(runner: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
        with following(input, options):  # the task that it starts inherits the run
            return run_streamed(runner, starting_agent, input, **options)

    AgentRunner.run, AgentRunner.run_streamed = followed_run, followed_stream  # type: ignore[method-assign,assignment]


_follow_runs()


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
