"""Put the proxy in front of the MCP servers that Claude Code connects to by itself, in its own process."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

from stateguard import Misuse
from stateguard.adapter import parse_json, read_text
from stateguard_adapters.claude_agent_sdk.sessions import full_name
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.integration import Integration
from stateguard_adapters.frameworks.mcp.clients import listed
from stateguard_adapters.frameworks.mcp.remote import Remote, SessionJob, is_proxied, pin_name


def servers_in(given: object, folder: object) -> Mapping[str, Any]:
    """The `mcp_servers` option, which may also be a file or JSON text."""
    if isinstance(given, Mapping):
        return given
    text, source = str(given), "mcp_servers"
    if not text.lstrip().startswith("{"):
        text = read_text(source := os.path.join(str(folder or ""), text), "MCP configuration")
    data = parse_json(text, source)
    if not isinstance(servers := data.get("mcpServers") if isinstance(data, dict) else None, dict):
        raise Misuse(f"{source}: expected an object with 'mcpServers'")
    return servers


def proxied(name: str, config: Mapping[str, Any], integration: Integration) -> Mapping[str, Any]:
    """The same server behind the proxy."""
    if is_proxied(config):
        return config
    guard = integration.guard
    words = ["-P", "-m", "stateguard", "proxy", "--name", pin_name(integration.framework.name, name, config)]
    words += ["--rules", guard.rules.path] if guard.rules.path else []
    words += ["--observe"] if guard.referee.mode == "observe" else []
    variables = dict(config.get("env", {}))
    if "command" in config:
        words += ["--", config["command"], *config.get("args", ())]
    elif config.get("type") == "http" and not config.keys() & {"headersHelper", "oauth"}:
        words += ["--url", config["url"]]
        for number, (header, value) in enumerate(config.get("headers", {}).items()):
            variables[variable := f"STATEGUARD_HEADER_{number}"] = value
            words += ["--header-env", f"{header}={variable}"]
    else:
        raise Misuse(
            f"the MCP server {name!r} cannot be guarded: it needs a command, or the type 'http' with plain headers. "
            "To use it unguarded, add it to `mcp_servers` after `protect`"
        )
    rest = {key: value for key, value in config.items() if key not in ("url", "headers")}
    return {**rest, "type": "stdio", "command": sys.executable, "args": words, "env": variables}


async def tools_behind_proxy(name: str, config: Mapping[str, Any], folder: Any) -> list[AgentTool]:
    """Start a server's proxy to ask for its tools."""
    from mcp import ClientSession, StdioServerParameters, stdio_client

    variables = {**os.environ, **config.get("env", {})}
    launch = StdioServerParameters(command=config["command"], args=config["args"], env=variables, cwd=folder)

    async def visit(job: SessionJob) -> Any:
        async with stdio_client(launch) as streams, ClientSession(*streams) as session:
            await session.initialize()
            return await job(session)

    tools, _ = await listed(Remote("", visit))
    return [AgentTool(full_name(name, tool), remote=Remote(tool, visit, name, config)) for tool in tools]
