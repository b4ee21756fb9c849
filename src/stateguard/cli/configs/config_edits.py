"""What `wrap` and `unwrap` share: show the plan for each config, ask once, and write."""

from __future__ import annotations

import argparse
import sys

from stateguard.cli.dispatch import CHANGED, exit_status
from stateguard.cli.output import YES, ask, console, print_diff
from stateguard.core.errors import Misuse, StateguardError
from stateguard.core.text import visible
from stateguard.core.validation import suggestion
from stateguard_adapters.clients.catalog import Location
from stateguard_adapters.clients.listing import known_configs
from stateguard_adapters.clients.plan import Plan, Unwrapper, Wrapper


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The arguments that both commands take."""
    parser.add_argument(
        "config",
        nargs="?",
        metavar="CONFIG",
        help="a client's config file (default: the user's configs, this folder's, and those wrapped before)",
    )
    parser.add_argument(
        "--server", action="append", default=[], metavar="NAME", help="change only this server; can be repeated"
    )
    parser.add_argument("--yes", action="store_true", help="write without asking")
    parser.add_argument("--dry-run", action="store_true", help="show the changes and write nothing")


def edit_configs(editor: Wrapper | Unwrapper, named: Location | None, args: argparse.Namespace) -> int:
    """Run either command. A config that fails does not hold up the others, and sets the exit status."""
    locations = [named] if named else known_configs()
    if not locations:
        print("No client config was found. Name the file if it is in an unusual place.")
        return 0
    status, plans = 0, []
    for location in locations:
        try:
            plans.append(editor.plan(location))
        except (StateguardError, OSError) as error:
            status = max(status, _report(error))
    if not status:
        _require_servers(args.server, plans)
    for plan in plans:
        if plan.steps or named:
            _show(plan)
    count = sum(plan.changes for plan in plans)
    if args.dry_run:
        return status
    if count and not args.yes and ask(f"Write {count} {'file' if count == 1 else 'files'}?") not in YES:
        print("Nothing was written.")
        return max(status, CHANGED)
    if not count and not status:
        print("Nothing to change.")
    return max([status, *(_write(editor, plan) for plan in plans)])


def _require_servers(wanted: list[str], plans: list[Plan]) -> None:
    known = {name for plan in plans for name in plan.servers}
    for name in wanted:
        if name not in known:
            raise Misuse(f"no server is named '{name}'{suggestion(name, known)}")


def _show(plan: Plan) -> None:
    out = console()
    out.print(visible(f"{plan.config.path} ({plan.client})"), style="bold")
    for step in plan.steps:
        out.print(visible(f"{step.entry.label}: {step.outcome}"))
        print_diff(step.diff, out)
    if not plan.servers:
        out.print("It lists no MCP servers.")
    for warning in plan.warnings:
        out.print(visible(f"Warning: {warning}."), style="yellow")
    out.print()


def _write(editor: Wrapper | Unwrapper, plan: Plan) -> int:
    try:
        editor.write(plan)
    except (StateguardError, OSError) as error:
        return _report(error)
    if plan.changes:
        print(visible(f"Wrote {plan.config.path}. Restart the client to apply it."))
    return 0


def _report(error: Exception) -> int:
    print(f"stateguard: {visible(str(error), lines=True)}", file=sys.stderr)
    return exit_status(error)
