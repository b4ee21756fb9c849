"""Work out, without running it, which files a shell command shows, runs, overwrites and deletes.

What cannot be parsed or resolved yields no access: the command is then only marked as opaque.
"""

from __future__ import annotations

from collections.abc import Collection

from stateguard_adapters.workspace.plans.plan import Plan
from stateguard_adapters.workspace.shell.state import Shell, TooComplex
from stateguard_adapters.workspace.shell.walk import StatementWalker


def analyse(command: str, folder: str, known: Collection[str] = ()) -> Plan:
    """Make the plan of a command. Of the files in a folder that it acts on as a whole, only `known` ones are named."""
    shell = Shell(folder, known, StatementWalker())
    try:
        shell.show(shell.script(command))
    except (TooComplex, RecursionError):
        shell.plan.opaque = True
    if shell.plan.background:  # the rest of the command is over when it returns
        for access in shell.plan.accesses:
            access.streamed &= access.detached
    return shell.plan
