"""Take back what an agent's call did to files, the index, stashes and branches. Later edits are kept by merging, and a
conflict stops it before anything is touched. It keeps what it replaces, so it can be undone in turn."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from itertools import islice

from stateguard.cli.dispatch import CHANGED, HOLDS
from stateguard.cli.output import confirm, print_json, print_table
from stateguard.cli.restore import described, print_some, short
from stateguard.cli.timeline.entries import local
from stateguard.core.errors import Misuse
from stateguard.core.system.audit import AuditLog, stamp
from stateguard.core.text import visible
from stateguard.rules import Rules
from stateguard_adapters.fs import File
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.model import CallRecord, Change
from stateguard_adapters.workspace.recovery import undoing
from stateguard_adapters.workspace.recovery.recording import opened

_MOST_LISTED = 50


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("id", nargs="?", metavar="ID", help="a call from --list; the default is the last that changed anything here")
    add("--turn", action="store_true", help="take back all the calls since the message that led to that one")
    add("--list", action="store_true", help="list the latest calls that changed anything here")
    add("--json", action="store_true", help="with --list, print one JSON array")
    add("-y", "--yes", action="store_true", help="do not ask")
    parser.epilog = "The exit status is 1 if nothing was changed because of a conflict, or because you said no."


def run(args: argparse.Namespace) -> int:
    if args.list and (args.id or args.turn or args.yes):
        raise Misuse("--list goes with --json only")
    if args.json and not args.list:
        raise Misuse("--json goes with --list")
    with opened(Rules.load()) as history:
        return _list(history, args.json) if args.list else _undo(history, args)


def _undo(history: History, args: argparse.Namespace) -> int:
    calls = undoing.chosen(history, os.getcwd(), args.id, turn=args.turn)
    undo = undoing.prepare(history, calls)
    print_some(f"{call.id}  {local(call.began, '%F %T')}  {described(call)}" for call in undo.calls)
    if undo.conflicts:
        sys.stdout.flush()
        print("stateguard: nothing was changed, as this conflicts with what has happened since:", file=sys.stderr)
        print_some((f"  {short(conflict)}" for conflict in undo.conflicts), sys.stderr)
        print("Undo the later calls first, or bring back one file with `stateguard restore PATH`.", file=sys.stderr)
        return CHANGED
    print_some(f"  {_step(undo, path)}" for path in sorted(undo.writes))
    print_some(f"  {step}" for repository in undo.repositories.values() for step in repository.steps())
    if undo and not args.yes and not confirm("Take this back?"):
        print("Nothing was changed.")
        return CHANGED
    record = undoing.apply(history, undo)
    print_some(short(remark) for repository in undo.repositories.values() for remark in repository.remarks)
    if not undo:
        print("There is nothing left to take back of that.")
        return HOLDS
    AuditLog()(stamp("undone", "info", {"uris": [File(path).uri for path in undo.writes][:100], "id": calls[-1].id}))
    print(f"Undone. To take that back, run: stateguard undo {record.id}")
    return HOLDS


def _step(undo: undoing.Undo, path: str) -> str:
    write = undo.writes[path]
    verb = "delete" if write.content is None else "revert" if write.stamp else "bring back"
    remark = " (it changed while the command ran, perhaps by your hand)" if path in undo.unproven else ""
    return f"{verb} {short(path)}{remark}"


def _list(history: History, as_json: bool) -> int:
    with history:
        found = list(islice(undoing.undoable(history, os.getcwd()), _MOST_LISTED))[::-1]
    if as_json:
        print_json([_fields(call, changes) for call, changes in found])
    elif found:
        rows = [(call.id, local(call.began, "%F %T"), _summary(call, done), described(call)) for call, done in found]
        print_table(("ID", "WHEN", "CHANGED", "BY"), rows)
    else:
        print("No call that changed anything here is on record.")
    return HOLDS


def _fields(call: CallRecord, changes: Sequence[Change]) -> dict[str, object]:
    return {
        "id": call.id,
        "time": call.began,
        "tool": call.tool,
        "call": call.name or None,
        "scope": call.scope or None,
        "turn": call.prompt or call.turn,
        "command": call.command or None,
        "undone": bool(call.undone_by),
        "files": [change.path for change in changes if not change.is_git_state],
        "repositories": [change.top for change in changes if change.is_git_state],
    }


def _summary(call: CallRecord, changes: Sequence[Change]) -> str:
    files = [change.path for change in changes if not change.is_git_state]
    parts = [visible(short(files[0])) if len(files) == 1 else f"{len(files)} files"] if files else []
    if len(files) < len(changes):
        parts.append("git's state")
    return " and ".join(parts) + (" (undone)" if call.undone_by else "")
