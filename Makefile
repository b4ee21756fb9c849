# Every target sets up what it needs: Python packages in .venv, outside programs in .tools.
PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/.ready
PYTEST_ARGS ?=

.DEFAULT_GOAL := test
.PHONY: demo test tools lint docs clean

# Each file adds its outside programs to TEST_TOOLS, or brings a target of its own.
TEST_TOOLS :=
include $(wildcard make/*.mk)

$(VENV): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

.tools/demo/.ready: pyproject.toml
	$(PYTHON) -m venv .tools/demo
	.tools/demo/bin/pip install --quiet -e .
	touch $@

demo: .tools/demo/.ready
	.tools/demo/bin/stateguard demo

tools: $(VENV) $(TEST_TOOLS)

test: tools
	$(BIN)/pytest $(PYTEST_ARGS)

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)
	$(BIN)/python -m tests.docs.command_reference

clean:
	rm -rf .venv .tools dist
