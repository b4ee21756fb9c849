"""Guarded twins of the OpenAI Agents SDK's tools."""

from __future__ import annotations

import copy
import functools
import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from agents import (
    Agent,
    ApplyPatchOperation,
    ApplyPatchResult,
    ApplyPatchTool,
    FunctionTool,
    Handoff,
    ItemHelpers,
    LocalShellTool,
    ShellTool,
    Tool,
    function_tool,
)
from agents.tool_context import ToolContext

from stateguard import Refusal
from stateguard_adapters.frameworks.agent_tool import DELEGATES, AgentTool
from stateguard_adapters.frameworks.checks.touches import Locate
from stateguard_adapters.frameworks.frame import Frame
from stateguard_adapters.frameworks.functions.declarations import declared_on
from stateguard_adapters.frameworks.history import parsed
from stateguard_adapters.frameworks.integration import Integration
from stateguard_adapters.frameworks.invocation import Invocation, Outcome
from stateguard_adapters.frameworks.lineage import ModelCall
from stateguard_adapters.frameworks.mcp.remote import Remote
from stateguard_adapters.frameworks.releases import internals_of, unsupported
from stateguard_adapters.fs import File
from stateguard_adapters.openai_agents import patches
from stateguard_adapters.openai_agents.runs import Run, current_run
from stateguard_adapters.openai_agents.shells import shell_twin

with internals_of("openai-agents"):
    from agents.sandbox.capabilities.tools import SandboxApplyPatchTool
    from agents.sandbox.errors import SandboxError
    from agents.tool import _DEFAULT_FAILURE_HANDLED_ATTR, get_function_tool_origin

# How the SDK names a server that the user has not.
_UNNAMED = ("stdio: ", "sse: ", "streamable_http: ")


def require_internals() -> None:
    """A hand-built tool lacks these names too, so a call could not tell that they are gone."""

    def probe() -> None: ...

    tool = function_tool(probe)
    if _functions(tool) != [probe] or _own_invoker(copy.copy(tool), tool) is None:
        raise unsupported("openai-agents", "the function behind a tool cannot be found")


class Protection(Integration):
    """What `protect` was given."""

    def twin(self, tool: Tool, run: Run) -> Tool:
        """A copy of the tool that is guarded as part of this run, or else the tool itself."""
        if isinstance(tool, FunctionTool):
            return self._function_twin(tool, run)
        if isinstance(tool, SandboxApplyPatchTool):
            return self._sandbox_twin(tool, run)
        return shell_twin(self, tool, run) if isinstance(tool, ShellTool | LocalShellTool) else tool

    def of_function(self, frame: Frame, run: Run, tool: FunctionTool, arguments: object, context: object) -> Invocation:
        """One call of a function tool."""
        siblings = partial(map, described, run.tools)
        return Invocation(self, frame, described(tool), parsed(arguments), siblings=siblings, context=context)

    def of_patch(
        self, frame: Frame, run: Run, operations: Sequence[ApplyPatchOperation], locate: Locate | None
    ) -> Invocation:
        """One call of `apply_patch`."""
        readers = [tool.name for tool in map(described, run.tools) if self._shows_files(tool)]
        if not readers:
            # It reads through a shell, unseen. A ledger that outlived the turn could never be put right.
            frame = replace(frame, scope=f"{frame.scope}/{frame.turn}")
        depends = patches.dependencies(operations, locate, readers) if locate else ()
        return Invocation(self, frame, AgentTool(frame.tool or ""), {}, depends=depends)

    def of_sandbox_patch(self, frame: Frame, run: Run, tool: SandboxApplyPatchTool, patch: str) -> Invocation:
        """One call of a sandbox's `apply_patch`, guarded if the sandbox is a folder on this machine."""
        try:
            operations = tool.parse_custom_input(patch)
        except ValueError:
            operations = []  # the tool rejects it too
        return self.of_patch(frame, run, operations, partial(_in_sandbox, tool) if _is_local(tool.session) else None)

    def _shows_files(self, tool: AgentTool) -> bool:
        """Whether calling this tool can clear a refusal."""
        if found := declared_on(tool.functions):
            return bool(found[1].shows)
        return bool((rule := self.rule(tool)[2]) and rule.get("shows"))

    def _function_twin(self, tool: FunctionTool, run: Run) -> FunctionTool:
        twin = copy.copy(tool)
        # Go inside the SDK's invoker, which turns exceptions into replies. It also checks arguments
        # before `needs_approval` sees them, and only as long as it is the outermost layer.
        holder = _own_invoker(twin, tool)
        inner = holder._invoke_tool_impl if holder else tool.on_invoke_tool

        async def invoke(context: ToolContext[Any], arguments: str) -> Any:
            call = ModelCall(context.tool_call_id, context.tool_name, arguments)
            invocation = self.of_function(await run.frame(self.guard, call, tool.name), run, tool, arguments, context)
            try:
                result = await invocation.arun(partial(inner, context, arguments), _outcome)
                if not invocation.note:
                    return result
                text = invocation.noted(str(result))
            except Refusal as refusal:
                text = str(refusal)
            setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)  # exempts it from an output schema
            return text

        if holder:
            holder._invoke_tool_impl = functools.update_wrapper(invoke, inner, assigned=())
        else:
            twin.on_invoke_tool = invoke
        return twin

    def _sandbox_twin(self, tool: SandboxApplyPatchTool, run: Run) -> SandboxApplyPatchTool:
        async def invoke(context: ToolContext[Any], patch: str) -> Any:
            frame = await run.frame(self.guard, ModelCall(context.tool_call_id, tool.name, patch), tool.name)
            invocation = self.of_sandbox_patch(frame, run, tool, patch)
            try:
                return await invocation.arun(lambda: _awaited(tool.on_invoke_tool(context, patch)), _outcome)
            except Refusal as refusal:
                return str(refusal)

        twin = copy.copy(tool)
        twin.on_invoke_tool = invoke
        return twin


class GuardedEditor:
    """Stands in for the editor of an `ApplyPatchTool`."""

    def __init__(self, protection: Protection, tool: ApplyPatchTool) -> None:
        self._protection = protection
        self._tool = tool

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_tool"].editor, name)

    async def create_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult | str | None:
        """Verify, then let the editor carry out the operation."""
        protection, run = self._protection, current_run()
        frame = await run.frame(protection.guard, ModelCall(operation.call_id or "", "apply_patch"), self._tool.name)
        invocation = protection.of_patch(frame, run, [operation], protection.locate)
        carry_out = getattr(self._tool.editor, operation.type)
        try:
            result: ApplyPatchResult | str | None = await invocation.arun(
                lambda: _awaited(carry_out(operation)), _outcome
            )
        except Refusal as refusal:
            return ApplyPatchResult(status="failed", output=str(refusal))
        return result

    update_file = delete_file = create_file


@internals_of("openai-agents")
def reachable(agent: Agent[Any]) -> list[Agent[Any]]:
    """The agents that one hands off to or uses as tools."""
    targets = [(to._agent_ref and to._agent_ref()) if isinstance(to, Handoff) else to for to in agent.handoffs]
    targets += [tool._agent_instance for tool in agent.tools if isinstance(tool, FunctionTool)]
    return [target for target in targets if isinstance(target, Agent)]


def described(tool: Tool) -> AgentTool:
    if isinstance(tool, FunctionTool) and getattr(tool, "_agent_instance", None):
        return AgentTool(tool.name, built_in=DELEGATES)
    if isinstance(tool, FunctionTool):
        return AgentTool(
            tool.name,
            tool.description,
            tool.params_json_schema,
            _functions(tool),
            _remote(tool),
            _server(tool),
            needs_approval=tool.needs_approval is True,
            shown=_shown,
        )
    patches_here = isinstance(tool, ApplyPatchTool) or (
        isinstance(tool, SandboxApplyPatchTool) and _is_local(tool.session)
    )
    return AgentTool(tool.name, built_in="the files that each patch names" if patches_here else None)


@internals_of("openai-agents")
def _remote(tool: FunctionTool) -> Remote | None:
    if _server(tool) is None:
        return None
    server, definition = tool._mcp_server_ref.resolve()  # type: ignore[union-attr]
    if not hasattr(server, "session"):  # a class of the user's own, which need not speak MCP at all
        return None
    given = None if server.name.startswith(_UNNAMED) else server.name
    return Remote(definition.name, lambda errand: errand(server.session), given, getattr(server, "params", None))


@internals_of("openai-agents")
def _shown(result: object) -> object:
    return ItemHelpers._convert_tool_output(result)


def _functions(tool: FunctionTool) -> list[Any]:
    return [getattr(tool, "__wrapped__", None)]


def _server(tool: FunctionTool) -> str | None:
    origin = get_function_tool_origin(tool)
    return origin.mcp_server_name if origin else None


def _own_invoker(twin: FunctionTool, tool: FunctionTool) -> Any:
    """The SDK's invoker of a copy, if it has one that it does not share with the original."""
    holder = getattr(twin.on_invoke_tool, "_invoke", twin.on_invoke_tool)
    return holder if hasattr(holder, "_invoke_tool_impl") and twin.on_invoke_tool is not tool.on_invoke_tool else None


@internals_of("openai-agents")
def _is_local(session: Any) -> bool:
    if os.name != "posix":
        return False
    from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxSession
    from agents.sandbox.session.sandbox_session import SandboxSession

    return isinstance(session._inner if isinstance(session, SandboxSession) else session, UnixLocalSandboxSession)


@internals_of("openai-agents")
def _in_sandbox(tool: SandboxApplyPatchTool, path: str) -> File | None:
    try:
        relative = tool._normalize_operation(ApplyPatchOperation("delete_file", path)).path
        tool.session.normalize_path(relative)
    except SandboxError:
        return None  # the tool rejects it too, and a refusal must not quote a file outside the workspace
    return File(os.path.join(tool.session.state.manifest.root, relative))


async def _awaited(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


def _outcome(result: object) -> Outcome:
    if isinstance(result, ApplyPatchResult):
        return Outcome(result.status != "failed", result.output)
    if isinstance(result, Mapping):  # the reply of an MCP tool, or an editor's
        text = result.get("text", result.get("output"))
        return Outcome(result.get("status") != "failed", text if isinstance(text, str) else None)
    return Outcome(True, result if isinstance(result, str) else None)
