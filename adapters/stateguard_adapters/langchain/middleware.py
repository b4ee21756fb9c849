"""LangChain and LangGraph: `create_agent(..., middleware=[StateGuard()])`."""

from __future__ import annotations

import copy
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NotRequired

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
from stateguard_adapters.frameworks.frame import Frame, StoreUrl, entered, family_for, scope_for
from stateguard_adapters.frameworks.history import Message, answered_before
from stateguard_adapters.frameworks.integration import Integration, Root
from stateguard_adapters.frameworks.invocation import Invocation, Outcome
from stateguard_adapters.frameworks.lineage import ModelCall
from stateguard_adapters.frameworks.named_reads import Reads
from stateguard_adapters.langchain.approvals import Refusals, agent_being_built, join_approvers
from stateguard_adapters.langchain.files import file_tool
from stateguard_adapters.langchain.injection import injected
from stateguard_adapters.langchain.subagents import Subagents, delegates, foreign_tool_node
from stateguard_adapters.langchain.tools import described, message_in, messages_of

_Result = ToolMessage | Command[Any]


class _State(AgentState[Any]):
    stateguard_scope: NotRequired[Annotated[str, PrivateStateAttr]]


# With `_State` in place of `Any`, type checkers reject a list that also holds other middleware.
class StateGuard(AgentMiddleware[Any, Any, Any]):
    """Guards the agent's tool calls, wherever it stands in the list of middleware.

    `reads` names the tools that only read, where their names do not say so. `store` is the URL of another store.
    `root` is the folder in which the relative paths of tools with a rule start. `mcp=False` leaves the pins and
    the state of MCP servers to a proxy.
    """

    state_schema = _State

    def __init__(
        self,
        guard: ToolGuard | None = None,
        *,
        reads: Reads = (),
        store: StoreUrl = None,
        root: Root = None,
        mcp: bool = True,
    ) -> None:
        super().__init__()
        self._integration = Integration("langchain", guard, root, mcp, reads, store)
        self._guard = self._integration.guard
        self._subagents = Subagents(self)
        self._refusals = Refusals()
        self._approved: set[str] = set()
        self._naming = threading.Lock()

    @property
    def name(self) -> str:
        """`create_agent` asks for this, which is the one chance to learn the tools, and which need approval."""
        if built := agent_being_built():
            self._approved |= join_approvers(built.middleware)
            # Deep Agents' sub-agents share this guard, and have more tools.
            delegates_work = any(map(delegates, built.tools))
            are_all = bool(built.tools) and not delegates_work
            self._integration.set_up(map(self._described, built.tools), are_all=are_all)
            self._integration.is_set_up |= delegates_work
        return super().name

    def before_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        """Keep the scope in the state, so that it lasts as long as the checkpoints do."""
        scope = self._scope(state)
        checkpointed = get_config().get("configurable", {}).get("__pregel_checkpointer")
        if checkpointed and _thread() is not None and "stateguard_scope" not in state:
            scope = lineage.new_scope(scope)  # thread "1" of another checkpointer is another conversation
        return {"stateguard_scope": scope_for(scope)}

    async def abefore_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        """The async twin."""
        return await off_loop(partial(self.before_agent, state, runtime))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        """Bind each call as the model makes it: any middleware may go on to ask for approval."""
        response = handler(request)
        for message, call, invocation in self._note_reply(request, response):
            if call.tool not in self._approved:
                invocation.expect()
                invocation.bind()
            elif refusal := invocation.before_approval():
                self._refusals.add(message, call.id, refusal)
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        """The async twin."""
        if hidden := await self._integration.withheld(self._all_described(request.tools)):
            request = request.override(tools=[t for t in request.tools if getattr(t, "name", None) not in hidden])
        response = await handler(request)
        for message, call, invocation in await off_loop(lambda: list(self._note_reply(request, response))):
            if call.tool not in self._approved:
                invocation.expect()  # LangChain takes each call through a thread pool before any middleware sees it
                await invocation.abind()
            elif refusal := await invocation.abefore_approval():
                self._refusals.add(message, call.id, refusal)
        return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]) -> _Result:
        """Hand on a tool that guards itself, since middleware further in may still pause or change the call."""
        if stale := self._refusals.take(request):
            return _refused(request.tool_call, stale)
        frame = self._frame(request)
        if request.tool is None:  # middleware further in supplies it
            return self._run(frame, None, request.tool_call, request.runtime, lambda: handler(request))
        with entered(frame):
            try:
                return handler(self._with_guarded_tools(request, frame))
            except Refusal as refusal:
                return _refused(request.tool_call, refusal)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        """The async twin."""
        if stale := self._refusals.take(request):
            return _refused(request.tool_call, stale)
        frame = self._frame(request)
        if request.tool is None:
            return await self._arun(frame, None, request.tool_call, request.runtime, lambda: handler(request))
        with entered(frame):
            try:
                return await handler(self._with_guarded_tools(request, frame))
            except Refusal as refusal:
                return _refused(request.tool_call, refusal)

    def _scope(self, state: Any) -> str:
        if isinstance(state, Mapping) and (scope := state.get("stateguard_scope")):
            return str(scope)
        if (thread := _thread()) is not None:
            return f"langchain/{thread}"
        messages = messages_of(state)
        last = next((message for message in reversed(messages) if isinstance(message, AIMessage)), None)
        reply = lineage.find(self._guard, [call for message in messages for call in _calls(message)], _names(last))
        return reply.scope if reply else lineage.new_scope("langchain")

    def _note_reply(
        self, request: ModelRequest[Any], response: ModelResponse[Any]
    ) -> Iterator[tuple[BaseMessage, ModelCall, Invocation]]:
        scope = self._scope(request.state)
        tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
        for message in response.result:
            calls = _calls(message)
            if _thread() is None:
                lineage.record(self._guard, scope, calls)
                if not calls and (names := _names(message)) and lineage.has_ledger(self._guard, scope):
                    lineage.record_names(self._guard, scope, names)
            for call in calls:
                runtime = ToolRuntime(
                    request.state,
                    request.runtime.context,
                    get_config(),
                    request.runtime.stream_writer,
                    call.id,
                    request.runtime.store,
                )
                frame = self._frame_of(call, scope, lineage.turn_of(calls), request.state)
                yield (
                    message,
                    call,
                    self._invocation(frame, tools.get(call.tool), call.arguments, runtime, request.tools),
                )

    def _frame(self, request: ToolCallRequest) -> Frame:
        call, state = request.tool_call, request.state
        replies = (_calls(message) for message in reversed(messages_of(state)))
        calls: Sequence[ModelCall] = next(filter(None, replies), ())
        if isinstance(state, Mapping) and "stateguard_scope" in state:
            scope = self._scope(state)
        else:
            scope = self._scope_in_a_tool_node(request, calls)
        frame = self._frame_of(ModelCall(call["id"] or "", call["name"]), scope, lineage.turn_of(calls), state)
        return replace(frame, foreign=foreign_tool_node())

    def _scope_in_a_tool_node(self, request: ToolCallRequest, calls: Sequence[ModelCall]) -> str:
        """No other hook of the middleware runs there."""
        self._integration.set_up(self._all_described(request.runtime.tools))
        with self._naming:  # the calls of one reply must not each begin a conversation
            scope = self._scope(request.state)
            if _thread() is None:
                lineage.record(self._guard, scope, calls)
        return scope_for(scope)

    def _frame_of(self, call: ModelCall, scope: str, turn: str, state: Any) -> Frame:
        messages = messages_of(state)
        return Frame(
            self._guard,
            scope,
            turn,
            call.id,
            call.tool,
            family=family_for(scope, _graph(messages)),
            history=lambda: answered_before(call.id, map(_message, reversed(messages))),
            needs_approval=call.tool in self._approved,
        )

    def _described(self, tool: BaseTool) -> AgentTool:
        return replace(described(tool), needs_approval=True) if tool.name in self._approved else described(tool)

    def _all_described(self, tools: Iterable[object]) -> Iterator[AgentTool]:
        return (self._described(tool) for tool in tools if isinstance(tool, BaseTool))

    def _invocation(
        self, frame: Frame, tool: BaseTool | None, given: Any, runtime: object, siblings: Iterable[object]
    ) -> Invocation:
        arguments = {name: value for name, value in given.items() if not isinstance(value, ToolRuntime)}
        return Invocation(
            self._integration,
            frame,
            self._described(tool) if tool else AgentTool(frame.tool or ""),
            arguments,
            siblings=partial(self._all_described, siblings),
            context=runtime,
            injected=injected,
            file_tool=file_tool(tool, arguments),
        )

    def _with_guarded_tools(self, request: ToolCallRequest, frame: Frame) -> ToolCallRequest:
        def guarded(tool: BaseTool) -> BaseTool:
            named = replace(frame, tool=tool.name)
            if delegates(tool):  # what a sub-agent without the middleware reads is not shown to this model
                named = frame.delegated()

            def invoke(input: Any, *args: Any, **kwargs: Any) -> Any:
                actual = self._subagents.guarded(tool) if delegates(tool) else tool
                if not _is_call(input):
                    return actual.invoke(input, *args, **kwargs)
                return self._run(named, tool, input, request.runtime, partial(actual.invoke, input, *args, **kwargs))

            async def ainvoke(input: Any, *args: Any, **kwargs: Any) -> Any:
                actual = await off_loop(partial(self._subagents.guarded, tool)) if delegates(tool) else tool
                if not _is_call(input):
                    return await actual.ainvoke(input, *args, **kwargs)
                return await self._arun(
                    named, tool, input, request.runtime, partial(actual.ainvoke, input, *args, **kwargs)
                )

            twin = copy.copy(tool)
            vars(twin).update(invoke=invoke, ainvoke=ainvoke)
            return twin

        # An approver may swap the tool for any other in `runtime.tools`.
        runtime = replace(request.runtime, tools=[guarded(tool) for tool in request.runtime.tools])
        return replace(request, tool=request.tool and guarded(request.tool), runtime=runtime)

    def _run(
        self, frame: Frame, tool: BaseTool | None, call: ToolCall, runtime: Any, body: Callable[[], _Result]
    ) -> _Result:
        invocation = self._invocation(frame, tool, call["args"], runtime, runtime.tools)
        try:
            return _noted(invocation.run(body, _outcome), invocation.note)
        except Refusal as refusal:
            return _refused(call, refusal)
        except GraphInterrupt:  # the tool asks a person, and runs again from its start with the answer
            invocation.bind(is_asked=True)
            raise

    async def _arun(
        self,
        frame: Frame,
        tool: BaseTool | None,
        call: ToolCall,
        runtime: Any,
        body: Callable[[], Awaitable[_Result]],
    ) -> _Result:
        invocation = self._invocation(frame, tool, call["args"], runtime, runtime.tools)
        try:
            return _noted(await invocation.arun(body, _outcome), invocation.note)
        except Refusal as refusal:
            return _refused(call, refusal)
        except GraphInterrupt:
            await invocation.abind(is_asked=True)
            raise


def _noted(result: _Result, note: str) -> _Result:
    if note and (message := message_in(result)):
        content = message.content
        message.content = (
            f"{content}\n\n{note}" if isinstance(content, str) else [*content, {"type": "text", "text": note}]
        )
    return result


def _thread() -> object:
    """The thread's id. A subgraph has none of its own: it inherits one, and is another agent all the same."""
    return None if _in_subgraph() else get_config().get("configurable", {}).get("thread_id")


def _in_subgraph() -> bool:
    return "|" in get_config().get("configurable", {}).get("checkpoint_ns", "")


def _graph(messages: Sequence[BaseMessage]) -> str | None:
    """The family of an agent that is a node of a larger graph: the thread, or else the message that began it."""
    if not _in_subgraph():
        return None
    name = get_config().get("configurable", {}).get("thread_id") or (messages[0].id if messages else None)
    return f"langchain/{name}" if name else None


def _message(message: BaseMessage) -> Message:
    if isinstance(message, ToolMessage) and message.status != "error":
        return (), {message.tool_call_id: message.content}
    return _calls(message), {}


def _names(message: BaseMessage | None) -> list[str]:
    """Agents in one graph pass each other their last messages, which must not join their ledgers."""
    return [] if not isinstance(message, AIMessage) or _in_subgraph() else lineage.message_names(message.id)


def _calls(message: BaseMessage) -> list[ModelCall]:
    calls = message.tool_calls if isinstance(message, AIMessage) else ()
    return [ModelCall(call["id"] or "", call["name"], call["args"]) for call in calls]


def _is_call(input: object) -> bool:
    """False when one tool uses another from `runtime.tools` as a function."""
    return isinstance(input, dict) and input.get("type") == "tool_call"


def _outcome(result: object) -> Outcome:
    message = message_in(result)
    return Outcome(message.status != "error", str(message.text)) if message else Outcome(True, None)


def _refused(call: ToolCall, refusal: Refusal | str) -> ToolMessage:
    return ToolMessage(str(refusal), name=call["name"], tool_call_id=call["id"], status="error")
