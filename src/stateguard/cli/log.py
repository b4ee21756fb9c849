"""Show what was checked, what changed and what was refused, oldest first."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import sys
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice

from stateguard.cli.dispatch import HOLDS
from stateguard.cli.output import change_data, console, print_diff, print_json
from stateguard.cli.timeline.entries import REFUSALS, LogEntry, entries, local, with_diffs
from stateguard.cli.timeline.summary import print_summary, summarise
from stateguard.core.errors import Misuse
from stateguard.core.system.audit import AuditLog, Event
from stateguard.core.system.files import write_atomically
from stateguard.core.text import label, visible
from stateguard.stores import default_store_url, open_store

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_STYLES = {"refusal": "bold red", "warning": "yellow", "pass": "green", "note": "blue"}
_LIMIT, _PAGE_LIMIT = 50, 2000
_MOST_LISTED = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("text", nargs="?", metavar="TEXT", help="only events about a resource whose path or URI contains this")
    add("--refused", action="store_true", help="only refusals, with those that observe mode let through")
    add("--event", action="append", metavar="KIND", help="only this kind of event, such as check; may be repeated")
    add("--scope", help="only this scope")
    add("--server", metavar="NAME", help="only this MCP server")
    add("--tool", metavar="NAME", help="only calls of this tool")
    add(
        "--since", type=_moment, metavar="WHEN", help="from this time: an age (90s, 15m, 2h, 7d) or an ISO date or time"
    )
    add("--until", type=_moment, metavar="WHEN", help="up to this time, in the same forms")
    add(
        "-n",
        "--limit",
        type=_limit,
        metavar="N",
        help=f"only the latest N events; 0 for all (default: {_LIMIT}; with --html, {_PAGE_LIMIT}; "
        "with --json or --summary, all)",
    )
    add(
        "--diff",
        action=argparse.BooleanOptionalAction,
        help="show each change's diff, from the texts that the store still keeps (default: only with --html)",
    )
    add("--file", metavar="PATH", help="the audit log to read (default: audit.jsonl in the state folder)")
    add(
        "--store",
        metavar="URL",
        help="the store that keeps the texts (default: SQLite in the state folder); with PostgreSQL, the events of "
        "all its replicas are read too",
    )
    add("--home", metavar="DIR", help="the state folder, in place of STATEGUARD_HOME")
    add("--summary", action="store_true", help="count the refusals by tool and cause, and say what would quiet each")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print the events as one JSON array")
    form("--html", metavar="FILE", help="write one self-contained page, readable by you alone")


def run(args: argparse.Namespace) -> int:
    if args.summary and (args.html or args.diff):
        raise Misuse("--summary goes with the filters and --json, not with --html or --diff")
    if args.diff is None:
        args.diff = bool(args.html)
    if args.limit is None:
        args.limit = _PAGE_LIMIT if args.html else 0 if args.json or args.summary else _LIMIT
    if args.home:
        os.environ["STATEGUARD_HOME"] = args.home
    is_shared = not args.file and str(args.store).startswith(("postgresql://", "postgres://"))
    log, counts = AuditLog(args.file, store=open_store(args.store) if is_shared else None), Counter[str]()
    if args.file and not os.path.exists(log.path):
        raise Misuse(f"audit log {log.path}: no such file")
    _show(_matching(log, args, counts), log, args, counts)
    total, matched = counts["total"], counts["matched"]
    if 0 < args.limit < matched:
        print(f"These are the latest {args.limit} of {matched} events; -n 0 gives all.", file=sys.stderr)
    elif not matched and not args.json:
        empty = visible(f"No events yet in {'the store' if is_shared else log.path}")
        print(f"None of {total} events matches." if total else empty, file=sys.stderr)
    return HOLDS


def _show(shown: Iterable[LogEntry], log: AuditLog, args: argparse.Namespace, counts: Counter[str]) -> None:
    """Give the entries in the form that was asked for. `counts` is complete once they have all been taken."""
    if args.limit:
        shown = deque(shown, maxlen=args.limit)
    if args.diff:
        shown = _with_diffs(shown, args.store)
    if args.summary:
        summary = summarise(shown)
        if args.json or counts["matched"]:
            (print_json if args.json else print_summary)(summary)
    elif args.json:
        _print_array(_data(entry) if args.diff else entry.event for entry in shown)
    elif args.html:
        from stateguard.cli.timeline.page import page

        shown = list(shown)
        _write_page(args.html, page(shown, counts["matched"]), log)
        print(visible(f"Wrote {len(shown)} event{'' if len(shown) == 1 else 's'} to {args.html}"))
    else:
        _print(shown)


def _matching(log: AuditLog, args: argparse.Namespace, counts: Counter[str]) -> Iterator[LogEntry]:
    for entry in entries(log.events(), tie=bool(args.html)):
        counts["total"] += 1
        if _wanted(entry, args):
            counts["matched"] += 1
            yield entry
    if args.file and not counts["total"] and os.path.getsize(log.path):
        raise Misuse(f"audit log {log.path}: it holds no stateguard events")


def _print_array(items: Iterator[Event]) -> None:
    """What `print_json` would print, a few items at a time."""
    opening = "["
    while batch := list(islice(items, 100)):
        sys.stdout.write(opening + json.dumps(batch, indent=2)[1:-2])
        opening = ","
    print("[]" if opening == "[" else "\n]")


def _moment(text: str) -> float:
    if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text):
        return time.time() - float(age[1]) * _UNITS[age[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError, OSError):
        raise argparse.ArgumentTypeError(f"{text!r} is not an age like 15m, or a time like 2026-05-01T09:30") from None


def _limit(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of events")
    return min(int(text), sys.maxsize)


def _wanted(entry: LogEntry, args: argparse.Namespace) -> bool:
    return (
        (not args.refused or entry.name in REFUSALS)
        and (not args.event or entry.name in args.event or entry.title in args.event)
        and args.scope in (None, entry.text("scope"))
        and args.tool in (None, entry.text("tool"))
        and (args.server is None or _is_about_server(entry, args.server))
        and (args.since is None or (entry.time is not None and entry.time >= args.since))
        and (args.until is None or (entry.time is not None and entry.time <= args.until))
        and (not args.text or _mentions(entry, args.text))
    )


def _is_about_server(entry: LogEntry, name: str) -> bool:
    return (
        entry.text("server") == name
        or entry.text("scope").startswith(f"mcp/{name}/")
        or any(label(uri).startswith(visible(f"mcp://{name}/")) for uri in entry.resources)
    )


def _mentions(entry: LogEntry, text: str) -> bool:
    wanted = visible(os.path.abspath(text) if text == "." or text.startswith(("./", "../")) else text)
    return any(text in uri or wanted in label(uri) for uri in entry.resources)


def _with_diffs(found: Iterable[LogEntry], url: str | None) -> Iterator[LogEntry]:
    path = (url or default_store_url()).removeprefix("sqlite:///")
    if path != url and not os.path.exists(os.path.expanduser(path)):  # opening it would create it
        if url:
            raise Misuse(f"store {path}: no such file")
        yield from (with_diffs(entry, None) for entry in found)
        return
    with contextlib.closing(open_store(url or default_store_url())) as store:
        store.id()  # a store that is down must not pass for one that kept nothing
        yield from (with_diffs(entry, store) for entry in found)


def _data(entry: LogEntry) -> Event:
    changes = [change_data(change) | {"facets": change.facets} for change in entry.changes]
    return {**entry.event, "changes": changes} if changes else entry.event


def _print(shown: Iterable[LogEntry]) -> None:
    from rich.text import Text

    out = console()
    for entry in shown:
        details = entry.details
        names = [*(f"{label(change.uri)} ({change.kind})" for change in entry.changes), *map(label, entry.uris)]
        if len(names) > _MOST_LISTED:
            names[_MOST_LISTED:] = [f"and {len(names) - _MOST_LISTED} more"]
        parts = (
            (local(entry.time, "%Y-%m-%d %H:%M:%S"), "dim"),
            (f"{entry.title:12}", _STYLES[entry.tone]),
            (details.pop("tool", ""), "bold"),
            (", ".join(names), ""),
            (" ".join(f"{name}={value}" for name, value in details.items()), "dim"),
        )
        out.print(Text("  ").join(Text(text, style) for text, style in parts if text))
        for change in (change for change in entry.changes if change.diff):
            if len(entry.changes) > 1:
                out.print(f"  {label(change.uri)}", style="bold")
            print_diff(change.diff.split("\n"), out)


def _write_page(path: str, text: str, log: AuditLog) -> None:
    """The page holds file contents, so it is a new private file even where a public one stood."""
    if os.path.realpath(path) in (os.path.realpath(log.path), os.path.realpath(log.path + ".1")):
        raise Misuse(f"{path} is the audit log itself; name another file for the page")
    if os.path.exists(path) and (not os.path.isfile(path) or os.path.realpath(os.path.dirname(path)) == "/dev"):
        raise Misuse(f"{path} is not a regular file")
    try:
        os.stat(os.path.dirname(path) or ".")  # a folder that is missing is more likely a slip than a wish
        write_atomically(path, text.encode())
    except OSError as error:
        raise Misuse(f"cannot write {path}: {error.strerror}") from error
