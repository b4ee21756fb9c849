"""Guard a client or a server of the official MCP SDK in its own process, with the proxy's decisions."""

from stateguard_adapters.mcp.sdk.client import guard_client
from stateguard_adapters.mcp.sdk.server import guard_server

__all__ = ["guard_client", "guard_server"]
