"""An MCP server that changes on cue. The server process imports only the standard library."""
