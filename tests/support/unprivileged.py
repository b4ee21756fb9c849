"""Run part of a test without root's rights, which would get past any file mode."""

import contextlib
import os
import shutil
import tempfile
import textwrap
from pathlib import Path

import pytest

from tests.support.processes import output_of

NOBODY = 65534

_PREAMBLE = """
import ctypes, difflib, errno, os, sys, termios, urllib.parse
import stateguard.core.system.workers, stateguard.stores.memory
import stateguard_adapters.fs.writing.handle, stateguard_adapters.fs.tree
from stateguard import Guard, Unverifiable
from stateguard_adapters.fs import File, Tree
import pathspec
os.chdir(sys.argv[1])
os.environ["STATEGUARD_HOME"] = os.path.abspath("../state")
guard = Guard()
if os.geteuid() == 0:  # after the imports: the checkout may be closed to others
    os.setgroups([])
    os.setgid(65534)
    os.setuid(65534)
"""


@contextlib.contextmanager
def open_folder():
    """A folder that anyone can reach and write to, which pytest's own are not."""
    if os.name != "posix":
        pytest.skip("it needs file modes and other users")
    top = Path(tempfile.mkdtemp()).resolve()
    try:
        (top / "work").mkdir()
        for folder in (top, top / "work"):
            folder.chmod(0o777)
        yield top / "work"
    finally:
        for folder in top.glob("work/*/"):
            folder.chmod(0o700)
        shutil.rmtree(top)


def give_away(path):
    """Make a file belong to the user that `unprivileged` runs as."""
    if os.geteuid() == 0:
        os.chown(path, NOBODY, NOBODY)


def unprivileged(folder, code):
    """Run code in a child, in a folder from `open_folder`, with `guard`, `File` and `Tree` at hand."""
    return output_of(_PREAMBLE + textwrap.dedent(code), folder)
