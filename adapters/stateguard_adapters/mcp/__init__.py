"""Guard MCP servers: their manifests, their launch, and the state behind their tools."""
