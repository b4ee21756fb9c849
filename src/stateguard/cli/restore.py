"""Bring back work that an agent's call destroyed, or that a file handle displaced. It shows the difference and asks,
and first keeps the version that it replaces."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence

from stateguard.cli.dispatch import CHANGED, HOLDS, exit_status
from stateguard.cli.output import confirm, console, print_diff, print_json, print_table
from stateguard.cli.timeline.entries import local
from stateguard.core.diff import diff
from stateguard.core.errors import Misuse, StateguardError
from stateguard.core.system.audit import AuditLog, stamp
from stateguard.core.text import visible
from stateguard_adapters.fs import File
from stateguard_adapters.workspace import restoring
from stateguard_adapters.workspace.losses import Former
from stateguard_adapters.workspace.wording import shell_word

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
    versions = restoring.former_versions()
    if args.list or not (args.paths or args.merge or args.yes):
        if args.merge or args.yes:
            raise Misuse("--merge and --yes go with a PATH to restore, and not with --list")
        return _list(versions, args)
    if args.json or args.all:
        raise Misuse("--json and --all go with --list")
    if not args.paths:
        raise Misuse("name the PATH to restore; `stateguard restore --list` shows what was lost")
    chosen = {version.path: version for name in args.paths for version in restoring.choose(versions, name)}
    status, ready = HOLDS, []
    for version in chosen.values():
        try:
            ready.append(restoring.prepare(version, merge=args.merge))
        except restoring.Conflict:
            status = max(status, CHANGED)
            _complain(
                f"{version.path} was left alone: the lost work and the present file change the same lines. "
                f"Merge by hand from {version.copy}, or restore without --merge."
            )
        except Misuse as error:
            status = _complain(error)
    for restoration in ready:
        _show(restoration)
    ready = [restoration for restoration in ready if not restoration.is_needless]
    if ready and not args.yes and not confirm(f"Write {'this file' if len(ready) == 1 else f'{len(ready)} files'}?"):
        print("Nothing was changed.")
        return max(status, CHANGED)
    return max([status, *map(_apply, ready)])


def _show(restoration: restoring.Restoration) -> None:
    version, out = restoration.version, console()
    if restoration.is_needless:
        out.print(visible(f"{_short(version.path)} has that {'work' if restoration.merged else 'version'} already."))
        return
    by = f", by {_call(version)}" if version.kind != "displaced" else ""
    out.print(visible(f"{_short(version.path)}: {version.kind} {local(version.time, '%F %T')}{by}"), style="bold")
    if restoration.aside:
        out.print(visible(f"What has that name now cannot be copied, and is moved to {_short(restoration.aside)}"))
    lines = diff(restoration.present or b"", restoration.content)
    more = [f"@@ and {len(lines) - _MOST_DIFF_LINES} more lines @@"] if len(lines) > _MOST_DIFF_LINES else []
    print_diff(lines[:_MOST_DIFF_LINES] + more, out)


def _apply(restoration: restoring.Restoration) -> int:
    version = restoration.version
    try:
        replaced = restoring.apply(restoration)
    except (StateguardError, OSError) as error:
        return _complain(error)
    AuditLog()(stamp("restored", "info", {"uris": [File(version.path).uri], "id": version.id}))
    undo = f" To undo that, run: stateguard restore {replaced.id}" if replaced else ""
    print(f"{'Merged into' if restoration.merged else 'Restored'} {shell_word(_short(version.path))}.{undo}")
    return HOLDS


def _list(versions: Sequence[Former], args: argparse.Namespace) -> int:
    places = tuple(os.path.join(os.path.realpath(path), "") for path in args.paths) or ("",)
    listed = [v for v in versions if (args.all or v.kind != "changed") and (v.path + os.sep).startswith(places)]
    if args.json:
        fields = ("id", "path", "kind", "time", "tool", "call", "scope", "command", "copy", "reason")
        print_json([{field: getattr(version, field) or None for field in fields} for version in listed])
    elif listed:
        rows = [(v.id, local(v.time, "%F %T"), v.kind, _short(v.path) + _missing(v), _call(v)) for v in listed]
        print_table(("ID", "WHEN", "WHAT", "PATH", "BY"), rows)
    else:
        print("Nothing is on record." if args.all else "No loss is on record. --all also lists what was only changed.")
    return HOLDS


def _missing(version: Former) -> str:
    return "" if version.copy else f" (no copy: {version.reason or 'it has expired'})"


def _call(version: Former) -> str:
    command = " ".join(version.command.split())
    command = command if len(command) <= _WIDEST_COMMAND else command[: _WIDEST_COMMAND - 3] + "..."
    return ": ".join(filter(None, (version.tool or "a file handle", command)))


def _short(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def _complain(problem: Exception | str) -> int:
    sys.stdout.flush()
    print(f"stateguard: {visible(str(problem))}", file=sys.stderr)
    return CHANGED if isinstance(problem, str) else exit_status(problem)
