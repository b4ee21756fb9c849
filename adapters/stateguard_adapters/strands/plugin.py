"""Strands Agents: `Agent(..., plugins=[StateGuard()])`."""

from __future__ import annotations

import asyncio
import copy
import json
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from stateguard import Refusal
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.frame import Frame, StoreUrl, family_for, scope_for
from stateguard_adapters.frameworks.history import Message, answered_before
from stateguard_adapters.frameworks.integration import Integration, Root
from stateguard_adapters.frameworks.invocation import Invocation, Outcome
from stateguard_adapters.frameworks.lineage import ModelCall, new_scope, turn_of
from stateguard_adapters.frameworks.mcp.interception import server_info
from stateguard_adapters.frameworks.mcp.remote import Errand, Remote
from stateguard_adapters.frameworks.named_reads import Reads
from stateguard_adapters.frameworks.releases import internals_of, require_release

import strands  # isort: skip  # without it the error is the usual one, and not about a release

with internals_of("strands-agents"):
    from strands.hooks import BeforeInvocationEvent, BeforeToolCallEvent, BeforeToolsEvent, MessageAddedEvent
    from strands.middleware import ExecuteToolStage, InvokeModelStage, ToolResultEvent
    from strands.plugins import Plugin
    from strands.tools.decorator import DecoratedFunctionTool


_SCOPE = "stateguard_scope"


class StateGuard(Plugin):  # type: ignore[misc]
    """Guards the agent's tool calls, wherever it stands in the list of plugins.

    `reads` names the tools that only read, where their names do not say so. `store` is the URL of another store.
    `root` is the folder in which the relative paths of tools with a rule start. `mcp=False` leaves the pins and
    the state of MCP servers to a proxy.
    """

    name = "stateguard"

    def __init__(
        self,
        guard: ToolGuard | None = None,
        *,
        reads: Reads = (),
        store: StoreUrl = None,
        root: Root = None,
        mcp: bool = True,
    ) -> None:
        require_release("strands-agents")
        super().__init__()
        self._integration = Integration("strands", guard, root, mcp, reads, store)
        self._asked_about: set[str] = set()
        self._teams: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()

    def init_agent(self, agent: strands.Agent) -> None:
        """Join an agent."""
        agent.add_middleware(InvokeModelStage, self._around_model)
        agent.add_middleware(ExecuteToolStage, self._around_tool)
        agent.add_hook(self._bind, MessageAddedEvent)
        # Hooks go on running after one has cancelled a call, so a hook could not keep the next from asking.
        agent.hooks.invoke_callbacks_async = partial(self._before_hooks, agent.hooks.invoke_callbacks_async)
        agent._stateguard = self._integration
        tools = list(tools_of(agent))
        self._integration.set_up(tools, are_all=bool(tools))

    async def _around_model(self, context: Any, proceed: Callable[[Any], AsyncIterator[Any]]) -> AsyncIterator[Any]:
        _scope(context.agent)  # tells an enclosing tool that it has started an agent
        if hidden := await self._integration.withheld(tools_of(context.agent)):
            context = context.replace(tool_specs=[spec for spec in context.tool_specs if spec["name"] not in hidden])
        async for event in proceed(context):
            yield event

    async def _bind(self, event: Any) -> None:
        """As the model makes each call: any hook, middleware or tool may go on to ask for approval."""
        for use in _uses(event.message):
            if tool := _registered(event.agent).get(use["name"]):
                await self._invocation(event.agent, tool, use, event.message).abind()

    async def _before_hooks(self, invoke_hooks: Any, event: Any) -> Any:
        if isinstance(event, BeforeInvocationEvent):  # the agents of a swarm or a graph are given the same state
            self._teams[event.agent] = event.invocation_state.setdefault("stateguard_family", _scope(event.agent))
        may_ask = isinstance(event, BeforeToolCallEvent) and any(event.agent.hooks.get_callbacks_for(event))
        # A call that comes back with its answer has been through this, and hooks may yet change it.
        if may_ask and event.selected_tool and not _pending_interrupts(event.agent):
            invocation = self._invocation(event.agent, event.selected_tool, event.tool_use)
            if refusal := await invocation.abefore_approval():
                event.cancel_tool = refusal
                return event, []
        result = await invoke_hooks(event)
        if isinstance(event, BeforeToolsEvent) and result[1]:
            for use in _uses(event.message):
                if tool := _registered(event.agent).get(use["name"]):
                    await self._invocation(event.agent, tool, use, event.message).abefore_approval()
        return result

    async def _around_tool(self, context: Any, proceed: Callable[[Any], AsyncIterator[Any]]) -> AsyncIterator[Any]:
        """Hand on a tool that guards itself, since middleware further in may still pause or change the call."""
        if context.tool is not None:
            twin = copy.copy(context.tool)
            twin.stream = partial(self._stream, context.agent, context.tool)
            context = context.replace(tool=twin)
        async for event in proceed(context):
            yield event

    async def _stream(self, agent: Any, tool: Any, use: Any, state: Any, **options: Any) -> AsyncIterator[Any]:
        invocation = self._invocation(agent, tool, use)
        progress: asyncio.Queue[Any] = asyncio.Queue()

        async def body() -> Any:
            last = None
            async for event in tool.stream(use, state, **options):
                if last is not None:
                    progress.put_nowait(last)
                if isinstance(last := event, ToolResultEvent):
                    break
                if isinstance(tool, DecoratedFunctionTool) and "tool_interrupt_event" not in event:
                    progress.put_nowait(event)
                    last = None
            if isinstance(cause := getattr(last, "exception", None), Refusal):
                raise cause
            return last

        # In a task of its own: a generator cannot keep a lock or a context variable across its yields.
        running = asyncio.create_task(invocation.arun(body, _outcome))
        running.add_done_callback(progress.put_nowait)
        try:
            while (event := await progress.get()) is not running:
                yield event
            if (last := running.result()) is not None:
                if _result(last) is None:  # the tool asks a person, and runs again from its start with the answer
                    await invocation.abind(is_asked=True)
                if invocation.note and (result := _result(last)):
                    result["content"].append({"text": invocation.note})
                yield last
        except Refusal as refusal:
            yield ToolResultEvent(
                {"toolUseId": use["toolUseId"], "status": "error", "content": [{"text": str(refusal)}]}
            )
        finally:
            running.cancel()

    def _invocation(self, agent: Any, tool: Any, use: Any, reply: Any = None) -> Invocation:
        uses = _uses(reply) if reply else next(filter(None, map(_uses, reversed(agent.messages))), [])
        calls = [ModelCall(each["toolUseId"], each["name"]) for each in uses]
        turn = turn_of(calls) if any(call.id == use["toolUseId"] for call in calls) else None
        scope, call_id = _scope(agent), use["toolUseId"]
        frame = Frame(
            self._integration.guard,
            scope,
            turn,
            call_id,
            tool.tool_name,
            family=family_for(scope, team if (team := self._teams.get(agent)) != scope else None),
            history=lambda: answered_before(call_id, map(_message, reversed(agent.messages))),
            needs_approval=any(f"tool_call:{call_id}:" in name for name in _pending_interrupts(agent)),
        )
        if frame.needs_approval:
            self._asked_about.add(tool.tool_name)
        arguments = use["input"] if isinstance(use.get("input"), dict) else {}
        context = strands.ToolContext(use, agent, {})
        siblings = partial(map, self._described, _registered(agent).values())
        return Invocation(
            self._integration, frame, self._described(tool), arguments, siblings=siblings, context=context
        )

    def _described(self, tool: Any) -> AgentTool:
        """A tool is known to need approval only once a hook has asked about it."""
        return (
            replace(_described(tool), needs_approval=True) if tool.tool_name in self._asked_about else _described(tool)
        )


def tools_of(agent: Any) -> Iterator[AgentTool]:
    """An agent's tools."""
    return map(_described, _registered(agent).values())


def _scope(agent: Any) -> str:
    if (own := agent.state.get(_SCOPE)) is None:  # a session manager keeps the state, and so the ledger
        agent.state.set(_SCOPE, own := new_scope("strands"))
    return scope_for(own)


@internals_of("strands-agents")
def _pending_interrupts(agent: Any) -> list[str]:
    state = agent._interrupt_state
    return list(state.interrupts) if state.activated else []


def _message(message: Any) -> Message:
    results = (block["toolResult"] for block in message["content"] if "toolResult" in block)
    return (
        [ModelCall(use["toolUseId"], use["name"], use["input"]) for use in _uses(message)],
        {result["toolUseId"]: result for result in results if result["status"] != "error"},
    )


def _shown(result: Any) -> object:
    """Of a function's result, or of the event that Strands has made of it."""
    result = getattr(result, "tool_result", result)
    if isinstance(result, str) or (isinstance(result, dict) and result.keys() >= {"status", "content"}):
        return result
    try:
        return (
            result.model_dump_json() if hasattr(result, "model_dump_json") else json.dumps(result, ensure_ascii=False)
        )
    except (TypeError, ValueError):
        return str(result)


def _registered(agent: Any) -> dict[str, Any]:
    return {**agent.tool_registry.registry, **agent.tool_registry.dynamic_tools}


def _described(tool: Any) -> AgentTool:
    spec = tool.tool_spec
    schema = spec.get("inputSchema", {})
    return AgentTool(
        tool.tool_name,
        spec.get("description"),
        schema.get("json", schema),
        [_function(tool)],
        _remote(tool),
        shown=_shown,
    )


@internals_of("strands-agents")
def _function(tool: Any) -> Any:
    return tool._tool_func if isinstance(tool, DecoratedFunctionTool) else None


@internals_of("strands-agents")
def _remote(tool: Any) -> Remote | None:
    if not hasattr(tool, "mcp_client"):
        return None
    client = tool.mcp_client
    in_background = client._invoke_on_background_thread

    async def visit(errand: Errand) -> Any:
        async def run() -> Any:
            return await errand(client._background_thread_session)

        return await asyncio.wrap_future(in_background(run()))

    # The client hides its address in a function. Tools of two servers of one kind differ in their prefix.
    marks = (server_info(client._background_thread_session).get("name"), client._prefix)
    return Remote(tool.mcp_tool.name, visit, client.client_name, marks=marks)


def _uses(message: Any) -> list[Any]:
    return [block["toolUse"] for block in message["content"] if "toolUse" in block]


def _result(event: Any) -> Any:
    result = getattr(event, "tool_result", event)  # a tool of the user's own class may end with a bare result
    return result if isinstance(result, dict) and "status" in result else None


def _outcome(event: Any) -> Outcome:
    if (result := _result(event)) is None:  # it was interrupted
        return Outcome(False, None)
    texts = [block["text"] for block in result.get("content", ()) if "text" in block]
    return Outcome(result["status"] != "error", "\n".join(texts) if texts else None)
