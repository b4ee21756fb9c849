"""The command line that an agent runs as its hook."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence

from stateguard_adapters.hooks.agents import Event

# PowerShell takes the curly ones for quotes too.
_SINGLE_QUOTES = "['\u2018\u2019\u201a\u201b]"


def launcher() -> list[str]:
    """The words that start this copy of stateguard. The agent's PATH may lack it, and then nothing is guarded."""
    script = shutil.which("stateguard", path=os.path.dirname(sys.executable))
    return [script.replace(os.sep, "/")] if script else [sys.executable.replace(os.sep, "/"), "-P", "-m", "stateguard"]


def command_line(words: Sequence[str], *, powershell: bool) -> str:
    """Join words for the agent's shell. PowerShell would only print a program's name that is in quotes."""
    line = shlex.join(words)
    if not powershell or line == " ".join(words):
        return line
    program = re.sub(_SINGLE_QUOTES, r"\g<0>\g<0>", words[0])
    return " ".join([f"& '{program}'", *words[1:]])


def lead(command: str) -> str:
    """What the person has put before the program: other commands, and variables."""
    plain = r"""(?:[^\s'"]|'[^']*'|"[^"]*")"""
    found = re.match(rf"(?:(?:{plain}|\s)*(?:&&|;)\s*)?(?:env +)?(?:\w+={plain}* +)*", command)
    return found[0] if found else ""


def program(command: str) -> str | None:
    """The program that a hook's command line starts. None if the line cannot be read."""
    line = command.removeprefix(lead(command))
    if called := re.match(r"& +'((?:[^']|'')*)'", line):
        return re.sub(rf"({_SINGLE_QUOTES})\1", r"\1", called[1])
    try:
        return shlex.split(line.removeprefix("& "))[0]
    except (ValueError, IndexError):
        return None


def is_gone(name: str | None) -> bool:
    """Whether a program is known not to be there."""
    return name is not None and not shutil.which(os.path.expandvars(os.path.expanduser(name)))


def install_again(kind: type[Event], problem: str) -> str:
    """Add to a problem the command that mends it."""
    return f"{problem}; run `stateguard hook install {kind.agent}` again"
