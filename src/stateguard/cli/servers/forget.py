"""Drop a server's pins, the changes that wait for approval, its ledgers and the content kept for its diffs. The next
proxy that starts it trusts it as on first use. With --copies, delete all the content that is kept of files."""

from __future__ import annotations

import argparse
import contextlib

from stateguard.cli.dispatch import HOLDS
from stateguard.cli.servers.target import Target, add_places, guarded, places
from stateguard.core.text import quoted, visible


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("name", nargs="?", metavar="NAME", help="the server")
    what.add_argument(
        "--copies", action="store_true", help="delete the copies of files, the history, and the texts for diffs"
    )
    add_places(parser)
    parser.add_argument("--store", metavar="URL", help="the store that its proxy used, if not the default one")


def run(args: argparse.Namespace) -> int:
    lockfile, rules = places(args)
    if args.copies:
        count = _forget_copies(args.store)
        print(
            f"Deleted {count} cop{'y' if count == 1 else 'ies'}, the history, and the texts that were kept for diffs."
        )
        return HOLDS
    with contextlib.closing(guarded(Target(args.name), lockfile, rules, args)) as server:
        store, prefix = server.guard.referee.store, quoted(server.scope_prefix)
        if not any(store.spaces(kind + prefix) for kind in ("content/", "ledger/", "reads/")):
            lockfile.pins(args.name)  # with nothing stored either, the name is a mistake
        pinned = bool(server.pins())
        server.forget()
    where = f"its pins in {lockfile.path}, and its" if pinned else f"it had no pins in {lockfile.path}; dropped its"
    print(visible(f"Forgot {args.name}: {where} ledgers and kept content."))
    return HOLDS


def _forget_copies(store_url: str | None) -> int:
    from stateguard.stores import default_store_url, open_store
    from stateguard.stores.content import forget_content
    from stateguard_adapters.hooks import client

    client.ask("stop")  # or it would go on keeping what is saved
    with contextlib.closing(open_store(store_url or default_store_url())) as store:
        return forget_content(store)
