"""What is behind a tool of Pydantic AI."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from pydantic_ai import Tool, ToolReturn
from pydantic_ai.toolsets import PrefixedToolset, RenamedToolset, ToolsetTool

from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.functions.declarations import Arguments
from stateguard_adapters.frameworks.invocation import FileTool, preset
from stateguard_adapters.frameworks.mcp.fastmcp import remote_of
from stateguard_adapters.frameworks.mcp.remote import Remote
from stateguard_adapters.frameworks.releases import internals_of, unsupported
from stateguard_adapters.pydantic_ai.files import file_tool


@internals_of("pydantic-ai-slim")
def require_internals() -> None:
    """Tools of other kinds lack these names too, so a call could not tell that they are gone."""
    from pydantic_ai.toolsets.combined import _CombinedToolsetTool
    from pydantic_ai.toolsets.function import FunctionToolsetTool

    def probe() -> None: ...

    names = {field.name for kind in (_CombinedToolsetTool, FunctionToolsetTool) for field in fields(kind)}
    found = _function_behind(Tool(probe).function_schema.call)
    if found is not probe or not names >= {"source_tool", "call_func", "original_name"}:
        raise unsupported("pydantic-ai-slim", "the function behind a tool cannot be found")


def described(name: str, tool: ToolsetTool[Any]) -> AgentTool:
    definition, source, own = tool.tool_def, _source(tool), own_file_tool(name, tool, {})
    return AgentTool(
        name,
        definition.description,
        definition.parameters_json_schema,
        [_function_behind(getattr(source, "call_func", None))],
        _remote(source),
        definition.toolset_id,
        f"preset {own.preset}" if own and preset(own.preset).find(own.name) else None,
        bool(own and own.name == "read_file"),
        definition.kind == "unapproved",
        lambda result: result.return_value if isinstance(result, ToolReturn) else result,
    )


def own_file_tool(name: str, tool: ToolsetTool[Any], arguments: Arguments) -> FileTool | None:
    source = _source(tool)
    function = _function_behind(getattr(source, "call_func", None))
    return file_tool(function, getattr(source, "original_name", None) or name, arguments)


def _source(tool: Any) -> Any:
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    return tool


def _function_behind(call: object) -> Any:
    return getattr(getattr(call, "__self__", None), "function", None)


def _remote(source: Any) -> Remote | None:
    toolset, name = source.toolset, source.tool_def.name
    while hasattr(toolset, "wrapped"):
        if isinstance(toolset, PrefixedToolset):
            name = name.removeprefix(f"{toolset.prefix}_")
        elif isinstance(toolset, RenamedToolset):
            name = toolset.name_map.get(name, name)
        toolset = toolset.wrapped
    if not any(kind.__module__ == "pydantic_ai.mcp" for kind in type(toolset).__mro__):  # importing it needs FastMCP
        return None
    with internals_of("pydantic-ai-slim"):
        return remote_of(name, toolset.client, toolset, toolset._explicit_id)
