"""Copies of the SDK's tools that take each call through the checks."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from agents import (
    ApplyPatchOperation,
    ApplyPatchResult,
    ApplyPatchTool,
    FunctionTool,
    LocalShellTool,
    ShellCommandOutput,
    ShellResult,
    ShellTool,
    Tool,
)
from agents.tool_context import ToolContext

from stateguard import Refusal
from stateguard_adapters.frameworks.agent_tool import AgentTool, Locate
from stateguard_adapters.frameworks.awaiting import resolved
from stateguard_adapters.frameworks.check import Outcome, text_outcome
from stateguard_adapters.frameworks.history import ModelCall, parsed
from stateguard_adapters.frameworks.integration import Integration
from stateguard_adapters.frameworks.invocation import Invocation
from stateguard_adapters.openai_agents import patches
from stateguard_adapters.openai_agents.runs import Run, current_run
from stateguard_adapters.openai_agents.tools import (
    OPENAI_AGENTS,
    SandboxApplyPatchTool,
    described,
    in_sandbox,
    own_invoker,
)

with OPENAI_AGENTS.internals():
    from agents.tool import _DEFAULT_FAILURE_HANDLED_ATTR


class GuardedRun(NamedTuple):
    """A run, as the agents of one integration take part in it."""

    integration: Integration
    run: Run

    def twin(self, tool: Tool) -> Tool:
        """A copy of the tool that is guarded as part of this run, or else the tool itself."""
        if isinstance(tool, FunctionTool):
            return self._function_twin(tool)
        if isinstance(tool, SandboxApplyPatchTool):
            return self._sandbox_twin(tool)
        return self._shell_twin(tool) if isinstance(tool, ShellTool | LocalShellTool) else tool

    async def function_call(self, tool: FunctionTool, call: ModelCall, context: object) -> Invocation:
        """One call of a function tool."""
        frame = await self.run.frame(self.integration, call, tool.name)
        siblings, arguments = functools.partial(map, described, self.run.tools), parsed(call.arguments)
        return Invocation(self.integration, frame, described(tool), arguments, siblings=siblings, context=context)

    async def patch_call(
        self, name: str, call: ModelCall, operations: Sequence[ApplyPatchOperation], locate: Locate | None
    ) -> Invocation:
        """One call of `apply_patch`, which is guarded where its files can be located."""
        frame = await self.run.frame(self.integration, call, name)
        readers = [tool.name for tool in map(described, self.run.tools) if self.integration.shows_resources(tool)]
        if not readers:
            # It reads through a shell, unseen. A ledger that outlived the turn could never be put right.
            frame = replace(frame, scope=f"{frame.scope}/{frame.turn}")
        depends = patches.dependencies(operations, locate, readers) if locate else ()
        return Invocation(self.integration, frame, AgentTool(name), {}, depends=depends)

    async def sandbox_patch_call(self, tool: SandboxApplyPatchTool, call: ModelCall) -> Invocation:
        """One call of a sandbox's `apply_patch`."""
        try:
            operations = tool.parse_custom_input(str(call.arguments))
        except ValueError:
            operations = []  # the tool rejects it too
        return await self.patch_call(tool.name, call, operations, in_sandbox(tool))

    def _function_twin(self, tool: FunctionTool) -> FunctionTool:
        twin = copy.copy(tool)
        # Go inside the SDK's invoker, which turns exceptions into replies. It also checks arguments
        # before `needs_approval` sees them, and only as long as it is the outermost layer.
        holder = own_invoker(twin, tool)
        inner = holder._invoke_tool_impl if holder else tool.on_invoke_tool

        async def invoke(context: ToolContext[Any], arguments: str) -> Any:
            call = ModelCall(context.tool_call_id, context.tool_name, arguments)
            invocation = await self.function_call(tool, call, context)
            result = await _result_or_refusal(invocation, lambda: inner(context, arguments))
            if not (isinstance(result, Refusal) or invocation.note):
                return result
            setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)  # exempts the text from an output schema
            return str(result) if isinstance(result, Refusal) else invocation.noted(str(result))

        if holder:
            holder._invoke_tool_impl = functools.update_wrapper(invoke, inner, assigned=())
        else:
            twin.on_invoke_tool = invoke
        return twin

    def _sandbox_twin(self, tool: SandboxApplyPatchTool) -> SandboxApplyPatchTool:
        async def invoke(context: ToolContext[Any], patch: str) -> Any:
            invocation = await self.sandbox_patch_call(tool, ModelCall(context.tool_call_id, tool.name, patch))
            result = await _result_or_refusal(invocation, lambda: tool.on_invoke_tool(context, patch))
            return str(result) if isinstance(result, Refusal) else result

        twin = copy.copy(tool)
        twin.on_invoke_tool = invoke
        return twin

    def _shell_twin(self, tool: ShellTool | LocalShellTool) -> ShellTool | LocalShellTool:
        if (executor := tool.executor) is None:  # the shell is hosted
            return tool

        async def execute(request: Any) -> Any:
            frame = await self.run.frame(self.integration, ModelCall(request.data.call_id, tool.name), tool.name)
            names = ("command", "commands", "working_directory")
            arguments = {name: value for name in names if (value := getattr(request.data.action, name, None))}
            invocation = Invocation(self.integration, frame, AgentTool("shell"), arguments)
            result = await _result_or_refusal(invocation, lambda: executor(request))
            if invocation.note and isinstance(result, ShellResult):
                return replace(result, output=[*result.output, ShellCommandOutput(stderr=invocation.note)])
            return str(result) if isinstance(result, Refusal) else invocation.noted(result)

        twin = copy.copy(tool)
        twin.executor = execute
        return twin


class GuardedEditor:
    """Stands in for the editor of an `ApplyPatchTool`."""

    def __init__(self, integration: Integration, tool: ApplyPatchTool) -> None:
        self._integration = integration
        self._tool = tool

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_tool"].editor, name)

    async def create_file(self, operation: ApplyPatchOperation) -> Any:
        """Verify, then let the editor carry out the operation."""
        run, call = GuardedRun(self._integration, current_run()), ModelCall(operation.call_id or "", "apply_patch")
        invocation = await run.patch_call(self._tool.name, call, [operation], self._integration.locate)
        result = await _result_or_refusal(invocation, lambda: getattr(self._tool.editor, operation.type)(operation))
        return ApplyPatchResult(status="failed", output=str(result)) if isinstance(result, Refusal) else result

    update_file = delete_file = create_file


async def _result_or_refusal(invocation: Invocation, start: Callable[[], Any]) -> Any:
    """The SDK's callbacks may be blocking or async."""
    try:
        return await invocation.arun(lambda: resolved(start()), _outcome)
    except Refusal as refusal:
        return refusal


def _outcome(result: object) -> Outcome:
    if isinstance(result, ApplyPatchResult):
        return Outcome(result.status != "failed", result.output)
    if isinstance(result, Mapping):  # the reply of an MCP tool, or an editor's
        text = result.get("text", result.get("output"))
        return Outcome(result.get("status") != "failed", text if isinstance(text, str) else None)
    return text_outcome(result)
