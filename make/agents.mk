# Claude Code, Codex and Gemini CLI, driven by a scripted model. They take about 1 GB, so `make test` leaves them out.
.PHONY: test-agents

.tools/agents/.ready: make/agents.mk
	npm install --silent --no-audit --no-fund --prefix .tools/agents \
		@anthropic-ai/claude-code@2.1.358 \
		@openai/codex@0.177.3 \
		@google/gemini-cli@0.72.0
	touch $@

# In a network namespace with only loopback, so that they can reach nothing but the scripted model.
test-agents: $(VENV) .tools/agents/.ready
	unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh \
		$(BIN)/pytest tests/agents/real_agents.py $(PYTEST_ARGS)
