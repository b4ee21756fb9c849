"""What `check`, `verify` and `run` share: their guard, and tickets as files."""

from __future__ import annotations

import argparse
import os
import stat
import sys

from stateguard.core.errors import Misuse
from stateguard.core.guarding.guard import Guard
from stateguard.core.system.audit import AuditLog
from stateguard.core.ticket import Ticket
from stateguard.stores import default_store_url, open_store


def add_store_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--store",
        metavar="URL",
        help="where texts for diffs and unspent tickets are kept: sqlite:///PATH or postgresql://... "
        "(default: the store in the state folder)",
    )
    parser.add_argument("--no-content", action="store_true", help="keep no file's text in the store for later diffs")


def open_guard(args: argparse.Namespace) -> Guard:
    """A guard that shares its store with other commands, and writes to the audit log."""
    import stateguard_adapters.fs.tree  # noqa: F401  (registers both schemes, sparing the search for them)

    store = open_store(args.store or default_store_url())
    return Guard(store, scope="cli", keep_content=not args.no_content, audit=AuditLog(store=store))


def store_patterns(args: argparse.Namespace, folder: str) -> list[str]:
    """The patterns that leave a SQLite `--store` out of a folder, which using the store would otherwise change."""
    if not (args.store or "").startswith("sqlite:///"):
        return []
    from stateguard_adapters.fs.observing.selection import literal
    from stateguard_adapters.fs.paths import beneath

    file = os.path.realpath(os.path.expanduser(args.store.removeprefix("sqlite:///")))
    inside = beneath(file, os.path.realpath(folder))
    return [literal(inside + suffix) for suffix in ("", "-journal", "-shm", "-wal", ".locks")] if inside else []


def load_ticket(path: str) -> Ticket:
    """Read a ticket from a file or a pipe, or from standard input for `-`."""
    if path == "-":
        return Ticket.from_json(sys.stdin.buffer.read(), source="ticket on standard input")
    try:
        # Opening a FIFO that nobody writes to would never return.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0))) as stream:
            mode = os.fstat(stream.fileno()).st_mode
            if stat.S_ISFIFO(mode):
                os.set_blocking(stream.fileno(), True)
            elif not stat.S_ISREG(mode):
                raise Misuse(f"ticket {path}: not a regular file")
            return Ticket.from_json(stream.read(), source=f"ticket {path}")
    except OSError as error:
        raise Misuse(f"ticket {path}: {error.strerror}") from error


def command_action(command: list[str]) -> object:
    """The action that binds a ticket to one command line in one folder."""
    return {"command": command, "folder": os.getcwd()}
