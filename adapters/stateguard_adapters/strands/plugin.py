"""The plugin, and the place of each call in its conversation."""

from __future__ import annotations

import copy
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import Any, Unpack

from stateguard.adapter import off_loop
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.branches import replies_in
from stateguard_adapters.frameworks.frame import Frame, family_for, scope_for
from stateguard_adapters.frameworks.history import Message, ModelCall, answered_before, parsed, turn_of
from stateguard_adapters.frameworks.integration import FoundAgent, Framework, Integration, Options
from stateguard_adapters.frameworks.invocation import Invocation, anticipate
from stateguard_adapters.frameworks.lineage import new_scope
from stateguard_adapters.strands.tools import STRANDS, checked_stream, described

with STRANDS.internals():
    from strands import Agent, ToolContext
    from strands.hooks import BeforeInvocationEvent, BeforeToolCallEvent, BeforeToolsEvent, MessageAddedEvent
    from strands.middleware import ExecuteToolStage, InvokeModelStage
    from strands.plugins import Plugin

_FRAMEWORK = Framework("strands", ("strands.",))
_SCOPE = "stateguard_scope"


class StateGuard(Plugin):  # type: ignore[misc]
    """Guards the agent's tool calls, wherever it stands in the list of plugins.

    The options are `reads`, `store`, `root` and `mcp`.
    """

    name = "stateguard"

    def __init__(self, guard: ToolGuard | None = None, **options: Unpack[Options]) -> None:
        STRANDS.require()
        super().__init__()
        self._integration = Integration(_FRAMEWORK, guard, **options)
        #: A tool is known to need approval only once a hook has asked about it.
        self._asked_about: set[str] = set()
        self._teams: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()

    def init_agent(self, agent: Agent) -> None:
        """Join an agent."""
        agent.add_middleware(InvokeModelStage, self._around_model)
        agent.add_middleware(ExecuteToolStage, self._around_tool)
        agent.add_hook(self._bind, MessageAddedEvent)
        # Hooks go on running after one has cancelled a call, so a hook could not keep the next from asking.
        agent.hooks.invoke_callbacks_async = partial(self._before_hooks, agent.hooks.invoke_callbacks_async)
        agent._stateguard = self._integration
        tools = list(self._tools_of(agent))
        self._integration.set_up(tools, are_all=bool(tools))

    async def _around_model(self, context: Any, proceed: Callable[[Any], AsyncIterator[Any]]) -> AsyncIterator[Any]:
        _scope(context.agent)  # tells an enclosing tool that it has started an agent
        if hidden := await self._integration.withheld(self._tools_of(context.agent)):
            context = context.replace(tool_specs=[spec for spec in context.tool_specs if spec["name"] not in hidden])
        async for event in proceed(context):
            yield event

    async def _bind(self, event: Any) -> None:
        """As the model makes each call: any hook, middleware or tool may go on to ask for approval."""
        for tool, use in _called(event.agent, event.message):
            await off_loop(partial(self._anticipate, event.agent, tool, use, event.message))

    def _anticipate(self, agent: Any, tool: Any, use: Any, reply: Any) -> None:
        frame, context = self._frame(agent, tool, use, reply), ToolContext(use, agent, {})
        anticipate(self._integration, frame, described(tool), parsed(use.get("input")), context)

    async def _before_hooks(self, invoke_hooks: Any, event: Any) -> Any:
        if isinstance(event, BeforeInvocationEvent):  # the agents of a swarm or a graph are given the same state
            self._teams[event.agent] = event.invocation_state.setdefault("stateguard_family", _scope(event.agent))
        may_ask = isinstance(event, BeforeToolCallEvent) and any(event.agent.hooks.get_callbacks_for(event))
        # A call that comes back with its answer has been through this, and hooks may yet change it.
        if may_ask and event.selected_tool and not _pending_interrupts(event.agent):
            invocation = self._invocation(event.agent, event.selected_tool, event.tool_use)
            if refusal := await off_loop(invocation.before_approval):
                event.cancel_tool = refusal
                return event, []
        result = await invoke_hooks(event)
        if isinstance(event, BeforeToolsEvent) and result[1]:
            for tool, use in _called(event.agent, event.message):
                await off_loop(self._invocation(event.agent, tool, use, event.message).before_approval)
        return result

    async def _around_tool(self, context: Any, proceed: Callable[[Any], AsyncIterator[Any]]) -> AsyncIterator[Any]:
        """Hand on a tool that guards itself, since middleware further in may still pause or change the call."""
        if context.tool is not None:
            twin = copy.copy(context.tool)
            twin.stream = partial(self._stream, context.agent, context.tool)
            context = context.replace(tool=twin)
        async for event in proceed(context):
            yield event

    def _stream(self, agent: Any, tool: Any, use: Any, state: Any, **options: Any) -> AsyncIterator[Any]:
        return checked_stream(self._invocation(agent, tool, use), tool, use, state, **options)

    def _invocation(self, agent: Any, tool: Any, use: Any, reply: Any = None) -> Invocation:
        frame = self._frame(agent, tool, use, reply)
        if frame.needs_approval:
            self._asked_about.add(tool.tool_name)
        siblings, context = partial(self._tools_of, agent), ToolContext(use, agent, {})
        own = described(tool, needs_approval=tool.tool_name in self._asked_about)
        return Invocation(self._integration, frame, own, parsed(use.get("input")), siblings=siblings, context=context)

    def _frame(self, agent: Any, tool: Any, use: Any, reply: Any) -> Frame:
        """`reply` is the message that makes the call, if that is not in the history yet."""
        uses = _uses(reply) if reply else next(filter(None, map(_uses, reversed(agent.messages))), [])
        calls = [ModelCall(each["toolUseId"], each["name"]) for each in uses]
        scope, call_id, team = _scope(agent), use["toolUseId"], self._teams.get(agent)
        is_the_models = any(call.id == call_id for call in calls)  # the program can call a tool directly
        frame = Frame(
            self._integration.guard,
            scope,
            turn_of(calls) if is_the_models else None,
            call_id,
            tool.tool_name,
            family=family_for(scope, team if team != scope else None),
            history=lambda: answered_before(call_id, map(_message, reversed(agent.messages))),
            needs_approval=any(f"tool_call:{call_id}:" in name for name in _pending_interrupts(agent)),
        )
        return self._integration.branches.placed(frame, replies_in(map(_message, reversed(agent.messages))))

    def _tools_of(self, agent: Any) -> Iterator[AgentTool]:
        return (described(tool, needs_approval=name in self._asked_about) for name, tool in _registered(agent).items())


async def agents_in(agent: Any, context: object) -> list[FoundAgent]:
    """An agent with its tools, for the inventory."""
    return [FoundAgent("", getattr(agent, "_stateguard", None), list(map(described, _registered(agent).values())))]


def _scope(agent: Any) -> str:
    if (own := agent.state.get(_SCOPE)) is None:  # a session manager keeps the state, and so the ledger
        agent.state.set(_SCOPE, own := new_scope("strands"))
    return scope_for(own)


@STRANDS.internals()
def _pending_interrupts(agent: Any) -> list[str]:
    state = agent._interrupt_state
    return list(state.interrupts) if state.activated else []


def _message(message: Any) -> Message:
    results = (block["toolResult"] for block in message["content"] if "toolResult" in block)
    return (
        [ModelCall(use["toolUseId"], use["name"], use["input"]) for use in _uses(message)],
        {result["toolUseId"]: result for result in results if result["status"] != "error"},
    )


def _registered(agent: Any) -> dict[str, Any]:
    return {**agent.tool_registry.registry, **agent.tool_registry.dynamic_tools}


def _called(agent: Any, message: Any) -> list[tuple[Any, Any]]:
    """Each call in a message to a tool that the agent has, with that tool."""
    return [(tool, use) for use in _uses(message) if (tool := _registered(agent).get(use["name"]))]


def _uses(message: Any) -> list[Any]:
    return [block["toolUse"] for block in message["content"] if "toolUse" in block]
