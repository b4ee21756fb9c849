"""Pydantic AI: `Agent(..., capabilities=[StateGuard()])`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, ToolDenied, ToolFailed, ToolReturn
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, CombinedCapability
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolReturnPart
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from stateguard import Refusal
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.frame import Frame, StoreUrl, family_for, scope_for
from stateguard_adapters.frameworks.functions.declarations import Arguments
from stateguard_adapters.frameworks.history import Message, answered_before
from stateguard_adapters.frameworks.integration import Integration, Root
from stateguard_adapters.frameworks.invocation import Invocation, Outcome
from stateguard_adapters.frameworks.lineage import ModelCall, turn_of
from stateguard_adapters.frameworks.named_reads import Reads
from stateguard_adapters.frameworks.releases import internals_of
from stateguard_adapters.pydantic_ai.tools import described, own_file_tool, require_internals

with internals_of("pydantic-ai-slim"):
    from pydantic_ai._run_context import get_current_run_context


def StateGuard(
    guard: ToolGuard | None = None, *, reads: Reads = (), store: StoreUrl = None, root: Root = None, mcp: bool = True
) -> AbstractCapability[Any]:
    """The capability that guards the agent's tool calls, wherever it stands in the list.

    `reads` names the tools that only read, where their names do not say so. `store` is the URL of another store.
    `root` is the folder in which the relative paths of tools with a rule start. `mcp=False` leaves the pins and
    the state of MCP servers to a proxy.
    """
    require_internals()
    integration = Integration("pydantic-ai", guard, root, mcp, reads, store)
    return CombinedCapability([_BindApprovals(integration), _GuardTools(integration)])


def _invocation(
    integration: Integration, ctx: RunContext[Any], call_id: str, name: str, tool: ToolsetTool[Any], given: Arguments
) -> Invocation:
    def foreign() -> bool:
        return (get_current_run_context() or ctx).run_id != ctx.run_id

    def siblings() -> Iterator[AgentTool]:
        return (described(*each) for each in _tools(ctx).items())

    scope = _scope(ctx)
    frame = Frame(
        integration.guard,
        scope,
        turn_of(_last_calls(ctx)),
        call_id,
        name,
        ctx.run_id,
        foreign=foreign,
        family=family_for(scope),
        history=lambda: answered_before(call_id, map(_message, reversed(ctx.messages))),
        needs_approval=ctx.tool_call_approved,
    )
    own = own_file_tool(name, tool, given)
    return Invocation(integration, frame, described(name, tool), given, siblings=siblings, context=ctx, file_tool=own)


def _scope(ctx: RunContext[Any]) -> str:
    return scope_for(f"pydantic-ai/{ctx.conversation_id or ctx.run_id}", ctx.run_id)


def _message(message: ModelMessage) -> Message:
    if isinstance(message, ModelResponse):
        return [ModelCall(call.tool_call_id, call.tool_name, call.args) for call in message.tool_calls], {}
    results = (part for part in message.parts if isinstance(part, ToolReturnPart) and part.outcome == "success")
    return (), {part.tool_call_id: part.content for part in results}


def _tools(ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
    return (ctx.tool_manager and ctx.tool_manager.tools) or {}


@dataclass
class _BindApprovals(AbstractCapability[Any]):
    """Outermost, so that it comes before any handler that asks the person."""

    integration: Integration

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        results = DeferredToolResults()
        for call in requests.approvals:
            if tool := _tools(ctx).get(call.tool_name):
                asked = _invocation(self.integration, ctx, call.tool_call_id, call.tool_name, tool, call.args_as_dict())
                if refusal := await asked.abefore_approval():
                    results.approvals[call.tool_call_id] = ToolDenied(refusal)
        return results if results.approvals else None


@dataclass
class _GuardTools(AbstractCapability[Any]):
    """Innermost, and a toolset, so that every hook has had its say on the arguments."""

    integration: Integration

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GuardedToolset(toolset, self.integration)


@dataclass
class _GuardedToolset(WrapperToolset[Any]):
    integration: Integration

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        _scope(ctx)  # tells an enclosing tool that it has started an agent
        self.integration.set_up(described(*each) for each in tools.items())
        hidden = await self.integration.withheld(described(*each) for each in tools.items())
        return {name: tool for name, tool in tools.items() if name not in hidden}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        invocation = _invocation(self.integration, ctx, ctx.tool_call_id or "", name, tool, tool_args)
        try:
            result = await invocation.arun(partial(self.wrapped.call_tool, name, tool_args, ctx, tool), _outcome)
        except Refusal as refusal:
            # Not ModelRetry: a refusal is no mistake of the model's, and must not use up the tool's retries.
            raise ToolFailed(str(refusal)) from refusal
        if isinstance(result, ToolReturn) and invocation.note:
            return replace(result, return_value=invocation.noted(result.return_value))
        return invocation.noted(result)


def _last_calls(ctx: RunContext[Any]) -> Sequence[ModelCall]:
    return next(filter(None, (_message(message)[0] for message in reversed(ctx.messages))), ())


def _outcome(result: object) -> Outcome:
    value = result.return_value if isinstance(result, ToolReturn) else result
    return Outcome(True, value if isinstance(value, str) else None)
