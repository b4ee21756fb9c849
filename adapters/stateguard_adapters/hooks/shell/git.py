"""The git commands that throw away uncommitted work. The others, such as stash and merge, keep it or stop."""

from __future__ import annotations

import os

from stateguard_adapters.hooks.shell import writers
from stateguard_adapters.hooks.shell.state import Shell, Stream, Word, split_options, values

_INERT = (
    "add blame branch cat-file describe diff fetch grep log ls-files remote rev-list rev-parse shortlog show status"
)
_VALUED = {"checkout": "-b -B --orphan", "switch": "-c -C", "restore": "-s --source", "clean": "-e --exclude"}
_SECONDS = 10


def follow(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    """Follow git."""
    general, rest = split_options(arguments, "-C -c --git-dir --work-tree", leading=True)
    shell = shell.fork()
    for folder in values(general, "-C"):
        shell.folder = shell.path(folder)
    command = rest[0] if rest else "status"
    if rest == ["rev-parse", "--show-toplevel"] and not values(general, "--git-dir --work-tree"):
        return [_top(shell.folder), "\n"]
    if command in _INERT.split():
        return [None]
    if values(general, "--git-dir --work-tree"):
        return shell.unknown()
    options, operands = split_options(rest[1:], _VALUED.get(command or "", ""))
    shell.plan.stashes |= command == "stash" and operands[:1] not in (["pop"], ["apply"], ["list"], ["show"], ["drop"])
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


def _top(folder: str | None) -> Word:
    folder = folder and os.path.realpath(folder)
    while folder and not os.path.lexists(os.path.join(folder, ".git")):
        folder = os.path.dirname(folder) if os.path.dirname(folder) != folder else None
    return folder


def _discard(shell: Shell, pathspecs: list[Word], listing: list[str]) -> None:
    for word in pathspecs:
        if (path := shell.path(word)) and os.path.isfile(path):
            shell.access(path, "incidental")
    wanted = [word for word in pathspecs if word]
    if wanted and shell.known and shell.folder:
        folder = os.path.realpath(shell.folder)
        paths = (os.path.normpath(os.path.join(folder, name)) for name in _listed(folder, listing, wanted))
        writers.endanger(shell, [path for path in paths if path in shell.known])


def _listed(folder: str, listing: list[str], pathspecs: list[str]) -> list[str]:
    """Only git can tell a branch from a path, or tracked from ignored. This listing runs no filter or monitor."""
    import subprocess

    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", *listing, "--", *pathspecs]
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return []
    return os.fsdecode(done.stdout).split("\0")[:-1]
