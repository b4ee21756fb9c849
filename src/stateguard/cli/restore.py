"""Bring back work that an agent's call destroyed, or that a file handle displaced. It shows the difference, or a
summary for several files, and asks. It first keeps the version that it replaces."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from stateguard.cli.dispatch import CHANGED, HOLDS, exit_status
from stateguard.cli.output import confirm, console, print_diff, print_json, print_table
from stateguard.cli.timeline.entries import local
from stateguard.core.diff import diff
from stateguard.core.errors import Misuse, StateguardError
from stateguard.core.system.audit import AuditLog, stamp
from stateguard.core.text import visible
from stateguard.rules import Rules
from stateguard_adapters.fs import File
from stateguard_adapters.fs.observing.reading import content_of
from stateguard_adapters.workspace.guarding.messages import shell_word
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.model import CallRecord
from stateguard_adapters.workspace.recovery import restoring, writing
from stateguard_adapters.workspace.recovery.recording import opened, recorded, scan_now
from stateguard_adapters.workspace.recovery.restoring import Former
from stateguard_adapters.workspace.recovery.writing import Conflict, Write

_MOST_SHOWN = 20
_MOST_DIFF_LINES = 200
_WIDEST_COMMAND = 50


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="a file, a folder for the files lost in it, or an id from --list")
    add("--list", action="store_true", help="list what was lost, when, and by which call; of PATH only, if given")
    add("--all", action="store_true", help="with --list, also the versions that were kept but not reported as lost")
    add("--json", action="store_true", help="with --list, print one JSON array")
    add("--merge", action="store_true", help="apply the lost work to the present file, and not in its place")
    add("-y", "--yes", action="store_true", help="do not ask")
    parser.epilog = "The exit status is 1 if a file was left alone because a merge conflicts or you said no."


def run(args: argparse.Namespace) -> int:
    if is_listing := args.list or not (args.paths or args.merge or args.yes):
        if args.merge or args.yes:
            raise Misuse("--merge and --yes go with a PATH to restore, and not with --list")
    elif args.json or args.all:
        raise Misuse("--json and --all go with --list")
    elif not args.paths:
        raise Misuse("name the PATH to restore; `stateguard restore --list` shows what was lost")
    with opened(Rules.load()) as history:
        return _list(history, args) if is_listing else _restore(history, args)


def _restore(history: History, args: argparse.Namespace) -> int:
    chosen = {former.change.path: former for name in args.paths for former in restoring.choose(history, name)}
    status, ready, needless = HOLDS, [], []
    for path, former in sorted(chosen.items()):
        try:
            if write := restoring.prepare(former, merging=args.merge):
                ready.append((former, write))
            else:
                needless.append(f"{short(path)} has that {'work' if args.merge else 'version'} already.")
        except Conflict:
            status = max(status, CHANGED)
            _complain(
                f"{path} was left alone: the lost work and the present file change the same lines. "
                f"Merge by hand from {former.copy}, or restore without --merge."
            )
        except Misuse as error:
            status = _complain(error)
    print_some(needless)
    _show(ready)
    if ready and not args.yes and not confirm(f"Write {'this file' if len(ready) == 1 else f'{len(ready)} files'}?"):
        print("Nothing was changed.")
        return max(status, CHANGED)
    return max(status, _apply(history, ready)) if ready else status


def _show(ready: Sequence[tuple[Former, Write]]) -> None:
    print_some(f"{short(write.path)}: {_story(former)}" for former, write in ready)
    print_some(f"What has the name {short(w.path)} now is moved to {short(w.aside)}" for _, w in ready if w.aside)
    if len(ready) == 1:
        lines = diff(content_of(ready[0][1].path) or b"", ready[0][1].content or b"")
        more = [f"@@ and {len(lines) - _MOST_DIFF_LINES} more lines @@"] if len(lines) > _MOST_DIFF_LINES else []
        print_diff(lines[:_MOST_DIFF_LINES] + more, console())


def _story(former: Former) -> str:
    by = f", by {_by(former)}" if former.call else ""
    return f"{former.kind} {local(former.change.time, '%F %T')}{by}"


def _apply(history: History, ready: Sequence[tuple[Former, Write]]) -> int:
    status, done = HOLDS, []
    paths = [write.path for _, write in ready]
    unkept = scan_now(history, (), paths).unkept
    with recorded(history, "restore", (), paths) as call:
        for former, write in ready:
            try:
                if write.path in unkept and not write.aside:
                    raise Misuse(
                        f"{write.path} was left alone, as its present version cannot be kept: {unkept[write.path]}"
                    )
                writing.apply(write)
            except (StateguardError, OSError) as error:
                status = _complain(error)
                continue
            restoring.mark_recovered(history, former)
            AuditLog()(stamp("restored", "info", {"uris": [File(write.path).uri], "id": former.change.id}))
            done.append(write)
    if len(done) > 1:
        print(f"Restored {len(done)} files. To undo that, run: stateguard undo {call.id}")
    elif done:
        replaced = history.changes("call = ? AND verdict = 'replaced'", call.number)
        undo = f" To undo that, run: stateguard restore {replaced[0].id}" if replaced else ""
        print(f"{'Merged into' if done[0].merged else 'Restored'} {shell_word(short(done[0].path))}.{undo}")
    return status


def _list(history: History, args: argparse.Namespace) -> int:
    formers = restoring.former_versions(history, [os.path.realpath(path) for path in args.paths], every=args.all)
    if args.json:
        print_json([_fields(former) for former in formers])
    elif formers:
        rows = [(f.change.id, local(f.change.time, "%F %T"), f.kind, _place(f), _by(f)) for f in formers]
        print_table(("ID", "WHEN", "WHAT", "PATH", "BY"), rows)
    else:
        print("Nothing is on record." if args.all else "No loss is on record. --all also lists what was only changed.")
    return HOLDS


def _fields(former: Former) -> dict[str, object]:
    change, call = former.change, former.call or CallRecord("", "", "", "", "earlier", 0)
    fields = {"id": change.id, "path": change.path, "kind": former.kind, "time": change.time, "tool": call.tool}
    fields |= {"call": call.name, "scope": call.scope, "command": call.command, "copy": former.copy or ""}
    fields |= {"reason": former.reason, "undo": call.id if call.kind != "earlier" else ""}
    return {name: value or None for name, value in fields.items()}


def _place(former: Former) -> str:
    if former.change.is_git_state and former.call:
        return f"{short(former.change.path)} (stateguard undo {former.call.id})"
    return short(former.change.path) + (f" (no copy: {former.reason})" if former.reason else "")


def _by(former: Former) -> str:
    return described(former.call) if former.call else "a file handle" if former.displaced else "no call"


def described(call: CallRecord) -> str:
    """A call's tool, and the start of its command."""
    command = " ".join(call.command.split())
    command = command if len(command) <= _WIDEST_COMMAND else command[: _WIDEST_COMMAND - 3] + "..."
    return ": ".join(filter(None, (call.tool, command)))


def short(path: str) -> str:
    """A path from the working folder, if it is in there."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def print_some(lines: Iterable[str], stream: TextIO | None = None) -> None:
    """Print the first lines, and how many more there are."""
    found = list(lines)
    more = [f"and {len(found) - _MOST_SHOWN} more"] if len(found) > _MOST_SHOWN else []
    for line in found[:_MOST_SHOWN] + more:
        print(visible(line), file=stream or sys.stdout)


def _complain(problem: Exception | str) -> int:
    sys.stdout.flush()
    print(f"stateguard: {visible(str(problem))}", file=sys.stderr)
    return CHANGED if isinstance(problem, str) else exit_status(problem)
