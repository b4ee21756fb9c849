"""The last lines of a run that had to skip tests."""

import os
import subprocess
import sys

from tests.support.programs import ROOT
from tests.support.skips import steps_to_install

TESTS = """
import pytest
from tests.support.programs import TOOLS, program, unavailable

@pytest.mark.parametrize("name", ["bwrap", "bwrap", "git", TOOLS / "absent/bin/server"])
def test_a_program(name):
    program(name)

def test_the_machine():
    unavailable("there is no tmpfs")

def test_what_does_not_apply():
    pytest.skip("it has no such feature")
"""


def test_they_name_each_cause_and_one_command(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.conftest", "-p", "no:cacheprovider", tmp_path]
    environment = os.environ | {"CI": "", "PATH": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-5:] == [
        f"1 skipped: {ROOT}/.tools/absent/bin/server is not installed",
        "2 skipped: bwrap is not installed",
        "1 skipped: git is not installed",
        "1 skipped: there is no tmpfs",
        "To install what is missing: sudo apt-get install bubblewrap git nodejs npm && make tools",
    ]


def test_a_shallow_clone_is_told_to_fetch_the_releases():
    steps = steps_to_install(["release 0.2, which needs a full clone,"])
    assert steps[-2:] == ["git fetch --unshallow", "make tools"]
