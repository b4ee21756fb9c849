"""Jobs of the MCP proxy, and of the commands that set it up."""

import json
from pathlib import Path

from benchmarks.growth.jobs import job, running
from stateguard_adapters.mcp.wire.messages import from_server


@job("Parse an MCP message", 5000, "items")
def _(size):
    items = [{"id": number, "title": "x" * 100, "tags": ["a", "b"]} for number in range(size)]
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"structuredContent": {"items": items}}}).encode()
    return lambda: from_server(message)


@job("Wrap and unwrap a JSON config", 10, "servers")
def _(size):
    servers = {f"s{number}": {"command": "npx", "args": ["-y", f"s{number}"]} for number in range(size)}
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers}, indent=2))
    return running(["wrap", "mcp.json", "--yes"], ["unwrap", "mcp.json", "--yes"])


@job("Wrap and unwrap a TOML config", 5, "servers")
def _(size):
    Path("config.toml").write_text(
        "".join(f'[mcp_servers.s{n}]\ncommand = "npx"\nargs = ["-y"]\n' for n in range(size))
    )
    return running(["wrap", "config.toml", "--yes"], ["unwrap", "config.toml", "--yes"])
