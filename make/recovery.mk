# 500 generated destructive commands, and 200 calls of each agent, alone and beside a person. SEED chooses other ones.
.PHONY: test-recovery
SEED ?= 1

test-recovery: $(VENV)
	STATEGUARD_FULL_TRIALS=1 STATEGUARD_SEED=$(SEED) $(BIN)/pytest -q tests/adapters/hooks/workspace/test_trials.py
