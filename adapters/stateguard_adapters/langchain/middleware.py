"""The middleware. Each hook has a blocking and an async form, which share all but the waiting."""

from __future__ import annotations

import copy
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Annotated, Any, NotRequired, Unpack

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, ToolCallRequest
from langchain.agents.middleware.types import PrivateStateAttr
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.types import Command

from stateguard import Refusal
from stateguard.adapter import off_loop
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks import lineage
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.branches import replies_in
from stateguard_adapters.frameworks.check import Outcome
from stateguard_adapters.frameworks.checked_call import CheckedCall
from stateguard_adapters.frameworks.frame import Frame, family_for, scope_for
from stateguard_adapters.frameworks.history import ModelCall, answered_before, latest_calls, parsed, turn_of
from stateguard_adapters.frameworks.integration import FoundAgent, Framework, Integration, Options
from stateguard_adapters.frameworks.invocation import Invocation, anticipate
from stateguard_adapters.langchain import graphs
from stateguard_adapters.langchain.approvals import Refusals, needing_approval
from stateguard_adapters.langchain.subagents import Subagents, delegates, with_those_of_subagents
from stateguard_adapters.langchain.tools import LANGCHAIN, described, message_in

_FRAMEWORK = Framework("langchain", ("deepagents.", "langchain.", "langchain_anthropic.", "langgraph"))
_Result = ToolMessage | Command[Any]


class _State(AgentState[Any]):
    stateguard_scope: NotRequired[Annotated[str, PrivateStateAttr]]


# With `_State` in place of `Any`, type checkers reject a list that also holds other middleware.
class StateGuard(AgentMiddleware[Any, Any, Any]):
    """Guards the agent's tool calls, wherever it stands in the list of middleware.

    The options are `reads`, `store`, `root` and `mcp`.
    """

    state_schema = _State

    def __init__(self, guard: ToolGuard | None = None, **options: Unpack[Options]) -> None:
        super().__init__()
        self._integration = Integration(_FRAMEWORK, guard, **options)
        self._guard = self._integration.guard
        self._subagents = Subagents(self)
        self._refusals = Refusals()
        self._naming = threading.Lock()

    def before_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        """Keep the scope in the state, so that it lasts as long as the checkpoints do."""
        scope = self._scope(state)
        if graphs.has_checkpointer() and graphs.thread() is not None and "stateguard_scope" not in state:
            scope = lineage.new_scope(scope)  # thread "1" of another checkpointer is another conversation
        return {"stateguard_scope": scope_for(scope)}

    async def abefore_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        """The async form."""
        return await off_loop(partial(self.before_agent, state, runtime))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        """Bind each call as the model makes it: any middleware may go on to ask for approval."""
        self._set_up(request.tools)
        return self._note_response(request, handler(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        """The async form, in which alone there can be MCP tools to withhold."""
        self._set_up(request.tools)
        if hidden := await self._integration.withheld(_all_described(request.tools)):
            request = request.override(tools=[t for t in request.tools if getattr(t, "name", None) not in hidden])
        return await off_loop(partial(self._note_response, request, await handler(request)))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]) -> _Result:
        """Hand on a tool that guards itself, since middleware further in may still pause or change the call."""
        if stale := self._refusals.take(request):
            return _refused(request.tool_call, stale)
        checked, request = self._handed_on(request)
        return _run(checked, request.tool_call, partial(handler, request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        """The async form."""
        if stale := self._refusals.take(request):
            return _refused(request.tool_call, stale)
        checked, request = self._handed_on(request)
        return await _arun(checked, request.tool_call, partial(handler, request))

    def _set_up(self, offered: Iterable[object]) -> None:
        """Middleware may offer the model fewer tools than the graph has, or more."""

        def every_tool() -> Iterator[AgentTool]:
            tools = with_those_of_subagents(graphs.tools_in(graphs.running_nodes()))
            yield from _all_described([*tools, *offered])

        self._integration.set_up(every_tool())

    def _scope(self, state: Any) -> str:
        if isinstance(state, Mapping) and (scope := state.get("stateguard_scope")):
            return str(scope)
        if (thread := graphs.thread()) is not None:
            return f"langchain/{thread}"
        calls = (call for calls, _ in graphs.newest_first(state) for call in reversed(calls))
        origin = lineage.find(self._guard, calls, _names(graphs.latest_reply(state)))
        return origin.scope if origin else lineage.new_scope("langchain")

    def _note_response(self, request: ModelRequest[Any], response: ModelResponse[Any]) -> ModelResponse[Any]:
        scope = self._scope(request.state)
        for message in response.result:
            calls = graphs.calls_in(message)
            if graphs.thread() is None:
                lineage.record(self._guard, scope, calls)
                if not calls and (names := _names(message)) and lineage.has_ledger(self._guard, scope):
                    lineage.record_names(self._guard, scope, names)
            turn = turn_of(calls)
            for call in calls:
                replies = chain([calls[-1].id], replies_in(graphs.newest_first(request.state)))
                frame = self._integration.branches.placed(self._frame(call, scope, turn, request.state), replies)
                if refusal := self._look_ahead(request, frame, call):
                    self._refusals.add(message, call.id, refusal)
        return response

    def _look_ahead(self, request: ModelRequest[Any], frame: Frame, call: ModelCall) -> str | None:
        """Bind a call that the model has just made. Returns the refusal for a stale one that would need approval."""
        run, arguments = request.runtime, parsed(call.arguments)
        runtime = ToolRuntime(request.state, run.context, get_config(), run.stream_writer, call.id, run.store)
        named = (tool for tool in request.tools if getattr(tool, "name", None) == call.tool)
        tool = next(_all_described(named), AgentTool(call.tool))
        if frame.needs_approval:
            return self._invocation(frame, tool, arguments, runtime, request.tools).before_approval()
        # LangChain takes each call through a thread pool before any middleware sees it, so they come in any order.
        anticipate(self._integration, frame, tool, arguments, runtime).expect()
        return None

    def _handed_on(self, request: ToolCallRequest) -> tuple[CheckedCall, ToolCallRequest]:
        """What the middleware further in runs inside of, and the request that it gets."""
        call, state, runtime = request.tool_call, request.state, request.runtime
        calls = latest_calls(graphs.newest_first(state))
        is_named = isinstance(state, Mapping) and "stateguard_scope" in state
        scope = self._scope(state) if is_named else self._scope_in_a_tool_node(request, calls)
        frame = self._frame(ModelCall(call["id"] or "", call["name"]), scope, turn_of(calls), state)
        frame = self._integration.branches.placed(frame, replies_in(graphs.newest_first(state)))
        if request.tool is None:  # middleware further in supplies it
            return self._invocation(frame, AgentTool(call["name"]), call["args"], runtime, runtime.tools), request
        # An approver may swap the tool for any other in `runtime.tools`.
        guarded = partial(self._guarded, frame, runtime)
        runtime = replace(runtime, tools=list(map(guarded, runtime.tools)))
        return CheckedCall(frame, []), replace(request, tool=guarded(request.tool), runtime=runtime)

    def _scope_in_a_tool_node(self, request: ToolCallRequest, calls: Sequence[ModelCall]) -> str:
        """In a graph that is built around a `ToolNode`, no other hook of the middleware runs."""
        self._set_up(request.runtime.tools)
        with self._naming:  # the calls of one reply must not each begin a conversation
            scope = self._scope(request.state)
            if graphs.thread() is None:
                lineage.record(self._guard, scope, calls)
        return scope_for(scope)

    def _frame(self, call: ModelCall, scope: str, turn: str, state: Any) -> Frame:
        return Frame(
            self._guard,
            scope,
            turn,
            call.id,
            call.tool,
            family=family_for(scope, graphs.family_of(state)),
            history=lambda: answered_before(call.id, graphs.newest_first(state)),
            needs_approval=call.tool in needing_approval(),
            in_another_agent=graphs.in_another_tool_node(),
        )

    def _guarded(self, frame: Frame, runtime: ToolRuntime[Any, Any], tool: BaseTool) -> BaseTool:
        """A copy of a tool that takes its call through the checks."""

        def invocation(call: ToolCall) -> Invocation:
            # What a sub-agent without the middleware reads is not shown to this model.
            own = frame.delegated() if delegates(tool) else replace(frame, tool=tool.name)
            return self._invocation(own, next(_all_described([tool])), call["args"], runtime, runtime.tools)

        def invoke(input: Any, *args: Any, **kwargs: Any) -> Any:
            actual = self._subagents.guarded(tool) if delegates(tool) else tool
            body = partial(actual.invoke, input, *args, **kwargs)
            return _run(invocation(input), input, body) if _is_call(input) else body()

        async def ainvoke(input: Any, *args: Any, **kwargs: Any) -> Any:
            actual = await off_loop(partial(self._subagents.guarded, tool)) if delegates(tool) else tool
            body = partial(actual.ainvoke, input, *args, **kwargs)
            return await (_arun(invocation(input), input, body) if _is_call(input) else body())

        twin = copy.copy(tool)
        vars(twin).update(invoke=invoke, ainvoke=ainvoke)
        return twin

    def _invocation(
        self, frame: Frame, tool: AgentTool, given: Any, runtime: object, siblings: Iterable[object]
    ) -> Invocation:
        return Invocation(
            self._integration,
            frame,
            tool,
            {name: value for name, value in given.items() if not isinstance(value, ToolRuntime)},
            siblings=partial(_all_described, siblings),
            context=runtime,
            asks_with=(GraphInterrupt,),
        )


async def agents_in(graph: Any, context: object) -> list[FoundAgent]:
    """A compiled graph with its tools, for the inventory."""
    with LANGCHAIN.internals():
        middleware, tools = graphs.middleware_in(graph.nodes), graphs.tools_in(graph.nodes)
    integration = next((each._integration for each in middleware if isinstance(each, StateGuard)), None)
    return [FoundAgent("", integration, list(map(described, tools)))]


def _all_described(tools: Iterable[object]) -> Iterator[AgentTool]:
    asked_about = needing_approval()
    return (described(tool, needs_approval=tool.name in asked_about) for tool in tools if isinstance(tool, BaseTool))


def _names(message: BaseMessage | None) -> list[str]:
    """Agents in one graph pass each other their last messages, which must not join their ledgers."""
    return lineage.message_names(message.id) if isinstance(message, AIMessage) and not graphs.in_subgraph() else []


def _is_call(input: object) -> bool:
    """False when one tool uses another from `runtime.tools` as a function."""
    return isinstance(input, dict) and input.get("type") == "tool_call"


def _run(checked: CheckedCall, call: ToolCall, body: Callable[[], _Result]) -> _Result:
    try:
        return _noted(checked.run(body, _outcome), checked.note)
    except Refusal as refusal:
        return _refused(call, refusal)


async def _arun(checked: CheckedCall, call: ToolCall, body: Callable[[], Awaitable[_Result]]) -> _Result:
    try:
        return _noted(await checked.arun(body, _outcome), checked.note)
    except Refusal as refusal:
        return _refused(call, refusal)


def _outcome(result: object) -> Outcome:
    message = message_in(result)
    return Outcome(message.status != "error", str(message.text)) if message else Outcome(True, None)


def _noted(result: _Result, note: str) -> _Result:
    if note and (message := message_in(result)):
        content = message.content
        block = {"type": "text", "text": note}
        message.content = f"{content}\n\n{note}" if isinstance(content, str) else [*content, block]
    return result


def _refused(call: ToolCall, refusal: Refusal | str) -> ToolMessage:
    return ToolMessage(str(refusal), name=call["name"], tool_call_id=call["id"], status="error")
