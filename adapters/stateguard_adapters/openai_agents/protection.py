"""`protect`: give each agent a class whose tools are guarded, and hooks that watch the model's replies."""

from __future__ import annotations

import copy
from functools import partial
from itertools import product
from typing import Any, TypeVar, Unpack

from agents import (
    Agent,
    AgentHooks,
    ApplyPatchTool,
    FunctionTool,
    ModelResponse,
    RunContextWrapper,
    Tool,
    ToolApprovalItem,
)

from stateguard import Misuse
from stateguard.adapter import off_loop
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.agent_tool import reachable
from stateguard_adapters.frameworks.integration import FoundAgent, Framework, Integration, Options
from stateguard_adapters.frameworks.invocation import Invocation
from stateguard_adapters.openai_agents.runs import current_run, is_in_a_run, model_calls
from stateguard_adapters.openai_agents.tools import (
    OPENAI_AGENTS,
    SandboxApplyPatchTool,
    described,
    neighbours,
    require_internals,
)
from stateguard_adapters.openai_agents.twins import GuardedEditor, GuardedRun

with OPENAI_AGENTS.internals():
    from agents._public_agent import get_public_agent
    from agents.run_internal.tool_execution import coerce_apply_patch_operations

_FRAMEWORK = Framework("openai-agents", ("agents.",))
A = TypeVar("A", bound=Agent[Any])


def protect(agent: A, guard: ToolGuard | None = None, **options: Unpack[Options]) -> A:
    """Guard an agent's tool calls, and those of the agents that it hands off to or uses as tools.

    The agents are changed in place, since handoffs and tools refer to them; one that is protected already keeps its
    settings. The options are `reads`, `store`, `root` and `mcp`. An `ApplyPatchTool` needs `root`.
    """
    if not isinstance(agent, Agent):
        raise Misuse(f"protect takes an agents.Agent, not {type(agent).__name__}")
    require_internals()
    integration = Integration(_FRAMEWORK, guard, **options)
    agents = _protect(agent, integration, agent)
    tools = [described(tool) for each in agents for tool in each.tools]
    # Handoffs may yet be added, and MCP servers list their tools only in a run.
    integration.set_up(tools, are_all=bool(tools) and not any(each.mcp_servers for each in agents))
    return agent


async def agents_in(first: Agent[Any], context: object) -> list[FoundAgent]:
    """An agent and those that it can hand work to, with their tools. Their MCP servers must be connected."""
    found = []
    for agent in reachable(first, neighbours):
        integration = getattr(agent, "_stateguard_integration", None)
        own_class: Any = type(agent).__base__ if integration else type(agent)
        tools = await own_class.get_all_tools(agent, RunContextWrapper(context))
        found.append(FoundAgent(agent.name, integration, list(map(described, tools))))
    return found


def _protect(agent: Agent[Any], integration: Integration, first: Agent[Any]) -> list[Agent[Any]]:
    """Returns the agents that were not protected before. `first` is the one that the user has passed."""
    if hasattr(agent, "_stateguard_integration"):
        return []
    integration.shared_tools |= integration.plain(map(described, agent.tools))
    if any(map(_needs_editor, agent.tools)):
        agent.tools = [_with_guarded_editor(tool, integration) if _needs_editor(tool) else tool for tool in agent.tools]
    agent.__class__ = _protected_class(type(agent), integration, first)
    return [agent, *(each for other in neighbours(agent) for each in _protect(other, integration, first))]


def _needs_editor(tool: Tool) -> bool:
    return isinstance(tool, ApplyPatchTool) and not isinstance(tool.editor, GuardedEditor)


def _with_guarded_editor(tool: Any, integration: Integration) -> Any:
    if integration.locate is None:
        raise Misuse("an ApplyPatchTool needs protect(agent, root=FOLDER): the folder that its editor works in")
    twin = copy.copy(tool)
    twin.editor = GuardedEditor(integration, tool)
    return twin


def _protected_class(kind: type[A], integration: Integration, first: Agent[Any]) -> type[A]:
    """A subclass, so that `clone` keeps the protection. Only `get_all_tools` sees the tools of MCP servers."""

    async def get_all_tools(agent: A, run_context: RunContextWrapper[Any]) -> list[Tool]:
        run, public = current_run(), get_public_agent(agent)
        if not isinstance(public.hooks, _Hooks):
            public.hooks = _Hooks(integration, public.hooks)
        for other in neighbours(agent):  # handoffs that form a cycle are added after the agent is made
            _protect(other, integration, first)
        tools = await kind.get_all_tools(agent, run_context)
        integration.set_up(map(described, tools), are_all=False)
        await integration.look_for_reads(partial(agents_in, first, run_context.context))
        hidden = await integration.withheld(map(described, tools))
        run.tools = [tool for tool in tools if tool.name not in hidden]
        if any(map(_needs_editor, run.tools)):
            raise Misuse(f"give agent {agent.name!r} its ApplyPatchTool before protecting it")
        return list(map(GuardedRun(integration, run).twin, run.tools))

    members = {"get_all_tools": get_all_tools, "_stateguard_integration": integration, "__module__": kind.__module__}
    return type(kind.__name__, (kind,), members)


class _Hooks(AgentHooks[Any]):
    """Watches the model's replies, and passes every event on to the agent's own hooks."""

    def __init__(self, integration: Integration, own: AgentHooks[Any] | None) -> None:
        self._integration = integration
        self._own = own or AgentHooks()
        for name in dir(AgentHooks):
            if name.startswith("on_") and name not in vars(_Hooks):
                setattr(self, name, getattr(self._own, name))

    def __getattr__(self, name: str) -> Any:
        if name == "_own":  # while it is being copied
            raise AttributeError(name)
        return getattr(self._own, name)

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        if not is_in_a_run():
            raise OPENAI_AGENTS.unsupported("a run does not show which conversation it continues")
        run = current_run()
        run.history = input_items
        await run.start(self._integration.guard, input_items)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        run = GuardedRun(self._integration, current_run())
        await run.run.note_reply(self._integration.guard, response)
        # The SDK can ask for approval without consulting `needs_approval`, so this is the place to bind.
        asking = [tool for tool in run.run.tools if getattr(tool, "needs_approval", False) is not False]
        items: list[Any] = response.output
        for item, tool in product(items, asking):
            invocation = await _invocation(run, context, item, tool)
            if invocation and (refusal := await off_loop(invocation.before_approval)):
                namespace = getattr(item, "namespace", None)
                asked = ToolApprovalItem(agent, item, tool_name=tool.name, tool_namespace=namespace)
                context.reject_tool(asked, rejection_message=refusal)
        await self._own.on_llm_end(context, agent, response)


async def _invocation(run: GuardedRun, context: RunContextWrapper[Any], item: Any, tool: Tool) -> Invocation | None:
    """None unless an item of the model's reply is a call of this tool."""
    for call in model_calls([item]):
        is_native = getattr(item, "type", None) == "apply_patch_call"
        if is_native != isinstance(tool, ApplyPatchTool) or not (is_native or tool.name == call.tool):
            return None
        if is_native:
            operations = coerce_apply_patch_operations(item, context_wrapper=context)
            return await run.patch_call(tool.name, call, operations, run.integration.locate)
        if isinstance(tool, SandboxApplyPatchTool):
            return await run.sandbox_patch_call(tool, call)
        if isinstance(tool, FunctionTool) and tool.qualified_name == _qualified(item):
            return await run.function_call(tool, call, context)
    return None


def _qualified(call: Any) -> str:
    namespace = getattr(call, "namespace", None)
    return f"{namespace}.{call.name}" if namespace and namespace != call.name else str(call.name)
