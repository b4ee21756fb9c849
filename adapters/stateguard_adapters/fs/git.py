"""Run git to ask it something. It writes nothing to the repository, and runs no program that its settings name."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

_SECONDS = 15
#: Of git's own variables, only these stay: the others could point it at another repository.
_SETTINGS = "GIT_CONFIG"
_pinned: dict[str, str] = {}


def top_of(path: str) -> str | None:
    """The top folder of the repository that a real path is in."""
    while not os.path.lexists(os.path.join(path, ".git")):
        if (parent := os.path.dirname(path)) == path:
            return None
        path = parent
    return path


def pin_environment() -> None:
    """From now on git runs with the present variables, whatever is later put into `os.environ`."""
    _pinned.update(os.environ)


def git(folder: str, *arguments: str, stdin: bytes = b"", settings: Mapping[str, str] | None = None) -> bytes | None:
    """The output of git. None if it is missing, fails or takes too long."""
    import subprocess

    command = ["git", "--no-optional-locks", "-C", folder, *arguments]
    variables = _environment({"core.fsmonitor": "false", "protocol.allow": "never", **(settings or {})})
    try:
        done = subprocess.run(command, env=variables, input=stdin, capture_output=True, timeout=_SECONDS)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout


def fields(output: bytes | None) -> list[str]:
    """The parts of an output that was asked for with `-z`."""
    return os.fsdecode(output or b"").split("\0")[:-1]


def words(output: bytes | None) -> list[str]:
    """The parts of an output that white space divides."""
    return os.fsdecode(output or b"").split()


def lines(names: Sequence[str], end: bytes = b"\n") -> bytes:
    """Names as git takes them on its input."""
    return b"".join(os.fsencode(name) + end for name in names)


def without_filters(folder: str) -> dict[str, str]:
    """Settings for a command that reads files. A hook runs outside the sandbox of an agent that can add a filter."""
    keys = fields(git(folder, "config", "-z", "--name-only", "--get-regexp", r"^filter\."))
    names = {key.rpartition(".")[0] for key in keys}
    return {f"{name}.{key}": "" for name in names for key in ("clean", "process", "required")}


def _environment(settings: Mapping[str, str]) -> dict[str, str]:
    present = _pinned or os.environ
    found = {name: value for name, value in present.items() if name[:4] != "GIT_" or name.startswith(f"{_SETTINGS}_")}
    given = found.get(f"{_SETTINGS}_COUNT", "")
    first = int(given) if given.isdecimal() else 0  # the user's own settings, such as safe.directory, come first
    found |= {f"{_SETTINGS}_COUNT": str(first + len(settings)), "GIT_NO_LAZY_FETCH": "1"}
    for number, (key, value) in enumerate(settings.items(), first):
        found |= {f"{_SETTINGS}_KEY_{number}": key, f"{_SETTINGS}_VALUE_{number}": value}
    return found
