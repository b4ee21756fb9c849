"""Find what is known of a program. One that is not known may change any file."""

from __future__ import annotations

import os

from stateguard_adapters.workspace.shell import find, git, readers, runners, writers  # noqa: F401 (they fill FOLLOWERS)
from stateguard_adapters.workspace.shell.state import FOLLOWERS, Shell, Stream, Word

# These change no file, and what they print is no read of one.
_INERT = """: [ basename cksum cmp date df diff dirname du exit false file free hostname id ls md5sum mktemp pgrep
    printenv ps readlink realpath return rmdir seq set sha1sum sha256sum sleep stat test tree true type umask uname wc
    whereis which whoami"""
# The same, but a file may be rewritten from what they print.
_FILTERS = "column comm cut egrep fgrep fold grep hexdump jq od paste rev rg strings tac tr uniq"
# Test runners, type checkers and linters: they write reports and caches, and leave sources alone.
_CHECKS = """ava, cargo check, cargo clippy, cargo test, ctest, dotnet test, eslint, flake8, go test, go vet, jest,
    mocha, mypy, node --test, npm run test, npm t, npm test, phpunit, pnpm test, py.test, pylint, pyright, pytest,
    rspec, ruff check, shellcheck, tsc --noEmit, unittest, vitest, yarn test"""
# An option with one of these in it makes such a program rewrite files after all.
_REWRITING = ("fix", "update", "write", "bless", "accept", "regen", "snapshot", "noqa")


def follow(shell: Shell, name: str, arguments: list[Word], stdin: Stream) -> Stream:
    """Follow a program, given by name or by path."""
    program = os.path.basename(name)
    path = shell.path(name) if "/" in name else _known_on_path(shell, name)
    if path:
        shell.access(path, "use")
    if _only_checks(program, arguments) and not (path and os.path.realpath(path) in shell.known):
        shell.plan.checks = True
        return [None]
    if path and not path.startswith(("/bin/", "/usr/", "/opt/homebrew/")):
        # A project's own ./test or bin/install is not the system's, but its .venv/bin/uv still runs a command.
        shell.plan.opaque = True
        if not runners.runs_commands(program):
            return runners.follow_other(shell, program, arguments, stdin)
    if program in _INERT.split():
        return [] if program in (":", "true") else [None]
    if program in _FILTERS.split():
        shell.take(arguments)
        return [None]
    return FOLLOWERS.get(program, runners.follow_other)(shell, program, arguments, stdin)


def _only_checks(program: str, arguments: list[Word]) -> bool:
    words = [program, *arguments]
    if program.startswith("python") and arguments[:1] == ["-m"]:
        words = arguments[1:]
    options = [word for word in words if word and word.startswith("-")]
    if "-u" in options or any(part in option.lower() for option in options for part in _REWRITING):
        return False
    return any(words[: len(check)] == check for check in map(str.split, _CHECKS.split(",")))


def _known_on_path(shell: Shell, name: str) -> str | None:
    """The script that a bare name runs from `PATH`, if the agent has read it."""
    if not any(path.endswith(os.sep + name) for path in shell.known):
        return None
    for folder in shell.variables.get("PATH", "").split(os.pathsep):
        path = shell.path(os.path.join(folder, name))
        if path and os.path.isfile(path) and os.access(path, os.X_OK):
            return path if os.path.realpath(path) in shell.known else None
    return None
