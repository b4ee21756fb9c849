# The reference MCP servers. Without npm their tests skip, except in CI.
TEST_TOOLS += .tools/git-server/.ready $(if $(shell command -v npm),.tools/servers/.ready)

.tools/servers/.ready: make/servers.mk
	npm install --silent --no-audit --no-fund --prefix .tools/servers \
		@modelcontextprotocol/server-filesystem@2026.8.31 \
		@modelcontextprotocol/server-everything@2026.8.31 \
		@modelcontextprotocol/server-memory@2026.8.31
	touch $@

.tools/git-server/.ready: make/servers.mk
	$(PYTHON) -m venv .tools/git-server
	.tools/git-server/bin/pip install --quiet mcp-server-git==2026.10.19
	touch $@
