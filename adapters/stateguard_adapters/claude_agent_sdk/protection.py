"""The Claude Agent SDK: `options = protect(ClaudeAgentOptions(...))`."""

from __future__ import annotations

from dataclasses import replace

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

from stateguard import Misuse
from stateguard.tools import ToolGuard
from stateguard_adapters.claude_agent_sdk.built_in import hooks_and_variables
from stateguard_adapters.claude_agent_sdk.outside_servers import proxied, servers_in
from stateguard_adapters.claude_agent_sdk.own_servers import OwnServers, own_servers_of
from stateguard_adapters.frameworks.frame import StoreUrl
from stateguard_adapters.frameworks.integration import Integration, Root
from stateguard_adapters.frameworks.named_reads import Reads
from stateguard_adapters.frameworks.releases import require_release

_ASKING = {"PreToolUse", "PermissionRequest"}


def protect(
    options: ClaudeAgentOptions,
    guard: ToolGuard | None = None,
    *,
    reads: Reads = (),
    store: StoreUrl = None,
    root: Root = None,
    mcp: bool = True,
) -> ClaudeAgentOptions:
    """A copy of the options in which the built-in tools, your own and those of MCP servers are guarded.

    `reads` names the tools that only read, where their names do not say so. `store` is the URL of another store.
    `guard` and `root`, the folder in which a rule's relative paths start, are for your own tools. `mcp=False`
    leaves the servers that run outside this process as they are.
    """
    if not isinstance(options, ClaudeAgentOptions):
        raise Misuse(f"protect takes a ClaudeAgentOptions, not {type(options).__name__}")
    require_release("claude-agent-sdk")
    if own_servers_of(options):
        return options
    integration = Integration("claude-agent-sdk", guard, root, mcp, reads, store)
    theirs = options.hooks or {}
    may_ask = options.can_use_tool or options.permission_prompt_tool_name or theirs.keys() & _ASKING
    own = OwnServers(integration, may_ask=bool(may_ask))
    servers = {}
    for name, config in servers_in(options.mcp_servers, options.cwd).items():
        if config.get("type") == "sdk":
            servers[name] = own.guarded(name, config)
        else:
            servers[name] = proxied(name, config, integration) if mcp else config
    integration.set_up(own.tools.values())
    hooks, variables = hooks_and_variables(options)
    hooks["PreToolUse"].append(HookMatcher("^mcp__", [own.before_tool], on_failure="block"))
    hooks["PostToolBatch"].append(HookMatcher(None, [own.after_turn]))
    merged = {event: [*hooks.get(event, ()), *theirs.get(event, ())] for event in {*hooks, *theirs}}
    return replace(options, mcp_servers=servers, hooks=merged, env={**variables, **options.env})
