"""What is behind a tool of LangChain."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.types import Command

from stateguard_adapters.frameworks.agent_tool import DELEGATES, AgentTool, LazySchema
from stateguard_adapters.frameworks.mcp.fastmcp import remote_of
from stateguard_adapters.frameworks.mcp.remote import Remote
from stateguard_adapters.frameworks.releases import internals_of
from stateguard_adapters.langchain.files import captured, file_tool, package_of
from stateguard_adapters.langchain.subagents import delegates


def described(tool: BaseTool) -> AgentTool:
    # A `StructuredTool` has all four, and its methods only call the first two.
    names = ("func", "coroutine") if hasattr(tool, "func") else ("_run", "_arun")
    own = file_tool(tool, {"command": "view"})
    schema = tool.args_schema if isinstance(tool.args_schema, dict) else LazySchema(partial(_parameters, tool))
    return AgentTool(
        tool.name,
        tool.description,
        schema,
        [getattr(tool, name, None) for name in names],
        _remote(tool),
        built_in=f"preset {own.preset}" if own else DELEGATES if delegates(tool) else None,
        read_only=package_of(tool) == "deepagents" and tool.name in ("read_file", "ls", "glob", "grep"),
        shown=partial(_shown, has_artifact=tool.response_format == "content_and_artifact"),
    )


def messages_of(state: Any) -> Sequence[BaseMessage]:
    """A graph's state may be a mapping, an object, or the list itself."""
    found = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    return found if isinstance(found, list | tuple) else ()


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


@internals_of("langchain")
def _as_blocks(content: list[Any]) -> ToolMessage | None:
    from langchain_core.tools.base import _format_output

    return message_in(_format_output(content, None, "call", "tool", "success"))


def _parameters(tool: BaseTool) -> Any:
    return convert_to_openai_function(tool).get("parameters", {})


@internals_of("langchain")
def _remote(tool: BaseTool) -> Remote | None:
    call = getattr(tool, "coroutine", None)
    if not str(getattr(call, "__module__", "")).startswith("langchain.mcp"):
        return None
    client, name = captured(call, "client"), captured(call, "tool").name
    if not hasattr(client, "clients"):
        return remote_of(name, client, client, None)
    route = client._tool_routes[name]
    return remote_of(route.upstream_name, route.client, client, route.server_name)
