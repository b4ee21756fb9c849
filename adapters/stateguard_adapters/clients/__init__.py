"""The config files of MCP clients: find them, and put the proxy in front of their servers."""
