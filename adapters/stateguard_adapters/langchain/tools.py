"""What is behind a tool of LangChain."""

from __future__ import annotations

import json
import typing
from collections.abc import Mapping
from functools import partial
from typing import Any

from langchain.tools import InjectedState, InjectedStore, InjectedToolCallId, ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.types import Command

from stateguard_adapters.frameworks.agent_tool import DELEGATES, AgentTool
from stateguard_adapters.frameworks.mcp.remote import Remote, through_fastmcp
from stateguard_adapters.frameworks.releases import Release
from stateguard_adapters.langchain.files import captured, file_tool, package_of, shell_folder
from stateguard_adapters.langchain.graphs import messages_of
from stateguard_adapters.langchain.subagents import delegates

LANGCHAIN = Release("langchain", "1.7.1")
_IN_THE_RUNTIME = {RunnableConfig: "config", InjectedStore: "store", InjectedToolCallId: "tool_call_id"}


def described(tool: BaseTool, *, needs_approval: bool = False) -> AgentTool:
    """A tool. Whether it needs approval is up to the graph that it is in."""
    # A `StructuredTool` has all four, and its methods only call the first two.
    names = ("func", "coroutine") if hasattr(tool, "func") else ("_run", "_arun")
    own = file_tool(tool, {"command": "view"})
    return AgentTool(
        tool.name,
        tool.description,
        partial(_parameters, tool),
        [getattr(tool, name, None) for name in names],
        _remote(tool),
        built_in=f"preset {own.preset}" if own else DELEGATES if delegates(tool) else None,
        read_only=package_of(tool) == "deepagents" and tool.name in ("read_file", "ls", "glob", "grep"),
        needs_approval=needs_approval,
        shown=partial(_shown, has_artifact=tool.response_format == "content_and_artifact"),
        injected=_injected,
        file_tool=partial(file_tool, tool),
        folder=partial(shell_folder, tool),
    )


def message_in(result: object) -> ToolMessage | None:
    """The message that the model gets for a tool's result, if that is a message or a command."""
    found = messages_of(result.update) if isinstance(result, Command) else [result]
    return next((message for message in reversed(found) if isinstance(message, ToolMessage)), None)


def _shown(result: Any, *, has_artifact: bool) -> object:
    if message := message_in(result):
        return {"content": [{"text": str(message.text)}], "status": message.status}
    if isinstance(result, Command):
        return [{"text": item["content"]} for item in messages_of(result.update) if isinstance(item, Mapping)]
    content = result[0] if has_artifact and isinstance(result, tuple) else result
    if isinstance(content, list) and (message := _as_blocks(content)):
        return str(message.text)
    try:
        return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    except (TypeError, ValueError):
        return str(content)


@LANGCHAIN.internals()
def _as_blocks(content: list[Any]) -> ToolMessage | None:
    from langchain_core.tools.base import _format_output

    return message_in(_format_output(content, None, "call", "tool", "success"))


def _injected(hint: Any, runtime: ToolRuntime[Any, Any]) -> tuple[object, ...]:
    """The one value that LangChain passes for a parameter of this type, or none if the model gives it."""
    for part in (hint, *typing.get_args(hint)):  # the marks of an `Annotated`, or the members of an optional type
        kind = part if isinstance(part, type) else typing.get_origin(part) or type(part)
        if kind is InjectedState:
            field = getattr(part, "field", None)
            return (runtime.state.get(field) if field else runtime.state,)
        if kind is ToolRuntime:
            return (runtime,)
        if kind in _IN_THE_RUNTIME:
            return (getattr(runtime, _IN_THE_RUNTIME[kind]),)
    return ()


def _parameters(tool: BaseTool) -> Any:
    if isinstance(tool.args_schema, dict):
        return tool.args_schema
    return convert_to_openai_function(tool).get("parameters", {})


@LANGCHAIN.internals()
def _remote(tool: BaseTool) -> Remote | None:
    call = getattr(tool, "coroutine", None)
    if not str(getattr(call, "__module__", "")).startswith("langchain.mcp"):
        return None
    client, name = captured(call, "client"), captured(call, "tool").name
    if not hasattr(client, "clients"):
        return through_fastmcp(name, client, client, None)
    route = client._tool_routes[name]
    return through_fastmcp(route.upstream_name, route.client, client, route.server_name)
