"""The OpenAI Agents SDK: `agent = protect(Agent(...))`."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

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
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.frame import StoreUrl
from stateguard_adapters.frameworks.integration import Root
from stateguard_adapters.frameworks.invocation import Invocation
from stateguard_adapters.frameworks.named_reads import Reads
from stateguard_adapters.frameworks.releases import internals_of, unsupported
from stateguard_adapters.openai_agents.runs import Run, current_run, model_calls, origin_of, resumed_history
from stateguard_adapters.openai_agents.tools import (
    GuardedEditor,
    Protection,
    described,
    reachable,
    require_internals,
)

with internals_of("openai-agents"):
    from agents._public_agent import get_public_agent
    from agents.run_internal.tool_execution import coerce_apply_patch_operations
    from agents.sandbox.capabilities.tools import SandboxApplyPatchTool


A = TypeVar("A", bound=Agent[Any])


def protect(
    agent: A,
    guard: ToolGuard | None = None,
    *,
    reads: Reads = (),
    store: StoreUrl = None,
    root: Root = None,
    mcp: bool = True,
) -> A:
    """Guard an agent's tool calls, and those of the agents that it hands off to or uses as tools.

    `reads` names the tools that only read, where their names do not say so. `store` is the URL of another store.
    The agents are changed in place, since handoffs and tools refer to them; one that is protected already
    keeps its settings. `root` is the folder in which the relative paths of an `ApplyPatchTool` and of tools
    with a rule start. `mcp=False` leaves the pins and the state of MCP servers to a proxy.
    """
    if not isinstance(agent, Agent):
        raise Misuse(f"protect takes an agents.Agent, not {type(agent).__name__}")
    require_internals()
    protection = Protection("openai-agents", guard, root, mcp, reads, store)
    agents = _protect(agent, protection)
    tools = [described(tool) for each in agents for tool in each.tools]
    # Handoffs may yet be added, and MCP servers list their tools only in a run.
    protection.set_up(tools, are_all=bool(tools) and not any(each.mcp_servers for each in agents))
    return agent


def _protect(agent: Agent[Any], protection: Protection) -> list[Agent[Any]]:
    """Returns the agents that were not protected before."""
    if hasattr(agent, "_stateguard_protection"):
        return []
    protection.shared_tools |= protection.plain(map(described, agent.tools))
    tools = [_with_guarded_editor(tool, protection) for tool in agent.tools]
    if any(new is not old for new, old in zip(tools, agent.tools, strict=True)):
        agent.tools = tools
    agent.__class__ = _protected_class(type(agent), protection)
    return [agent, *(each for other in reachable(agent) for each in _protect(other, protection))]


def _needs_editor(tool: Tool) -> bool:
    return isinstance(tool, ApplyPatchTool) and not isinstance(tool.editor, GuardedEditor)


def _with_guarded_editor(tool: Any, protection: Protection) -> Any:
    if not _needs_editor(tool):
        return tool
    if protection.locate is None:
        raise Misuse("an ApplyPatchTool needs protect(agent, root=FOLDER): the folder that its editor works in")
    twin = copy.copy(tool)
    twin.editor = GuardedEditor(protection, tool)
    return twin


def _protected_class(kind: type[A], protection: Protection) -> type[A]:
    """A subclass, so that `clone` keeps the protection. Only `get_all_tools` sees the tools of MCP servers."""

    async def get_all_tools(agent: A, run_context: RunContextWrapper[Any]) -> list[Tool]:
        run, public = current_run(), get_public_agent(agent)
        run.origin = run.origin or origin_of(run_context)
        run.history = run.history or resumed_history(run_context)
        if not isinstance(public.hooks, _Hooks):
            public.hooks = _Hooks(protection, public.hooks)
        for other in reachable(agent):  # handoffs that form a cycle are added after the agent is made
            _protect(other, protection)
        tools = await kind.get_all_tools(agent, run_context)
        is_alone = not reachable(agent) and bool(agent.mcp_servers)
        protection.set_up([*protection.shared_tools.values(), *map(described, tools)], are_all=is_alone)
        hidden = await protection.withheld(map(described, tools))
        run.tools = [tool for tool in tools if tool.name not in hidden]
        if any(map(_needs_editor, run.tools)):
            raise Misuse(f"give agent {agent.name!r} its ApplyPatchTool before protecting it")
        return [protection.twin(tool, run) for tool in run.tools]

    members = {"get_all_tools": get_all_tools, "_stateguard_protection": protection, "__module__": kind.__module__}
    return type(kind.__name__, (kind,), members)


class _Hooks(AgentHooks[Any]):
    """Watches the model's replies, and passes every event on to the agent's own hooks."""

    def __init__(self, protection: Protection, own: AgentHooks[Any] | None) -> None:
        self._protection = protection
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
        run = current_run()
        if run.origin is None:
            raise unsupported("openai-agents", "a run does not show which conversation it continues")
        run.history = input_items
        await run.start(self._protection.guard, input_items)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        run = current_run()
        await run.note_reply(self._protection.guard, response)
        # The SDK can ask for approval without consulting `needs_approval`, so this is the place to bind.
        for item in response.output:
            awaiting = await self._awaiting_approval(context, run, item)
            if awaiting and (refusal := await awaiting[1].abefore_approval()):
                context.reject_tool(_approval_item(agent, awaiting[0], item), rejection_message=refusal)
        await self._own.on_llm_end(context, agent, response)

    async def _awaiting_approval(
        self, context: RunContextWrapper[Any], run: Run, item: Any
    ) -> tuple[Tool, Invocation] | None:
        protection = self._protection
        for call in model_calls([item]):
            native = getattr(item, "type", None) == "apply_patch_call"
            for tool in run.tools:
                matches = isinstance(tool, ApplyPatchTool) if native else tool.name == call.tool
                if not matches or getattr(tool, "needs_approval", False) is False:
                    continue
                frame = await run.frame(protection.guard, call, tool.name)
                if isinstance(tool, SandboxApplyPatchTool):
                    return tool, protection.of_sandbox_patch(frame, run, tool, str(call.arguments))
                if isinstance(tool, FunctionTool) and tool.qualified_name == _qualified(item):
                    return tool, protection.of_function(frame, run, tool, call.arguments, context)
                if native:
                    operations = coerce_apply_patch_operations(item, context_wrapper=context)
                    return tool, protection.of_patch(frame, run, operations, protection.locate)
        return None


def _approval_item(agent: Agent[Any], tool: Tool, call: Any) -> ToolApprovalItem:
    """The item that the SDK would put before the person."""
    return ToolApprovalItem(agent, call, tool_name=tool.name, tool_namespace=getattr(call, "namespace", None))


def _qualified(call: Any) -> str:
    namespace = getattr(call, "namespace", None)
    return f"{namespace}.{call.name}" if namespace and namespace != call.name else str(call.name)
