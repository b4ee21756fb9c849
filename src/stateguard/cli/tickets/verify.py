"""Say whether a ticket still holds: exit status 0 if so, 1 if something changed, 3 if that cannot be told."""

from __future__ import annotations

import argparse

from stateguard.cli.dispatch import HOLDS, exit_status
from stateguard.cli.output import change_data, print_changes, print_json
from stateguard.cli.tickets.ticket_file import add_store_options, load_ticket, open_guard
from stateguard.core.errors import Refusal, StateChanged
from stateguard.core.ticket import Ticket
from stateguard_adapters.fs import progress_bar


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ticket", metavar="TICKET", help="a file from `stateguard check`, or - for standard input")
    parser.add_argument("--json", action="store_true", help="print the verdict and every change as JSON")
    add_store_options(parser)


def run(args: argparse.Namespace) -> int:
    ticket = load_ticket(args.ticket)
    try:
        with progress_bar():
            open_guard(args).verify(ticket)
    except Refusal as refusal:
        if args.json:
            print_json(_verdict(ticket, refusal))
        elif isinstance(refusal, StateChanged):
            print_changes(refusal.changes)
        else:
            raise
        return exit_status(refusal)
    if args.json:
        print_json(_verdict(ticket, None))
    else:
        print("The ticket holds" + ", judging old files by their status" * _trusts_stat(ticket) + ".")
    return HOLDS


def _trusts_stat(ticket: Ticket) -> bool:
    return any("stats" in snapshot.hints for snapshot in ticket.snapshots.values())


def _verdict(ticket: Ticket, refusal: Refusal | None) -> dict[str, object]:
    changes = refusal.changes if isinstance(refusal, StateChanged) else ()
    return {
        "ticket": ticket.id,
        "holds": refusal is None,
        "method": "stat" if _trusts_stat(ticket) else "hash",
        "code": refusal.code if refusal else None,
        "reason": str(refusal) if refusal and not changes else None,
        "changes": [change_data(change) for change in changes],
    }
