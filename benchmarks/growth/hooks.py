"""Jobs of the coding-agent hooks."""

import os

from benchmarks.growth.jobs import job
from stateguard_adapters.workspace.shell import analyse


@job("Analyse a shell script", 200, "commands")
def _(size):
    script = "".join(f"echo {number} > out{number}\n" for number in range(size))
    return lambda: analyse(script, os.getcwd(), [])
