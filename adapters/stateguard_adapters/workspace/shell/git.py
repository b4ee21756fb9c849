"""The git commands that throw away uncommitted work, and those that rely on the branch or show it."""

from __future__ import annotations

import os

from stateguard_adapters.workspace.repository import git, top_of
from stateguard_adapters.workspace.shell import writers
from stateguard_adapters.workspace.shell.state import Shell, Stream, Word, split_options, values

_INERT = (
    "add blame branch cat-file describe diff fetch grep log ls-files remote rev-list rev-parse shortlog show status"
)
_VALUED = {"checkout": "-b -B --orphan", "switch": "-c -C", "restore": "-s --source", "clean": "-e --exclude"}
_SHOWS_BRANCH = ("branch", "checkout", "rev-parse", "status", "switch", "symbolic-ref")


def follow(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    """Follow git."""
    general, rest = split_options(arguments, "-C -c --git-dir --work-tree", leading=True)
    shell = shell.fork()
    for folder in values(general, "-C"):
        shell.folder = shell.path(folder)
    command = rest[0] if rest else "status"
    if rest == ["rev-parse", "--show-toplevel"] and not values(general, "--git-dir --work-tree"):
        return [shell.folder and top_of(os.path.realpath(shell.folder)), "\n"]
    if shell.folder and not values(general, "--git-dir --work-tree"):
        _follow_branch(shell, shell.folder, command, rest[1:])
    if command in _INERT.split():
        return [None]
    if values(general, "--git-dir --work-tree"):
        return shell.unknown()
    options, operands = split_options(rest[1:], _VALUED.get(command or "", ""))
    forced = values(options, "-f --force --discard-changes")
    if values(options, "-n --dry-run --cached -p --patch"):
        pass
    elif command == "mv":
        for source, destination in writers.destinations(shell, {}, operands):
            writers.move(shell, source, destination)
        return [None]
    elif command == "clean" and "-i" not in options:
        listing = ["--others", *([] if "-x" in options else ["--exclude-standard"])]
        listing += [f"--exclude={pattern or '*'}" for pattern in values(options, "-e --exclude")]
        listing += ["--ignored"] if "-X" in options else []
        _discard(shell, operands or ["."], listing + ([] if "-d" in options or operands else ["--directory"]))
    elif (command == "reset" and "--hard" in options) or (command in ("checkout", "switch") and forced):
        named = "--" in rest and command == "checkout"
        _discard(shell, rest[rest.index("--") + 1 :] if named else [":/"], [])
    elif command == "restore" and values(options, "-S --staged") and not values(options, "-W --worktree"):
        pass
    elif command in ("checkout", "restore", "rm") and not values(options, "-b -B --orphan"):
        _discard(shell, rest[rest.index("--") + 1 :] if "--" in rest else operands, [])
    return shell.unknown()


def _follow_branch(shell: Shell, folder: str, command: Word, arguments: list[Word]) -> None:
    plan = shell.plan
    plan.folders.append(folder)
    if command in _SHOWS_BRANCH:
        plan.shows_branch.append(folder)
    if command in ("checkout", "switch") and "--" not in arguments:
        names = [word for word in arguments if word == "-" or not (word or "").startswith("-")]
        is_file = command == "checkout" and "-b" not in arguments and os.path.lexists(shell.path([*names, ""][0]) or "")
        plan.switches |= bool(names) and not is_file
    if command in ("commit", "push") and not plan.switches and "--dry-run" not in arguments:
        plan.commits.append(folder)


def _discard(shell: Shell, pathspecs: list[Word], listing: list[str]) -> None:
    for word in pathspecs:
        if (path := shell.path(word)) and os.path.isfile(path):
            shell.access(path, "incidental")
    wanted = [word for word in pathspecs if word]
    if wanted and shell.folder:
        folder = os.path.realpath(shell.folder)
        # Only git can tell a branch from a path, or tracked from ignored.
        names = os.fsdecode(git(folder, "ls-files", "-z", *listing, "--", *wanted) or b"").split("\0")[:-1]
        paths = [os.path.normpath(os.path.join(folder, name)) for name in names if not name.endswith("/")]
        shell.plan.discards += paths
        writers.endanger(shell, [path for path in paths if path in shell.known])
