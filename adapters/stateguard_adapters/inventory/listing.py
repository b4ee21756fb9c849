"""Find an agent's tools, in whichever framework it is, and list them. No model and no tool is called."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

from stateguard import Misuse
from stateguard.adapter import matches_tool, submit, suggestion, visible
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.integration import FoundAgent, Framework, Integration
from stateguard_adapters.inventory.statuses import statuses

#: By the package that defines an agent's class, our module whose `agents_in` lists it.
_LISTERS = {
    "agents": "openai_agents.protection",
    "claude_agent_sdk": "claude_agent_sdk.protection",
    "crewai": "crewai.protection",
    "google.adk": "google_adk.plugin",
    "langgraph": "langchain.middleware",
    "pydantic_ai": "pydantic_ai.capability",
    "strands": "strands.plugin",
}


class ListedTool(NamedTuple):
    """One tool. `status` is `read`, `guarded`, `exempt` (it writes, and needs no guard) or `unguarded`."""

    #: Empty unless the listing has several agents.
    agent: str
    name: str
    status: str
    #: What guards it, or why nothing does.
    detail: str


@dataclass(frozen=True)
class Inventory:
    """The tools of an agent. Its text is a table."""

    tools: Sequence[ListedTool]

    def __str__(self) -> str:
        names = [visible(f"{tool.agent}: {tool.name}" if tool.agent else tool.name) for tool in self.tools]
        width = max(map(len, names), default=0)
        rows = zip(names, self.tools, strict=True)
        return "\n".join(f"{name:{width}}  {tool.status:9}  {visible(tool.detail)}" for name, tool in rows)

    def assert_guarded(self, *, allow: Iterable[str] = ()) -> None:
        """Raise `AssertionError` if a tool may write and nothing guards it. `allow` takes names or patterns."""
        __tracebackhide__ = True
        patterns, names = [allow] if isinstance(allow, str) else list(allow), [tool.name for tool in self.tools]
        if not names:
            raise AssertionError("the agent has no tools, so nothing was checked")
        for pattern in patterns:
            if not any(matches_tool(pattern, name) for name in names):
                raise Misuse(
                    f"allow names '{visible(pattern)}', which is no tool of the agent{suggestion(pattern, names)}"
                )
        gaps = [
            tool
            for tool in self.tools
            if tool.status == "unguarded" and not any(matches_tool(pattern, tool.name) for pattern in patterns)
        ]
        if gaps:
            raise AssertionError(f"nothing guards {len(gaps)} of {len(names)} tools:\n{Inventory(gaps)}")


def inventory(agent: Any, *, context: object = None) -> Inventory:
    """Say what guards each tool. MCP servers are asked for their lists; no model and no tool is called.

    `context` is the `deps` or context of a run, for toolsets that need one.
    """
    return submit(lambda: asyncio.run(ainventory(agent, context=context))).result()


async def ainventory(agent: Any, *, context: object = None) -> Inventory:
    """The async twin, for an agent whose MCP servers are connected on the present event loop."""
    agents, listed = await _agents_in(agent, context), []
    for found in agents:
        name = found.name if len(agents) > 1 else ""
        pairs = zip(found.tools, await statuses(found.integration, found.tools), strict=True)
        listed += [ListedTool(name, tool.name, *status) for tool, status in pairs]
    return Inventory(listed)


async def _agents_in(target: Any, context: object) -> list[FoundAgent]:
    """An agent, and those that it can hand its work to."""
    if isinstance(target, list | tuple):
        tools = [AgentTool(_name(tool), functions=[getattr(tool, "forward", tool)]) for tool in target]
        return [FoundAgent("", Integration(Framework("python"), mcp=False), tools)]
    for kind in type(target).__mro__:
        for package, lister in _LISTERS.items():
            if f"{kind.__module__}.".startswith(f"{package}."):
                return list(await import_module(f"stateguard_adapters.{lister}").agents_in(target, context))
    raise Misuse(f"expected an agent of a supported framework, or a list of functions, not {type(target).__name__}")


def _name(tool: Any) -> str:
    return str(getattr(tool, "name", None) or getattr(tool, "__name__", tool))
