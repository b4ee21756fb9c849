# Every target sets up what it needs: Python packages in .venv, outside programs in .tools.
PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/.ready
PYTEST_ARGS ?=
# One worker for each core. `make test WORKERS=0` runs the tests in one process, for a debugger.
WORKERS ?= logical
PYTEST = $(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal

# The tests that start no server and need no outside program.
QUICK := tests/core tests/rules tests/tools tests/adapters/records tests/test_public_names.py tests/test_imports.py
# The code that decides and does no I/O. `make coverage` fails unless the tests take each of its branches.
PURE := $(addprefix src/stateguard/core/,canonical.py compare.py diff.py snapshot.py) \
	$(addprefix src/stateguard/tools/,beliefs.py edits.py entry.py shown_fields.py verdict.py) \
	$(addprefix adapters/stateguard_adapters/records/,replies/digests.py judging/conditions.py judging/judge.py judging/moving.py)

.DEFAULT_GOAL := test
.PHONY: demo test test-quick coverage tools lint docs clean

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
	$(PYTEST) $(PYTEST_ARGS)

test-quick: $(VENV)
	$(PYTEST) $(QUICK) -k "not postgresql" $(PYTEST_ARGS)

# Only the tests' own processes are measured: measuring each proxy and hook that they start would be far slower.
coverage: tools
	$(PYTEST) --cov=src --cov=adapters --cov-branch --cov-report=term:skip-covered $(PYTEST_ARGS)
	$(BIN)/python -m coverage report --show-missing --fail-under=100 $(PURE)

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)
	$(BIN)/python -m tests.docs.command_reference

clean:
	rm -rf .venv .tools dist .coverage
