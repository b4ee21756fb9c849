"""Child processes that a test steps through line by line."""

import contextlib
import subprocess
import sys
import textwrap


@contextlib.contextmanager
def python(code, *arguments):
    """Run code in a child with pipes on stdin and stdout. It is killed at the end if it still runs."""
    command = [sys.executable, "-u", "-c", textwrap.dedent(code), *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as child:
        try:
            yield child
        finally:
            child.kill()


def output_of(code, *arguments):
    """Run code in a child to its end, and return what it printed."""
    with python(code, *arguments) as child:
        output = child.communicate(timeout=120)[0]
    assert child.returncode == 0
    return output.strip()
