# The official MCP conformance suite, the Node.js that it needs, and the Python SDK's server that passes it.
# Without npm its test skips, except in CI.
TEST_TOOLS += $(if $(shell command -v npm),.tools/conformance/.ready)
CONFORMANCE_SDK := 2.4.1

.tools/conformance/.ready: make/conformance.mk | $(VENV)
	npm install --silent --no-audit --no-fund --prefix .tools/conformance \
		node@22.22.0 \
		@modelcontextprotocol/conformance@0.2.0-alpha.12
	$(BIN)/pip download --quiet --no-deps --no-binary mcp --dest .tools/conformance mcp==$(CONFORMANCE_SDK)
	tar -xzf .tools/conformance/mcp-$(CONFORMANCE_SDK).tar.gz -C .tools/conformance --strip-components 3 \
		mcp-$(CONFORMANCE_SDK)/examples/servers/everything-server
	touch $@
