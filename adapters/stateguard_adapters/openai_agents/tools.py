"""What is behind a tool of the OpenAI Agents SDK."""

from __future__ import annotations

import copy
import os
from functools import partial
from typing import Any

from agents import Agent, ApplyPatchOperation, ApplyPatchTool, FunctionTool, Handoff, ItemHelpers, Tool, function_tool

from stateguard_adapters.frameworks.agent_tool import DELEGATES, AgentTool, Locate
from stateguard_adapters.frameworks.mcp.remote import Remote
from stateguard_adapters.frameworks.releases import Release
from stateguard_adapters.fs import File

OPENAI_AGENTS = Release("openai-agents", "0.28.0")

with OPENAI_AGENTS.internals():
    from agents.sandbox.capabilities.tools import SandboxApplyPatchTool as SandboxApplyPatchTool
    from agents.sandbox.errors import SandboxError
    from agents.tool import get_function_tool_origin

# How the SDK names a server that the user has not.
_UNNAMED = ("stdio: ", "sse: ", "streamable_http: ")


def require_internals() -> None:
    """Check at set-up for the private names. A hand-built tool lacks them too, so a call could not tell."""

    def probe() -> None: ...

    tool = function_tool(probe)
    if getattr(tool, "__wrapped__", None) is not probe or own_invoker(copy.copy(tool), tool) is None:
        raise OPENAI_AGENTS.unsupported("the function behind a tool cannot be found")


def described(tool: Tool) -> AgentTool:
    """A tool of any kind."""
    if not isinstance(tool, FunctionTool):
        patches_here = isinstance(tool, ApplyPatchTool) or (
            isinstance(tool, SandboxApplyPatchTool) and in_sandbox(tool)
        )
        return AgentTool(tool.name, built_in="the files that each patch names" if patches_here else None)
    if getattr(tool, "_agent_instance", None):
        return AgentTool(tool.name, built_in=DELEGATES)
    server = origin.mcp_server_name if (origin := get_function_tool_origin(tool)) else None
    return AgentTool(
        tool.name,
        tool.description,
        lambda: tool.params_json_schema,
        [getattr(tool, "__wrapped__", None)],
        None if server is None else _remote(tool),
        server,
        needs_approval=tool.needs_approval is True,
        shown=_shown,
    )


@OPENAI_AGENTS.internals()
def neighbours(agent: Agent[Any]) -> list[Agent[Any]]:
    """The agents that one hands off to or uses as tools."""
    targets = [(to._agent_ref and to._agent_ref()) if isinstance(to, Handoff) else to for to in agent.handoffs]
    targets += [tool._agent_instance for tool in agent.tools if isinstance(tool, FunctionTool)]
    return [target for target in targets if isinstance(target, Agent)]


def own_invoker(twin: FunctionTool, tool: FunctionTool) -> Any:
    """The SDK's invoker of a copy, if it has one that it does not share with the original."""
    holder = getattr(twin.on_invoke_tool, "_invoke", twin.on_invoke_tool)
    return holder if hasattr(holder, "_invoke_tool_impl") and twin.on_invoke_tool is not tool.on_invoke_tool else None


@OPENAI_AGENTS.internals()
def in_sandbox(tool: SandboxApplyPatchTool) -> Locate | None:
    """What finds the files of a sandbox's patches. None unless the sandbox is a folder on this machine."""
    if os.name != "posix":
        return None
    from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxSession
    from agents.sandbox.session.sandbox_session import SandboxSession

    session = tool.session._inner if isinstance(tool.session, SandboxSession) else tool.session
    return partial(_locate, tool) if isinstance(session, UnixLocalSandboxSession) else None


@OPENAI_AGENTS.internals()
def _locate(tool: SandboxApplyPatchTool, path: str) -> File | None:
    try:
        relative = tool._normalize_operation(ApplyPatchOperation("delete_file", path)).path
        tool.session.normalize_path(relative)
    except SandboxError:
        return None  # the tool rejects it too, and a refusal must not quote a file outside the workspace
    return File(os.path.join(tool.session.state.manifest.root, relative))


@OPENAI_AGENTS.internals()
def _remote(tool: FunctionTool) -> Remote | None:
    server, definition = tool._mcp_server_ref.resolve()  # type: ignore[union-attr]
    if not hasattr(server, "session"):  # a class of the user's own, which need not speak MCP at all
        return None
    given = None if server.name.startswith(_UNNAMED) else server.name
    return Remote(definition.name, lambda job: job(server.session), given, getattr(server, "params", None))


@OPENAI_AGENTS.internals()
def _shown(result: object) -> object:
    return ItemHelpers._convert_tool_output(result)
