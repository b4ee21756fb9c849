"""What is behind a tool of Pydantic AI, the file and shell tools of Pydantic AI Harness included."""

from __future__ import annotations

import os
import re
from dataclasses import fields
from functools import partial
from typing import Any

from pydantic_ai import ModelRetry, Tool, ToolReturn
from pydantic_ai.toolsets import PrefixedToolset, RenamedToolset, ToolsetTool

from stateguard_adapters.frameworks.agent_tool import AgentTool, Arguments, FileTool, preset
from stateguard_adapters.frameworks.mcp.remote import Remote, through_fastmcp
from stateguard_adapters.frameworks.releases import Release
from stateguard_adapters.fs import File

PYDANTIC_AI = Release("pydantic-ai-slim", "2.82.0")
_HARNESS = Release("pydantic-ai-harness", "0.36.0")
_PRESET = "pydantic-ai-harness"
_FILE_TOOLS = "pydantic_ai_harness.filesystem"
_NUMBERED = re.compile(r"^ *(\d+)\t", re.MULTILINE)
_SUCCESS = {"write_file": "Wrote ", "edit_file": "Edited "}


@PYDANTIC_AI.internals()
def require_internals() -> None:
    """Check at set-up for the private names. Tools of other kinds lack them too, so a call could not tell."""
    from pydantic_ai.toolsets.combined import _CombinedToolsetTool
    from pydantic_ai.toolsets.function import FunctionToolsetTool

    def probe() -> None: ...

    names = {field.name for kind in (_CombinedToolsetTool, FunctionToolsetTool) for field in fields(kind)}
    found = _function_behind(Tool(probe).function_schema.call)
    if found is not probe or not names >= {"source_tool", "call_func", "original_name"}:
        raise PYDANTIC_AI.unsupported("the function behind a tool cannot be found")


def described(name: str, tool: ToolsetTool[Any]) -> AgentTool:
    """A tool, under the name that the model calls."""
    source: Any = tool
    while hasattr(source, "source_tool"):
        source = source.source_tool
    definition, function = tool.tool_def, _function_behind(getattr(source, "call_func", None))
    own_name = getattr(source, "original_name", None) or name
    is_a_file_tool = _is_a_file_tool(function, own_name)
    return AgentTool(
        name,
        definition.description,
        lambda: definition.parameters_json_schema,
        [function],
        _remote(source),
        definition.toolset_id,
        built_in=f"preset {_PRESET}" if is_a_file_tool else None,
        read_only=is_a_file_tool and own_name == "read_file",
        needs_approval=definition.kind == "unapproved",
        shown=shown,
        file_tool=partial(_file_tool, function, own_name) if is_a_file_tool else lambda _: None,
        folder=partial(_shell_folder, function),
    )


def shown(result: object) -> object:
    """What the model gets of a function's result."""
    return result.return_value if isinstance(result, ToolReturn) else result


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
    with PYDANTIC_AI.internals():
        return through_fastmcp(name, toolset.client, toolset, toolset._explicit_id)


def _shell_folder(function: Any) -> str | None:
    folder = getattr(getattr(function, "__self__", None), "_cwd", None)
    return os.fsdecode(folder) if isinstance(folder, str | os.PathLike) else None


def _is_a_file_tool(function: Any, name: str) -> bool:
    """`name` is the one that the toolset gave the tool, before any prefix."""
    is_a_method = any(
        kind.__module__.startswith(_FILE_TOOLS) for kind in type(getattr(function, "__self__", 0)).__mro__
    )
    is_theirs = is_a_method or str(getattr(function, "__module__", "")).startswith(_FILE_TOOLS)
    if not (is_theirs and preset(_PRESET).find(name)):
        return False
    if not is_a_method:
        raise _HARNESS.unsupported(f"{name} is not a method of its toolset")
    return True


def _file_tool(function: Any, name: str, arguments: Arguments) -> FileTool:
    single = {"old_text": arguments.get("old_text"), "new_text": arguments.get("new_text")}
    return FileTool(
        _PRESET,
        name,
        partial(_locate, function.__self__),
        {"replacements": arguments.get("replacements") or [single]},
        lines=_lines,
        # A listener's veto comes back as an ordinary reply.
        succeeded=lambda reply: str(reply).startswith(_SUCCESS.get(name, "")),
    )


def _lines(reply: str) -> slice | None:
    if numbers := _NUMBERED.findall(reply):
        return slice(int(numbers[0]) - 1, int(numbers[-1]))
    return slice(0, 0) if "does not fit the read window" in reply else None


@_HARNESS.internals()
def _locate(toolset: Any, path: str) -> File | None:
    try:
        toolset._safe_resolve(path)
    except (ModelRetry, ValueError, OSError):
        return None  # the tool rejects it too, and a refusal must not quote a file that is denied
    return File(os.path.join(toolset._cwd, path))
