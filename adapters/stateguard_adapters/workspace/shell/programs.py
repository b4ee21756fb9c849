"""Find what is known of a program. One that is not known may change any file."""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib import import_module

from stateguard_adapters.workspace.shell.state import Shell, Stream, Word

Follow = Callable[[Shell, str, list[Word], Stream], Stream]

# These change no file, and what they print is no read of one.
_INERT = """: [ basename cksum cmp date df diff dirname du exit false file free hostname id ls md5sum mktemp pgrep
    printenv ps readlink realpath return rmdir seq set sha1sum sha256sum sleep stat test tree true type umask uname wc
    whereis which whoami"""
# The same, but a file may be rewritten from what they print.
_FILTERS = "column comm cut egrep fgrep fold grep hexdump jq od paste rev rg strings tac tr uniq"
# Test runners, type checkers and linters: they write reports and caches, and leave sources alone.
_CHECKS = """ava, cargo check, cargo clippy, cargo test, ctest, dotnet test, eslint, flake8, go test, go vet, jest,
    mocha, mypy, node --test, npm run test, npm t, npm test,
    phpunit, pnpm test, py.test, pylint, pyright, pytest, rspec, ruff check, shellcheck, tsc --noEmit, unittest,
    vitest, yarn test"""
# An option with one of these in it makes such a program rewrite files after all.
_REWRITING = ("fix", "update", "write", "bless", "accept", "regen", "snapshot", "noqa")
_FORMATTERS = "autoflake autopep8 biome black clang-format gofmt goimports isort pre-commit prettier rustfmt shfmt yapf"
_TIDYING = ("fmt", "format", "fix")
# The module that follows each program. Only the one that is needed is imported.
_MODULES = {
    "readers": "awk bat batcat cat echo gawk head less mawk more nl printf pwd sed gsed tail",
    "writers": "apply_patch applypatch chgrp chmod chown cp curl dd install ln mkdir mv rm rsync shred sort sponge tee "
    "touch truncate unlink wget",
    "git": "git",
    "find": "find xargs",
}


def follow(shell: Shell, name: str, arguments: list[Word], stdin: Stream) -> Stream:
    """Follow a program, given by name or by path."""
    program = os.path.basename(name)
    path = shell.path(name) if "/" in name else _known_on_path(shell, name)
    if path:
        shell.access(path, "use")
    shell.plan.tidies |= _tidies(program, arguments)
    if _only_checks(program, arguments) and not (path and os.path.realpath(path) in shell.known):
        shell.plan.checks = True
        return [None]
    # A project's own ./test or bin/install is not the system's.
    if path and not path.startswith(("/bin/", "/usr/", "/opt/homebrew/")):
        shell.plan.opaque = True
    elif program in _INERT.split():
        return [] if program in (":", "true") else [None]
    elif program in _FILTERS.split():
        shell.take(arguments)
        return [None]
    elif module := next((module for module, names in _MODULES.items() if program in names.split()), None):
        return _follower(module)(shell, program, arguments, stdin)
    return _follower("runners")(shell, program, arguments, stdin)


def _only_checks(program: str, arguments: list[Word]) -> bool:
    words = [program, *arguments]
    if program.startswith("python") and arguments[:1] == ["-m"]:
        words = arguments[1:]
    options = [word for word in words if word and word.startswith("-")]
    if "-u" in options or any(part in option.lower() for option in options for part in _REWRITING):
        return False
    return any(words[: len(check)] == check for check in map(str.split, _CHECKS.split(",")))


def _tidies(program: str, arguments: list[Word]) -> bool:
    """As `black`, `python -m black`, `cargo fmt`, `npm run lint:fix` and `eslint . --fix` do."""
    if program in (*_INERT.split(), *_FILTERS.split(), "git") or any(
        program in names.split() for names in _MODULES.values()
    ):
        return False
    words = [os.path.basename(word).removesuffix(".cjs") for word in (program, *arguments[:2]) if word]
    is_named = any(word in _FORMATTERS.split() or word.rpartition(":")[2] in _TIDYING for word in words)
    return is_named or "--fix" in arguments


def _follower(module: str) -> Follow:
    follower: Follow = import_module(f"stateguard_adapters.workspace.shell.{module}").follow
    return follower


def _known_on_path(shell: Shell, name: str) -> str | None:
    if not any(path.endswith(os.sep + name) for path in shell.known):
        return None
    for folder in shell.variables.get("PATH", "").split(os.pathsep):
        path = shell.path(os.path.join(folder, name))
        if path and os.path.isfile(path) and os.access(path, os.X_OK):
            return path if os.path.realpath(path) in shell.known else None
    return None
