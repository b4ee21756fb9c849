"""Stand between an MCP client and a server. A call is refused if its tool differs from the pinned definition, or if
what it relies on has changed since the agent read it. Everything else passes unchanged."""

from __future__ import annotations

import argparse
import contextlib
import os
from functools import partial

from stateguard.cli.dispatch import CHANGED, HOLDS
from stateguard.cli.servers import http_flags
from stateguard.cli.servers.target import (
    add_places,
    add_state_options,
    add_target,
    guarded,
    places,
    seconds,
    target,
    with_state_options,
)
from stateguard.core.errors import Misuse, StateChanged
from stateguard.stores import Store
from stateguard_adapters.mcp.wire.messages import Json
from stateguard_adapters.mcp.wire.stderr import tell

TAKES_COMMAND = True


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (-- CMD... | --url URL)"
    add_target(parser)
    add_places(parser)
    add_state_options(parser)
    add = parser.add_argument
    add("--store", metavar="URL", help="where the ledger and locks are (default: SQLite in the state folder)")
    add(
        "--scope",
        help="the conversation that reads count for; with --listen, one for each set of credentials (default: the "
        "host's session, or else the connection)",
    )
    add("--observe", action="store_true", help="log what would be refused or withheld, and let it through")
    add("--frozen", action="store_true", help="pin nothing on first use: the lockfile must hold the server already")
    add(
        "--max-list-age",
        metavar="SECONDS",
        type=seconds,
        default=0.0,
        help="reuse a list of tools for this long, in which time a silent change goes unseen (default: 0, which "
        "lists again before every call)",
    )
    add(
        "--overlap-reads",
        action="store_true",
        help="save a round trip: send a pinned read-only call while the tools are listed, and hold its reply until "
        "they match. A read-only tool that has silently changed then runs once; a write always waits",
    )
    add("--restore", metavar="NOTE", help="written by wrap and read by unwrap: what the client's entry looked like")
    http_flags.add_listen_options(parser)


def run(args: argparse.Namespace) -> int:
    lockfile, rules = places(args)
    found = target(args, lockfile)
    if args.lock and not args.frozen and not args.home and not os.path.isdir(os.path.dirname(lockfile.path)):
        raise Misuse(f"lockfile {lockfile.path}: its folder does not exist")
    server = guarded(
        found,
        lockfile,
        with_state_options(rules, found.name, args),
        args,
        mode="observe" if args.observe else None,
        frozen=args.frozen,
        max_list_age=args.max_list_age,
        overlap_reads=args.overlap_reads,
        gives_notice=not args.listen,
    )
    server.check_rules()
    if args.listen:
        server.check_launch()
        http_flags.serve(server, args)
        return HOLDS
    try:
        upstream = server.connect()
    except StateChanged as refusal:
        from stateguard_adapters.mcp.stdio.stand_in import stand_in

        tell(str(refusal))
        stand_in(server, refusal)
        return CHANGED
    with contextlib.closing(upstream):
        from stateguard_adapters.mcp.stdio.serve import serve  # only now: the server is starting meanwhile

        scope = args.scope or os.environ.get("CLAUDE_CODE_SESSION_ID") or None
        file_scope = None if args.scope else partial(_hook_scope, server.guard.referee.store)
        return serve(server.session(scope, file_scope=file_scope), upstream)


def _hook_scope(store: Store, params: Json) -> str | None:
    """The client has started this process, so files go into the ledger of that client's hook, if it has one."""
    from stateguard_adapters.hooks.conversations import hook_scope

    return hook_scope(store, params)
