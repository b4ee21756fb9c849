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
    """Call it with a tool's name to learn whether that is one of them."""

    def __init__(self, given: Reads) -> None:
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise Misuse(f"reads must be a list of names, patterns or functions, not {given!r}")
        self._entries = [(_name(entry), entry) for entry in given]
        self.names = [name for name, _ in self._entries]
        #: The names for which `match` has found no tool so far.
        self.unmatched = set(self.names)
        self._patterns = frozenset(self.names)

    def __call__(self, tool: str) -> bool:
        return any(matches_tool(pattern, tool) for pattern in self._patterns)

    def match(self, tools: Sequence[AgentTool]) -> None:
        """Learn which of these tools are meant, and by what other names they go."""
        for name, entry in self._entries:
            if found := [tool for tool in tools if _is_meant(tool, name, entry)]:
                self._patterns |= {tool.remote.tool if tool.remote else tool.name for tool in found}
                self.unmatched.discard(name)

    def require_among(self, tools: Sequence[AgentTool], owner: str = "the agent") -> None:
        """Raise `Misuse` for a name that has matched no tool, now that the last of them are known."""
        self.match(tools)
        if name := next((name for name in self.names if name in self.unmatched), None):
            hint = suggestion(name, [tool.remote.tool if tool.remote else tool.name for tool in tools])
            raise Misuse(f"reads names '{visible(name)}', which is no tool of {owner}{hint}")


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
