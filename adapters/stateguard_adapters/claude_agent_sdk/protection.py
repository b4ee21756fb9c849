"""`protect`: give each kind of tool in the options its guard."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Unpack

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

from stateguard import Misuse
from stateguard.tools import ToolGuard
from stateguard_adapters.claude_agent_sdk.built_in import file_tools, hooks_and_variables
from stateguard_adapters.claude_agent_sdk.lost_reads import LostReads
from stateguard_adapters.claude_agent_sdk.outside_servers import proxied, servers_in, tools_behind_proxy
from stateguard_adapters.claude_agent_sdk.own_servers import CLAUDE_AGENT_SDK, OwnServers, own_servers_of
from stateguard_adapters.claude_agent_sdk.sessions import full_name
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.integration import FoundAgent, Framework, Integration, Options
from stateguard_adapters.frameworks.mcp.remote import is_proxied, pin_name

_FRAMEWORK = Framework("claude-agent-sdk")
_ASKING = {"PreToolUse", "PermissionRequest"}


def protect(
    options: ClaudeAgentOptions, guard: ToolGuard | None = None, **settings: Unpack[Options]
) -> ClaudeAgentOptions:
    """A copy of the options in which the built-in tools, your own and those of MCP servers are guarded.

    The settings are `reads`, `store`, `root` and `mcp`. The first three and `guard` are for your own tools.
    `mcp=False` leaves the servers that run outside this process as they are.
    """
    if not isinstance(options, ClaudeAgentOptions):
        raise Misuse(f"protect takes a ClaudeAgentOptions, not {type(options).__name__}")
    CLAUDE_AGENT_SDK.require()
    if own_servers_of(options):
        return options
    integration = Integration(_FRAMEWORK, guard, **settings)
    theirs = options.hooks or {}
    may_ask = options.can_use_tool or options.permission_prompt_tool_name or theirs.keys() & _ASKING
    own = OwnServers(integration, may_ask=bool(may_ask))
    hooks, variables = hooks_and_variables(options)
    servers = dict(servers_in(options.mcp_servers, options.cwd))
    for name, config in servers.items():
        if config.get("type") == "sdk":
            servers[name] = own.guarded(name, config)
        elif integration.mcp:
            servers[name] = proxied(name, config, integration)
            lost = LostReads(integration.guard, name, pin_name(_FRAMEWORK.name, name, config))
            hooks["PreToolUse"].append(HookMatcher(f"^{lost.prefix}", [lost.before_tool], on_failure="block"))
    integration.set_up(own.tools.values())
    hooks["PreToolUse"].append(HookMatcher("^mcp__", [own.before_tool], on_failure="block"))
    hooks["PostToolBatch"].append(HookMatcher(None, [own.after_turn]))
    merged = {event: [*hooks.get(event, ()), *theirs.get(event, ())] for event in {*hooks, *theirs}}
    return replace(options, mcp_servers=servers, hooks=merged, env={**variables, **options.env})


async def agents_in(options: Any, context: object) -> list[FoundAgent]:
    """The tools that some options give Claude Code, for the inventory."""
    own = own_servers_of(options)
    tools = [*file_tools(options), *(own.tools.values() if own else ())]
    for name, config in servers_in(options.mcp_servers, options.cwd).items():
        if config.get("type") != "sdk" and is_proxied(config):
            tools += await tools_behind_proxy(name, config, options.cwd)
        elif not any(tool.server == name for tool in tools):
            tools.append(AgentTool(full_name(name, "") + "*"))
    return [FoundAgent("", own.integration if own else None, tools)]
