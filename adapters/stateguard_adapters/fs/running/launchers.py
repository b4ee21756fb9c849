"""Command lines that make an interpreter run a copy of a script as if it were the original."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Sequence

#: How much of a script's start the functions here are given.
HEAD_BYTES = 1 << 20
_FAMILIES = {
    "python": r"(python|pypy)[\d.]*t?",
    "shell": r"(a|ba|da|k|mk|z)?sh",
    "node": r"node(js)?",
    "other": r"(perl|ruby)[\d.]*",
}
# The options that may stand before a script: those that stand alone, and those that take the next word.
_OPTIONS = {
    "python": (r"-[bBdEiIOPqsSuv]+|-[WX].+", r"-[WX]"),
    "shell": (r"[-+][aCefnuvxEl]+|--(noprofile|norc|posix|login)", r"[-+][aCefnuvxEl]*[oO]"),
    "node": (r"--(?!eval|print|run|test|watch)[\w-]+=.*|--(no|trace|enable)-[\w-]+", r"(?!)"),
    "other": (r"-[wWT]+|-I.+", r"-I"),
}

_PYTHON = """\
def _start():
    import os, sys
    del globals()["_start"], sys.argv[0]
    with open(sys.argv.pop(0), "rb") as copy:
        code = compile(copy.read(), sys.argv[0], "exec")
    if sys.path[0] == "":
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    globals()["__file__"] = sys.argv[0]
    return code
exec(_start())
"""


def _family(program: str) -> str | None:
    name = os.path.basename(program).removesuffix(".exe")
    return next((family for family, pattern in _FAMILIES.items() if re.fullmatch(pattern, name)), None)


def script_position(command: Sequence[str]) -> int | None:
    """Which word of a command is the script that a known interpreter will run; None if that is not certain."""
    family = _family(command[0])
    if family is None:
        return None
    alone, with_value = _OPTIONS[family]
    position = 1
    while position < len(command) and command[position].startswith(("-", "+")):
        if re.fullmatch(with_value, command[position]):
            position += 2
        elif re.fullmatch(alone, command[position]):
            position += 1
        else:
            return None
    return position if position < len(command) else None


def shebang(head: bytes) -> list[str]:
    """The interpreter that a script's first line names, split as Linux does: a program and at most one word."""
    if not head.startswith(b"#!"):
        return []
    line = os.fsdecode(head[2:4096].partition(b"\n")[0].partition(b"\0")[0]).strip(" \t")
    words = re.split(r"[ \t]+", line, maxsplit=1) if line else []
    return [os.path.join(".", words[0]), *words[1:]] if words else []  # the kernel searches no PATH


def hides_the_copy(interpreter: Sequence[str], head: bytes) -> bool:
    """Whether a script that `launch` starts still finds its own path, and does not take itself for a library."""
    if not interpreter or b"\0" in head:
        return False
    program, family = _real_interpreter(interpreter)
    if family != "shell":
        return family == "python"
    is_dash = os.path.basename(os.path.realpath(shutil.which(program) or program)) == "dash"
    return os.path.basename(program) == "bash" or (is_dash and b"BASH_SOURCE" not in head)


def _real_interpreter(interpreter: Sequence[str]) -> tuple[str, str | None]:
    """The program behind any `env`, and its family if all its options are known."""
    words = list(interpreter)
    if os.path.basename(words[0]) == "env" and len(words) == 2:
        words = words[1].removeprefix("-S").split() or words
    return words[0], _family(words[0]) if script_position([*words, "script"]) == len(words) else None


def launch(interpreter: Sequence[str], copy: str, original: str, head: bytes) -> list[str]:
    """The command that runs `copy`, up to the script's own arguments. `head` is the start of the script."""
    program, family = _real_interpreter(interpreter)
    if family == "python" and b"\0" not in head:  # otherwise a zipapp or bytecode
        return [*interpreter, "-c", _PYTHON, copy, original]
    if family == "shell" and os.path.basename(program) == "bash" and b"\0" not in head:
        # Bash's call stack takes values only from the environment. Once they are arrays, calls stack on as usual.
        stack = [f"BASH_SOURCE={original}", "FUNCNAME=main", "BASH_LINENO=0"]
        script = f'declare -a BASH_SOURCE FUNCNAME BASH_LINENO; eval "$(<{shlex.quote(copy)})"'
        return ["/usr/bin/env", *stack, *interpreter, "-c", script, original]
    # A script that finds BASH_SOURCE differing from $0 takes itself for a library.
    if family == "shell" and b"BASH_SOURCE" not in head:
        return [*interpreter, "-c", f". {shlex.quote(copy)}", original]
    if family == "node":
        return [*interpreter, "--preserve-symlinks-main", copy]
    return [*interpreter, copy]
