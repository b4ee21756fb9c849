"""The tools that the user has named with `reads=`."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

from stateguard import Misuse
from stateguard.adapter import matches_tool, suggestion, visible
from stateguard_adapters.frameworks.agent_tool import AgentTool

#: Names, patterns such as `get_*`, functions, or a framework's tools.
Reads = Iterable[object]


class NamedReads:
    """Call it with a tool's name."""

    def __init__(self, given: Reads) -> None:
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise Misuse(f"reads must be a list of names, patterns or functions, not {given!r}")
        self._entries = [(_name(entry), entry) for entry in given]
        self.names = [name for name, _ in self._entries]
        self._patterns = set(self.names)

    def __call__(self, tool: str) -> bool:
        return any(matches_tool(pattern, tool) for pattern in tuple(self._patterns))

    def match(self, tools: Sequence[AgentTool], *, are_all: bool) -> None:
        """Learn the other names of the tools that are meant. If these `are_all`, each entry must name one."""
        for name, entry in self._entries:
            found = [tool for tool in tools if _is_meant(tool, name, entry)]
            self._patterns |= {tool.remote.tool if tool.remote else tool.name for tool in found}
            if are_all and not found:
                hint = suggestion(name, [tool.name for tool in tools])
                raise Misuse(f"reads names '{visible(name)}', which is no tool of the agent{hint}")


def _name(entry: Any) -> str:
    names = (getattr(entry, field, None) for field in ("name", "tool_name", "__name__"))
    name = entry if isinstance(entry, str) else next((name for name in names if isinstance(name, str)), "")
    if not name:
        raise Misuse(f"reads takes names, patterns, functions and tools, not {entry!r}")
    return name


def _is_meant(tool: AgentTool, name: str, entry: Any) -> bool:
    if matches_tool(name, tool.name) or (tool.remote and matches_tool(name, tool.remote.tool)):
        return True
    return callable(entry) and any(inspect.unwrap(own) == inspect.unwrap(entry) for own in tool.functions if own)
