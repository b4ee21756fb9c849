"""Show how servers differ from their pins: what a proxy has seen, and what each server says now. To find out, it is
started as its client's entry says, or else from its pinned command, unless the command or its script has changed.
No tool is called."""

from __future__ import annotations

import argparse

from stateguard.cli.dispatch import CHANGED, HOLDS, UNVERIFIABLE
from stateguard.cli.output import print_json
from stateguard.cli.servers.review import look, print_review, recorded
from stateguard.cli.servers.target import add_places, add_target, has_target, places, target
from stateguard.core.errors import Misuse
from stateguard.core.text import visible

TAKES_COMMAND = True
JSON_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [NAME] [-- CMD... | --url URL]"
    parser.add_argument("name", metavar="NAME", nargs="?", help="the server (default: every pinned one)")
    parser.add_argument("--offline", action="store_true", help="start nothing: show only what waits for approval")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--sarif", action="store_true", help="print SARIF 2.1.0, for code scanning")
    add_places(parser)
    add_target(parser, name=False)


def run(args: argparse.Namespace) -> int:
    lockfile, rules = places(args)
    if has_target(args) and args.offline:
        raise Misuse("--offline starts nothing, so it takes no command or URL")
    names = (
        [target(args, lockfile).name] if has_target(args) else [args.name] if args.name else list(lockfile.servers())
    )
    if not names:
        raise Misuse(f"lockfile {lockfile.path}: no server is pinned; run `stateguard pin`")
    if len(names) > 1 and (args.header_env or args.bearer_env):
        raise Misuse("credentials are for one server: give its NAME")
    reviews = [(recorded if args.offline else look)(name, lockfile, rules, args) for name in names]
    for review in reviews:
        if args.json or args.sarif:
            review.server.pending.mark_shown(review.drifts)
            continue
        print_review(review)
        if not review.drifts and not review.problem:
            print(visible(f"{review.server.name}: {'nothing waits for approval' if args.offline else 'as pinned'}"))
    if args.json:
        print_json({"version": JSON_VERSION, "lock": lockfile.path, "servers": [review.data() for review in reviews]})
    elif args.sarif:
        from stateguard.cli.servers.sarif import sarif

        print_json(sarif(lockfile.path, reviews))
    if any(review.blocks for review in reviews):
        return CHANGED
    return UNVERIFIABLE if any(review.problem for review in reviews) else HOLDS
