"""Say what guards each tool of an agent, or why nothing does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from stateguard.adapter import suggestion
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.functions.declarations import Declared, declared_on, require_no_bypass
from stateguard_adapters.frameworks.integration import Integration, Rule, names_files
from stateguard_adapters.frameworks.mcp.clients import listed
from stateguard_adapters.records.calls import roles
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.repeating import kind_of
from stateguard_adapters.records.reports import coverage

#: The `status` and the `detail` of a `ListedTool`.
Status = tuple[str, str]

_UNDECLARED = "no @depends and no rule; if it only reads, give it @shows or name it in reads=[...]"


async def statuses(integration: Integration | None, tools: Sequence[AgentTool]) -> list[Status]:
    """The status of each of one agent's tools. Its MCP servers are asked for their lists."""
    if integration is None:
        return [("unguarded", "the agent has no stateguard integration") for _ in tools]
    integration.reads.match(tools)
    inferred = await _inferred(integration, tools)
    anything_shows = any(tool.built_in or integration.shows_resources(tool) for tool in tools)
    return [_status(integration, tool, inferred.get(tool.name), anything_shows=anything_shows) for tool in tools]


def _status(integration: Integration, tool: AgentTool, inferred: Status | None, *, anything_shows: bool) -> Status:
    if declared := declared_on(tool.functions):
        return _of_declarations(declared, anything_shows=anything_shows)
    require_no_bypass(tool.functions)
    if names_files(rule := integration.rule(tool)[2]):
        return _of_rule(rule, tool)
    if tool.built_in:
        return "read" if tool.read_only else "guarded", tool.built_in
    if inferred:
        return inferred
    if rule.get("read_only", tool.read_only) or integration.reads(tool.name):
        return "read", "marked as read-only"
    if rule.get("depends") == []:
        return "exempt", "a rule says that it needs no guard"
    return "unguarded", "its server is left to a proxy (mcp=False)" if tool.remote else _UNDECLARED


def _of_declarations(declared: Declared, *, anything_shows: bool) -> Status:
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


def _of_rule(rule: Rule, tool: AgentTool) -> Status:
    items = [item for item in rule.get("depends") or rule["shows"] if "file" in item] or rule["shows"]
    known = tool.schema().get("properties")
    for name in (item["file"].partition(".")[0].removesuffix("[]") for item in items):
        if known and name not in known:
            return "unguarded", f"its rule names '{name}', which is no argument of it{suggestion(name, known)}"
    paths = ", ".join(item["file"] for item in items)
    return ("guarded", f"rule: depends on {paths}") if rule.get("depends") else ("read", f"rule: shows {paths}")


async def _inferred(integration: Integration, tools: Sequence[AgentTool]) -> dict[str, Status]:
    """What the guard of records makes of the plain tools, and of the tools of each MCP server."""
    found: dict[str, Status] = {}
    if plain := integration.plain(tools):
        covers = dict(_covers(integration.catalog(integration.shared_tools | plain)))
        found |= {name: covers[name] for name in plain}
    servers: dict[str, dict[str, Status]] = {}
    for tool in tools:
        if tool.remote and (integration.mcp or tool.remote.is_proxied):
            name = tool.remote.pin_name(integration.framework.name)
            if name not in servers:
                rules, server = integration.guard.rules, name.partition("@")[0]
                catalog = Catalog(rules, server, *await listed(tool.remote), is_named_read=integration.reads)
                servers[name] = dict(_covers(catalog))
            found[tool.name] = servers[name].get(tool.remote.tool, ("unguarded", "its server no longer lists it"))
    return found


def _covers(catalog: Catalog) -> Iterator[tuple[str, Status]]:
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
