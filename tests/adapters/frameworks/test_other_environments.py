"""Run the shared tests, and the docs' examples, for the frameworks that have an environment of their own.

The slow frameworks run a selection here. `make test-frameworks` runs everything.
"""

import os
import re
import subprocess

import pytest

from tests.support.frameworks.environments import on_loopback, python_of, variables
from tests.support.programs import ROOT

HERE = "tests/adapters/frameworks"
SHARED = [f"{HERE}/test_{name}.py" for name in ("scenarios", "mcp_clients", "record_tools", "refunds", "inventory")]
# Each conversation with the Claude Agent SDK starts Claude Code.
CLAUDE = """claude_agent_sdk_checks or of_a_record_during_approval or (test_an_edit_during_approval_is_kept and stream)
    or (one_line_guards and async) or (identical_refunds and not unread)
    or each_tool_is_listed or of_an_mcp_server_are_listed"""
RUNS = {
    "claude_agent_sdk": ("sdks", [*SHARED, f"{HERE}/elsewhere/claude_agent_sdk_checks.py"], CLAUDE),
    "crewai": ("crewai", [*SHARED, f"{HERE}/elsewhere/crewai_checks.py"], ""),
    "google_adk": ("sdks", [*SHARED, f"{HERE}/elsewhere/google_adk_checks.py"], ""),
    "litellm": ("litellm", [f"{HERE}/elsewhere/litellm_checks.py"], ""),
    "smolagents": ("sdks", [f"{HERE}/elsewhere/smolagents_checks.py"], ""),
    "strands": ("sdks", [*SHARED, f"{HERE}/elsewhere/strands_checks.py"], ""),
}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", RUNS)
def test_in_its_own_environment(name, tmp_path):
    environment, files, selection = RUNS[name]
    selection = "" if os.environ.get("TEST_EVERY_SCENARIO") else " ".join(selection.split())
    options = [
        "-q",
        "--timeout=900",
        "--tb=short",
        "--disable-warnings",
        "-p",
        "no:cacheprovider",
        f"--basetemp={tmp_path}/t",
    ]
    command = on_loopback(python_of(environment), "-m", "pytest", *options, "-k", selection, *files)
    done = subprocess.run(command, cwd=ROOT, env=variables(TEST_FRAMEWORKS=name), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("environment", "examples"),
    [
        ("sdks", "with_claude_agent_sdk, with_google_adk, with_strands"),
        ("crewai", "with_crewai"),
        ("litellm", "guarding"),
    ],
    ids=["sdks", "crewai", "litellm"],
)
def test_the_examples_in_the_docs_run(environment, examples, tmp_path):
    page = (ROOT / "docs/integrations.md").read_text()
    for name, code in re.findall(r'^```python title="(.*?)"\n(.*?)^```', page, re.MULTILINE | re.DOTALL):
        (tmp_path / name).write_text(code)
    (tmp_path / "example.py").write_text(f"import {examples}")
    keys = {"OPENAI_API_KEY": "dummy", "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
    command = on_loopback(python_of(environment), "example.py")
    done = subprocess.run(command, env=variables(**keys), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
