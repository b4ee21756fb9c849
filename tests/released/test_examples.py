"""Every example in the docs of a release still runs with the present code."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stateguard.tools import Rules
from tests.docs.test_snippets import BLOCK, check_checkout_commands
from tests.support.frameworks.environments import python_of
from tests.support.programs import ROOT, reference_server

#: A release's own tests of its examples. They import the present package, since that is the one installed.
SNIPPETS = "docs/test_snippets.py::test_the_snippets_of_a_page_work"
ADDED_AGENT = "adapters/hooks/test_added_agent.py"
FRAMEWORKS = "adapters/frameworks/test_other_environments.py::test_the_example_of_a_page_runs"


def blocks(*pages):
    """The language, the rest of the opening line, and the code of each fenced block."""
    return [block[1:] for page in pages for block in BLOCK.findall(page.read_text())]


@pytest.fixture
def old_blocks(old_source):
    return blocks(old_source / "README.md", *sorted((old_source / "docs").rglob("*.md")))


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("release", "test"),
    [("0.1", SNIPPETS), ("0.2", SNIPPETS), ("0.2", ADDED_AGENT), ("0.2", FRAMEWORKS)],
    ids=["0.1-snippets", "0.2-snippets", "0.2-added agent", "0.2-frameworks"],
    indirect=["release"],
)
def test_its_own_tests_of_its_examples_pass(test, new, old_source, tmp_path):
    # What is missing would be skipped unseen in the inner run, so it is asked for here.
    reference_server("memory")
    for environment in ("sdks", "crewai", "litellm") if test == FRAMEWORKS else ():
        python_of(environment)
    # The fixtures of the hooks' tests use private modules, and the added agent needs none of them.
    options = ["-p", "no:cacheprovider", "--basetemp", tmp_path / "run", *["--noconftest"] * (test == ADDED_AGENT)]
    printed = new.run(sys.executable, "-m", "pytest", *options, f"{old_source}/tests/{test}")
    assert "skipped" not in printed.splitlines()[-1]


def test_its_example_programs_are_still_refused_and_then_keep_both_changes(new, old_source, old_blocks):
    shown = "".join(code for _, info, code in old_blocks if "checkout" in info)
    commands = re.findall(r"^python (examples/\S+)(.*)", shown, re.MULTILINE)
    assert commands
    for program, arguments in commands:
        printed = new.run(sys.executable, old_source / program, *arguments.split())
        assert "stateguard refused" in printed
        assert printed.endswith(("size: large\ncolour: red\n\n", "echo by a person\necho by the agent\n\n"))


def test_its_extras_make_targets_and_example_programs_are_still_there(old_blocks):
    commands = [code for _, info, code in old_blocks if "checkout" in info]
    assert commands
    for code in commands:
        check_checkout_commands(code)


def test_its_rules_still_load(old_blocks):
    rules = [code for language, _, code in old_blocks if language == "toml" and "[project." not in code]
    assert rules
    for code in rules:
        Rules.parse(code)


def test_its_deployment_scripts_are_among_those_that_are_run_today(old_source):
    """tests/adapters/mcp/http/test_deployment_page.py runs those of the present page."""
    was, now = (
        {code for language, info, code in blocks(root / "docs/deployment.md") if language == "sh" and "title" in info}
        for root in (old_source, ROOT)
    )
    assert was and was <= now


@pytest.mark.parametrize("release", ["0.2"], indirect=True)
@pytest.mark.parametrize("name", ["mcp-server", "framework"])
def test_its_walkthrough_still_refuses_and_ends_as_it_says(name, old_source):
    """The wording of a refusal is no promise, so only its opening and the last line of each output are compared."""
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    printed, refusals = None, 0
    for language, info, code in blocks(old_source / f"docs/start/{name}.md"):
        if title := re.search(r'title="(.*)"', info):
            Path(title[1]).write_text(code)
        elif language == "sh" and code.startswith("python agent.py"):
            printed = subprocess.check_output(code, shell=True, env=environment, text=True)
        elif language == "text" and printed:
            assert printed.strip().splitlines()[-1] == code.strip().splitlines()[-1]
            assert printed.count("stateguard refused") == code.count("stateguard refused")
            printed, refusals = None, refusals + code.count("stateguard refused")
    assert refusals == 1
