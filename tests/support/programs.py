"""Outside programs, and the `stateguard` command itself."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.skips import UNAVAILABLE

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
STATEGUARD = str(Path(sys.executable).with_name("stateguard.exe" if os.name == "nt" else "stateguard"))


def unavailable(reason):
    """Skip a test that this machine cannot run. CI must run them all."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(UNAVAILABLE + reason)


def posix_only(what):
    """Mark a test that rests on something that Windows lacks."""
    return pytest.mark.skipif(os.name != "posix", reason=f"it needs {what}")


def program(name):
    """The path of a program, given by name or by path."""
    return shutil.which(str(name)) or unavailable(f"{name} is not installed")


def reference_server(name):
    """The command of the reference server `filesystem`, `everything`, `memory` or `git`."""
    folder = "git-server/bin" if name == "git" else "servers/node_modules/.bin"
    return [program(TOOLS / folder / f"mcp-server-{name}")]


def stateguard(*arguments, **options):
    """Run the command to its end, with its output as text. A traceback fails the test."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([STATEGUARD, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done
