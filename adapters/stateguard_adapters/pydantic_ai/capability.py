"""The capability, which is two: one outside all others for approvals, and one inside them for the calls."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

from pydantic_ai import (
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    RunUsage,
    ToolDenied,
    ToolFailed,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, CombinedCapability
from pydantic_ai.messages import ModelResponse, ToolReturnPart
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, ToolsetTool, WrapperToolset

from stateguard import Refusal
from stateguard.adapter import off_loop
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.agent_tool import AgentTool, Arguments
from stateguard_adapters.frameworks.branches import replies_in
from stateguard_adapters.frameworks.check import text_outcome
from stateguard_adapters.frameworks.frame import Frame, family_for, scope_for
from stateguard_adapters.frameworks.history import Message, ModelCall, answered_before, latest_calls, turn_of
from stateguard_adapters.frameworks.integration import FoundAgent, Framework, Integration, Options
from stateguard_adapters.frameworks.invocation import Invocation
from stateguard_adapters.pydantic_ai.tools import PYDANTIC_AI, described, require_internals, shown

with PYDANTIC_AI.internals():
    from pydantic_ai._run_context import get_current_run_context

_FRAMEWORK = Framework("pydantic-ai", ("pydantic_ai",))


def StateGuard(guard: ToolGuard | None = None, **options: Unpack[Options]) -> AbstractCapability[Any]:
    """The capability that guards the agent's tool calls, wherever it stands in the list.

    The options are `reads`, `store`, `root` and `mcp`.
    """
    require_internals()
    integration = Integration(_FRAMEWORK, guard, **options)
    return CombinedCapability([_BindApprovals(integration), _GuardTools(integration)])


async def agents_in(agent: Any, context: object) -> list[FoundAgent]:
    """An agent with its tools, for the inventory. `context` stands for the `deps` of a run."""
    from pydantic_ai.models.test import TestModel

    capabilities: list[Any] = []
    agent.root_capability.apply(capabilities.append)
    integration = next((each.integration for each in capabilities if isinstance(each, _GuardTools)), None)
    run = RunContext(deps=context, model=TestModel(), usage=RunUsage())
    async with await CombinedToolset(agent.toolsets).for_run(run) as toolset:
        tools = await (await toolset.for_run_step(run)).get_tools(run)
    return [FoundAgent("", integration, list(_all_described(tools)))]


@dataclass
class _BindApprovals(AbstractCapability[Any]):
    """It is outermost, so that it comes before any handler that asks the person."""

    integration: Integration

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        results = DeferredToolResults()
        for call in requests.approvals:
            if tool := _tools(ctx).get(call.tool_name):
                arguments = call.args_as_dict()
                asked = await _invocation(self.integration, ctx, call.tool_call_id, call.tool_name, tool, arguments)
                if refusal := await off_loop(asked.before_approval):
                    results.approvals[call.tool_call_id] = ToolDenied(refusal)
        return results if results.approvals else None


@dataclass
class _GuardTools(AbstractCapability[Any]):
    """It is innermost, and wraps the toolset, so that every hook has had its say on the arguments."""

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
        self.integration.set_up(_all_described(tools))
        hidden = await self.integration.withheld(_all_described(tools))
        return {name: tool for name, tool in tools.items() if name not in hidden}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        invocation = await _invocation(self.integration, ctx, ctx.tool_call_id or "", name, tool, tool_args)
        body = partial(self.wrapped.call_tool, name, tool_args, ctx, tool)
        try:
            result = await invocation.arun(body, lambda result: text_outcome(shown(result)))
        except Refusal as refusal:
            # Not ModelRetry: a refusal is no mistake of the model's, and must not use up the tool's retries.
            raise ToolFailed(str(refusal)) from refusal
        if isinstance(result, ToolReturn) and invocation.note:
            return replace(result, return_value=invocation.noted(result.return_value))
        return invocation.noted(result)


async def _invocation(
    integration: Integration, ctx: RunContext[Any], call_id: str, name: str, tool: ToolsetTool[Any], given: Arguments
) -> Invocation:
    scope = _scope(ctx)
    frame = Frame(
        integration.guard,
        scope,
        turn_of(latest_calls(_messages(ctx))),
        call_id,
        name,
        ctx.run_id,
        family_for(scope),
        history=lambda: answered_before(call_id, _messages(ctx)),
        needs_approval=ctx.tool_call_approved,
        in_another_agent=lambda: (get_current_run_context() or ctx).run_id != ctx.run_id,
    )
    frame = await integration.branches.aplaced(frame, replies_in(_messages(ctx)))
    siblings = partial(_all_described, _tools(ctx))
    return Invocation(integration, frame, described(name, tool), given, siblings=siblings, context=ctx)


def _scope(ctx: RunContext[Any]) -> str:
    return scope_for(f"pydantic-ai/{ctx.conversation_id or ctx.run_id}", ctx.run_id)


def _messages(ctx: RunContext[Any]) -> Iterator[Message]:
    for message in reversed(ctx.messages):
        if isinstance(message, ModelResponse):
            yield [ModelCall(call.tool_call_id, call.tool_name, call.args) for call in message.tool_calls], {}
        else:
            results = (part for part in message.parts if isinstance(part, ToolReturnPart) and part.outcome == "success")
            yield (), {part.tool_call_id: part.content for part in results}


def _tools(ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
    return (ctx.tool_manager and ctx.tool_manager.tools) or {}


def _all_described(tools: Mapping[str, ToolsetTool[Any]]) -> Iterator[AgentTool]:
    return (described(name, tool) for name, tool in tools.items())
