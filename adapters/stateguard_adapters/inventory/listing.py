"""List each tool of an agent with what guards it: `print(inventory(agent))`, `inventory(agent).assert_guarded()`."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from stateguard import Misuse
from stateguard.adapter import matches_tool, submit, suggestion, visible
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.functions.declarations import Declared, declared_on, require_no_bypass
from stateguard_adapters.frameworks.integration import Integration
from stateguard_adapters.frameworks.mcp.clients import listed
from stateguard_adapters.inventory.collecting import Found, collect
from stateguard_adapters.records.calls import roles
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.repeating import kind_of
from stateguard_adapters.records.reports import coverage

_UNDECLARED = "no @depends and no rule; if it only reads, give it @shows or name it in reads=[...]"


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
    agents = await collect(agent, context)
    tools = []
    for found in agents:
        inferred = await _inferred(found.integration, found.tools) if found.integration else {}
        for tool in found.tools:
            tools.append(ListedTool(found.name * (len(agents) > 1), tool.name, *_judged(found, tool, inferred)))
    return Inventory(tools)


def _judged(found: Found, tool: AgentTool, inferred: Mapping[str, tuple[str, str]]) -> tuple[str, str]:
    if (integration := found.integration) is None:
        return "unguarded", "the agent has no stateguard integration"
    if declared := declared_on(tool.functions):
        return _of_declarations(declared[1], anything_shows=any(_shows(integration, each) for each in found.tools))
    require_no_bypass(tool.functions)
    rule = integration.rule(tool)[2] or {}
    if integration.names_files(tool):
        return _of_rule(rule, tool)
    if tool.built_in:
        return "read" if tool.read_only else "guarded", tool.built_in
    if tool.name in inferred:
        return inferred[tool.name]
    if integration.only_reads(tool):
        return "read", "marked as read-only"
    if rule.get("depends") == []:
        return "exempt", "a rule says that it needs no guard"
    return "unguarded", "its server is left to a proxy (mcp=False)" if tool.remote else _UNDECLARED


def _shows(integration: Integration, tool: AgentTool) -> bool:
    declared = declared_on(tool.functions)
    return bool(declared[1].shows if declared else tool.built_in or (integration.rule(tool)[2] or {}).get("shows"))


def _of_declarations(declared: Declared, *, anything_shows: bool) -> tuple[str, str]:
    targets = [item.target for item in declared.depends] or [item.target for item in declared.shows]
    for target in targets:
        if target.names_an_id:
            return "unguarded", f"it takes '{target}' for the path of a file; a record needs a Value"
    if not declared.depends:
        return "read", f"@shows {', '.join(map(str, targets))}"
    if all(item.effect == "incidental" for item in declared.depends):
        return "exempt", "@depends says that it changes things only in passing"
    if not anything_shows and any(item.effect != "use" for item in declared.depends):
        return "unguarded", "it has @depends, but no tool has @shows, so no read is remembered"
    return "guarded", "@depends " + ", ".join(f"{item.target} ({item.effect})" for item in declared.depends)


def _of_rule(rule: Mapping[str, Any], tool: AgentTool) -> tuple[str, str]:
    items = [item for item in rule.get("depends") or rule["shows"] if "file" in item] or rule["shows"]
    known = tool.schema.get("properties")
    for name in (item["file"].partition(".")[0].removesuffix("[]") for item in items):
        if known and name not in known:
            return "unguarded", f"its rule names '{name}', which is no argument of it{suggestion(name, known)}"
    paths = ", ".join(item["file"] for item in items)
    return ("guarded", f"rule: depends on {paths}") if rule.get("depends") else ("read", f"rule: shows {paths}")


async def _inferred(integration: Integration, tools: Sequence[AgentTool]) -> dict[str, tuple[str, str]]:
    """What the guard of server state makes of the tools of each MCP server, and of the Python tools."""
    rules = integration.guard.rules
    integration.reads.match(tools, are_all=False)
    verdicts: dict[str, tuple[str, str]] = {}
    if plain := integration.plain(tools):
        covers = dict(_covers(integration.functions.catalog(integration.shared_tools | plain)))
        verdicts |= {name: covers[name] for name in plain}
    servers: dict[str, dict[str, tuple[str, str]]] = {}
    for tool in tools:
        if tool.remote and (integration.mcp or tool.remote.is_proxied):
            name = tool.remote.pin_name(integration.framework)
            if name not in servers:
                servers[name] = dict(
                    _covers(
                        Catalog(
                            rules, name.partition("@")[0], *await listed(tool.remote), is_named_read=integration.reads
                        )
                    )
                )
            verdicts[tool.name] = servers[name].get(tool.remote.tool, ("unguarded", "its server no longer lists it"))
    return verdicts


def _covers(catalog: Catalog) -> Iterator[tuple[str, tuple[str, str]]]:
    """A tool with several operations is listed by the least guarded."""
    writes = coverage.writes(catalog)
    for tool in catalog.tools:
        own = [cover for cover in writes if cover.tool == tool]
        if gap := next((cover for cover in own if cover.is_a_gap), None):
            yield tool, ("unguarded", f"{gap.operation}: {gap.why}" if gap.operation else gap.why)
        elif guarded := [cover for cover in own if cover.cover != "unguarded"]:
            reads = ", ".join(dict.fromkeys(read for cover in guarded for read in cover.guarded_by))
            proviso = "".join(f"; {cover.why}" for cover in guarded[:1] if cover.cover == "conditional")
            yield tool, ("guarded", f"{guarded[0].source}: repeats {reads}{proviso}")
        elif own:
            yield tool, ("exempt", own[0].why)
        elif why := next((kind.why for call in roles.operations(catalog, tool) if (kind := kind_of(call)).why), ""):
            yield tool, ("read", f"it is not repeated, as {why}")
        else:
            yield tool, ("read", "its replies are remembered")
