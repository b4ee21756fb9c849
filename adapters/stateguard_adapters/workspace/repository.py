"""Ask git about a repository. Nothing here writes to it, or runs a program that its settings name."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_SECONDS = 15
_AHEAD_SECONDS = 1.0
_KILL = 9
_SETTINGS_FILES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1, "!": 1}
_ahead: dict[str, _Git] = {}


def top_of(path: str) -> str | None:
    """The top folder of the repository that a real path is in."""
    while not os.path.lexists(os.path.join(path, ".git")):
        if (parent := os.path.dirname(path)) == path:
            return None
        path = parent
    return path


def head_file(top: str) -> str:
    """Where a repository, a linked work tree or a submodule records its branch."""
    folder = os.path.join(top, ".git")
    if os.path.isfile(folder):
        folder = os.path.join(top, _first_line(folder).removeprefix("gitdir: "))
    return os.path.join(folder, "HEAD")


def branch_of(top: str) -> str:
    """The name of the present branch, or `HEAD` if there is none."""
    line = _first_line(head_file(top)).removeprefix("ref: ")
    if line == "refs/heads/.invalid":  # a reftable repository keeps the name elsewhere
        line = os.fsdecode(git(top, "symbolic-ref", "-q", "HEAD") or b"").strip()
    return line.removeprefix("refs/heads/") if line.startswith("refs/") else "HEAD"


def _first_line(path: str) -> str:
    try:
        if os.path.isfile(path):
            with open(path, "rb") as stream:
                return os.fsdecode(stream.readline(4096)).strip()
    except OSError:
        pass
    return ""


class Status:
    """One `git status`, of the whole repository or of some paths. All paths are absolute."""

    def __init__(self, top: str, paths: Sequence[str] = ()) -> None:
        self.top = top
        #: The commit, or nothing before the first one.
        self.head = ""
        self.modified: set[str] = set()
        self.untracked: set[str] = set()
        #: The top folders of the repositories inside it.
        self.nested: list[str] = []
        self._ignored: set[str] = set()
        asking = _ahead.pop(top, None) if not paths else None
        if asking and time.time() - asking.started > _AHEAD_SECONDS:
            asking.output()
            asking = None
        asking = asking or _ask_status(top, paths)
        #: A file that has changed since then may be listed wrongly.
        self.started, output = asking.started, asking.output()
        self.ok = output is not None
        prefix = os.path.join(top, "")
        for line in os.fsdecode(output or b"").split("\0"):
            if line.startswith("# branch.oid ") and not line.endswith(")"):
                self.head = line.rpartition(" ")[2]
            elif count := _FIELDS_BEFORE_PATH.get(line[:1]):
                self._add(line[0], prefix + line.split(" ", count)[-1].replace("/", os.sep))
        if not paths and os.path.isfile(modules := prefix + ".gitmodules"):
            listed = git(top, "config", "-z", "--file", modules, "--get-regexp", r"\.path$") or b""
            for line in os.fsdecode(listed).split("\0")[:-1]:
                self._add("?", os.path.join(os.path.realpath(prefix + line.partition("\n")[2]), ""))

    def _add(self, kind: str, path: str) -> None:
        if kind == "!" or path.endswith(os.sep):
            self._ignored.add(path.rstrip(os.sep))
            if kind == "?" and os.path.lexists(path + ".git"):
                self.nested.append(path.rstrip(os.sep))
        else:
            (self.untracked if kind == "?" else self.modified).add(path)

    def is_clean(self, path: str) -> bool:
        """Whether a path in the repository is as the commit has it: the same content, or absent in both."""
        if not self.ok or path in self.modified or path in self.untracked:
            return False
        while len(path) > len(self.top):
            if path in self._ignored or path.endswith(os.sep + ".git"):
                return False
            path = path.rpartition(os.sep)[0]
        return True


@contextlib.contextmanager
def status_ahead(folder: str) -> Iterator[None]:
    """Start the `git status` of a folder's repository now, for a `Status` that is made inside the block."""
    if top := top_of(os.path.realpath(folder)):
        _ahead[top] = _ask_status(top, ())
    try:
        yield
    finally:
        if top and (unused := _ahead.pop(top, None)):
            unused.output()


def _ask_status(top: str, paths: Sequence[str]) -> _Git:
    # Everything in a home folder is untracked in the repository of its owner's settings.
    untracked = "normal" if top == os.path.realpath(os.path.expanduser("~")) else "all"
    options = f"--porcelain=v2 -z --branch --no-ahead-behind --no-renames --ignored=matching -u{untracked}"
    arguments = ["--literal-pathspecs", "status", *options.split(), "--ignore-submodules=all", "--", *paths]
    return _Git(top, arguments, b"", _no_filters(top))


def _no_filters(top: str) -> dict[str, str]:
    """A hook runs outside the agent's sandbox, and the agent may have written the repository's settings."""
    keys = os.fsdecode(git(top, "config", "-z", "--name-only", "--get-regexp", r"^filter\.") or b"").split("\0")
    names = {key.rpartition(".")[0] for key in keys if key}
    return {f"{name}.{key}": "" for name in names for key in ("clean", "process", "required")}


def git(top: str, *arguments: str, stdin: bytes = b"") -> bytes | None:
    """The output of git. None if it is missing, fails or takes too long."""
    return _Git(top, arguments, stdin, {}).output()


class _Git:
    """One run. Where it can, it starts at once and without `subprocess`, which is slow to import."""

    def __init__(self, top: str, arguments: Sequence[str], stdin: bytes, settings: Mapping[str, str]) -> None:
        self.started = time.time()
        self._command, self._stdin = ["git", "--no-optional-locks", "-C", top, *arguments], stdin
        self._environment = _environment({"core.fsmonitor": "false", "protocol.allow": "never", **settings})
        self._child: tuple[int, int] | None = None
        if not stdin and hasattr(os, "posix_spawnp"):
            with contextlib.suppress(OSError, ValueError):
                self._child = self._spawn()

    def _spawn(self) -> tuple[int, int]:
        reading, writing = os.pipe()
        actions: list[Any] = [(os.POSIX_SPAWN_DUP2, writing, 1)]
        actions += [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 2)]
        try:
            return os.posix_spawnp("git", self._command, self._environment, file_actions=actions), reading
        except BaseException:
            os.close(reading)
            raise
        finally:
            os.close(writing)

    def output(self) -> bytes | None:
        """Wait for it."""
        if self._child is None:
            return self._run()
        pid, reading = self._child
        timer = threading.Timer(_SECONDS, os.kill, (pid, _KILL))
        timer.daemon = True
        timer.start()
        try:
            with open(reading, "rb") as stream:
                output = stream.read()
        finally:
            timer.cancel()
        return None if os.waitpid(pid, 0)[1] else output

    def _run(self) -> bytes | None:
        import subprocess

        try:
            done = subprocess.run(
                self._command, env=self._environment, input=self._stdin, capture_output=True, timeout=_SECONDS
            )
        except (OSError, ValueError, subprocess.TimeoutExpired):
            return None
        return None if done.returncode else done.stdout


def _environment(settings: Mapping[str, str]) -> dict[str, str]:
    """Without the variables that would point git at another repository."""
    found = {name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name in _SETTINGS_FILES}
    found |= {"GIT_CONFIG_COUNT": str(len(settings)), "GIT_NO_LAZY_FETCH": "1"}
    for number, (key, value) in enumerate(settings.items()):
        found |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return found
