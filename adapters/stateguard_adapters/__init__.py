"""Adapters that bring files, MCP servers, agent frameworks and hooks to the stateguard core."""
