"""Snapshot files and folders into a ticket. With `-- CMD...`, the ticket allows one `run` of that command."""

from __future__ import annotations

import argparse
import os
import sys

from stateguard.cli.tickets.ticket_file import add_store_options, command_action, open_guard, store_patterns
from stateguard.core.errors import Misuse
from stateguard.core.guarding.guard import Guard
from stateguard.core.text import label
from stateguard.core.ticket import Ticket
from stateguard_adapters.fs import File, Tree, progress_bar
from stateguard_adapters.fs.observing.selection import literal
from stateguard_adapters.fs.paths import beneath

TAKES_COMMAND = True


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] PATH... [-o TICKET] [-- CMD...]"
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file, a folder, or a path that must stay absent")
    parser.add_argument("-o", "--output", metavar="TICKET", help="the file to write (default: standard output)")
    parser.add_argument("--ttl", type=float, metavar="SECONDS", help="let the ticket expire after this long")
    parser.add_argument("--root", metavar="DIR", help="refuse any path that leads out of this folder, now or later")
    add_store_options(parser)
    trees = parser.add_argument_group("folders", "Patterns are written as in .gitignore, relative to each folder.")
    trees.add_argument(
        "--include", action="append", default=[], metavar="GLOB", help="count only files that match; can be repeated"
    )
    trees.add_argument(
        "--exclude", action="append", default=[], metavar="GLOB", help="leave out what matches; can be repeated"
    )
    trees.add_argument("--gitignore", action="store_true", help="leave out .git and what .gitignore files ignore")
    trees.add_argument(
        "--trust-stat",
        action="store_true",
        help="on ext4, do not read old files again while their status is the same; misses writes through mmap",
    )


def run(args: argparse.Namespace) -> int:
    output = None if args.output in (None, "-") else args.output
    resources = [_resource(path, args, output or _redirected()) for path in args.paths]
    for_folders = args.include or args.exclude or args.gitignore or args.trust_stat
    if for_folders and not any(isinstance(resource, Tree) for resource in resources):
        raise Misuse("--include, --exclude, --gitignore and --trust-stat are for folders, and no PATH is one")
    action = command_action(args.command) if args.command else None
    with progress_bar():
        ticket = open_guard(args).check(*resources, action=action, ttl=args.ttl)
    for snapshot in ticket.snapshots.values():
        if not snapshot.exists:
            _remark(f"{label(snapshot.uri)} does not exist; the ticket holds while that is so")
        elif snapshot.uri.startswith("tree:") and not snapshot.members:
            _remark(f"{label(snapshot.uri)} has no entries that count")
    text = ticket.to_json() + "\n"
    if output is None:
        sys.stdout.write(text)
    else:
        _save(output, text.encode())
    return 0


def _redirected() -> str | None:
    """The file that standard output goes to, where the system tells."""
    return "/dev/stdout" if os.path.isfile("/dev/stdout") else None


def _remark(text: str) -> None:
    print(f"stateguard: {text}", file=sys.stderr)


def _resource(path: str, args: argparse.Namespace, output: str | None) -> File | Tree:
    if not path:
        raise Misuse("a PATH is empty")
    path = File(path).path  # relative to the working folder, as everywhere on a command line
    inside = beneath(os.path.realpath(output), os.path.realpath(path)) if output else None
    if inside == "":
        raise Misuse(f"the ticket would overwrite {path}, which it is to guard")
    if not os.path.isdir(path):
        return File(path, root=args.root)
    exclude = [*args.exclude, *store_patterns(args, path)]
    if inside:  # or writing the ticket would make it stale
        exclude.append(literal(inside))
    options = {"gitignore": args.gitignore, "trust_stat": args.trust_stat, "root": args.root}
    return Tree(path, include=args.include, exclude=exclude, **options)


def _save(path: str, data: bytes) -> None:
    """Write a ticket in one step, over nothing but an earlier ticket or an empty file."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as stream:
            stream.write(data)
        return
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise Misuse(f"ticket {path}: its folder does not exist")
    guard, file = Guard(keep_content=False), File(path)
    with guard.use(guard.check(file)) as held:
        if held[file].exists and (old := held[file].read_bytes()):
            try:
                Ticket.from_json(old, source=path)
            except Misuse as error:
                raise Misuse(f"{error}\nIt is left as it is: remove it, or give -o another file.") from None
        held[file].write_bytes(data)
