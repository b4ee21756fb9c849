"""Accept a server's changes. What is pinned is exactly what is shown, not what the server says a moment later. A
running proxy takes it up at once, and tells its client to list again. Codex does not, and needs a restart."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Sequence

from stateguard.cli.dispatch import CHANGED, HOLDS
from stateguard.cli.output import confirm
from stateguard.cli.servers.review import look, print_drifts, recorded
from stateguard.cli.servers.target import add_places, add_target, has_target, places
from stateguard.core.errors import Misuse, Unverifiable
from stateguard.core.text import visible
from stateguard.core.validation import suggestion
from stateguard_adapters.mcp.pins.entries import INFO, INSTRUCTIONS, LAUNCH, Drift
from stateguard_adapters.mcp.pins.pinned import Pins
from stateguard_adapters.mcp.pins.pinned_server import PinnedServer

TAKES_COMMAND = True


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] NAME [ENTRY...] [-- CMD... | --url URL]"
    parser.add_argument("name", metavar="NAME", help="the server")
    parser.add_argument(
        "entries",
        metavar="ENTRY",
        nargs="*",
        help="only these, such as search, prompts/review or launch (default: all)",
    )
    parser.add_argument("--yes", action="store_true", help="do not ask")
    parser.add_argument(
        "--keep",
        action="store_true",
        help="keep the old definition approved too, for a server that shows each to a different client",
    )
    add_places(parser)
    add_target(parser, name=False)


def run(args: argparse.Namespace) -> int:
    lockfile, rules = places(args)
    review = recorded(args.name, lockfile, rules, args)
    if not review.drifts or has_target(args):
        review = look(args.name, lockfile, rules, args)
    server, drifts = review.server, _chosen(review.drifts, args.entries)
    if not drifts:
        if review.problem:
            raise Unverifiable(f"nothing waits for approval, and {server.name} cannot be verified: {review.problem}")
        print(f"{server.name}: nothing waits for approval")
        return HOLDS
    print_drifts(server, drifts)
    if args.yes:
        server.pending.require_shown(drifts)
    elif not confirm("Approve this?" if len(drifts) == 1 else f"Approve these {len(drifts)} changes?"):
        print("Nothing was approved.")
        return CHANGED
    _approve(server, drifts, keep=args.keep)
    entries = list(dict.fromkeys(drift.entry for drift in drifts))
    print(visible(f"Approved {', '.join(map(str, entries))} in {lockfile.path}."))
    if any(entry in (LAUNCH, INSTRUCTIONS) for entry in entries):
        print("Restart the server from its client for this to take effect.")
    elif entries != [INFO]:
        print("Running clients are told to list again. Restart one that does not, such as Codex.")
    return HOLDS


def _approve(server: PinnedServer, drifts: Sequence[Drift], *, keep: bool) -> None:
    """Pin the new definitions, and log that with the texts for a later diff."""

    def change(pins: Pins) -> None:
        if not pins:
            raise Misuse(f"nothing was approved: '{server.name}' was forgotten in the meantime")
        pins.approve(drifts, keep=keep)

    server.lockfile.update(server.name, change)
    with contextlib.suppress(Unverifiable):  # it is approved now, and what matches a pin never counts as waiting
        server.pending.settle([drift.entry for drift in drifts])
    for drift in drifts:
        facets = {name: list(pair) for change in drift.changes() for name, pair in change.facets.items()}
        kind = "added" if drift.pinned is None else "changed"
        server.guard.referee.keep(server.pins_scope, drift.before, drift.after)
        server.note("approved", changes=[{"uri": drift.after.uri, "kind": kind, "facets": facets}])


def _chosen(drifts: Sequence[Drift], wanted: Sequence[str]) -> list[Drift]:
    entries = {drift.entry for drift in drifts}
    chosen = set() if wanted else entries
    for name in wanted:
        found = {entry for entry in entries if str(entry) == name} or {entry for entry in entries if entry.key == name}
        if not found:
            hint = suggestion(name, [entry.key for entry in entries])
            raise Misuse(f"no change to '{visible(name)}' waits for approval{hint}")
        if len(found) > 1:
            raise Misuse(visible(f"'{name}' could be {' or '.join(sorted(map(str, found)))}; say which"))
        chosen |= found
    return [drift for drift in drifts if drift.entry in chosen]
