"""Verify a ticket, then run a command. The exit status is the command's, or 125 for a refusal."""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import sys
from typing import NamedTuple

from stateguard.cli.output import print_changes
from stateguard.cli.tickets import child
from stateguard.cli.tickets.footprint import Footprint
from stateguard.cli.tickets.ticket_file import (
    add_store_options,
    command_action,
    load_ticket,
    open_guard,
    store_patterns,
)
from stateguard.core.errors import Misuse, Refusal, StateChanged
from stateguard.core.guarding.guard import Guard
from stateguard.core.text import visible
from stateguard.core.ticket import Ticket
from stateguard_adapters.fs import File, FileHandle, Tree, progress_bar
from stateguard_adapters.fs.paths import beneath
from stateguard_adapters.fs.running import memory_file
from stateguard_adapters.fs.running.launchers import HEAD_BYTES, hides_the_copy, script_position, shebang
from stateguard_adapters.fs.running.sealed import SealedCopy

TAKES_COMMAND = True
REFUSED, CANNOT_RUN, NOT_FOUND = 125, 126, 127


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] TICKET -- CMD..."
    parser.add_argument("ticket", metavar="TICKET", help="a file from `stateguard check`, or - for standard input")
    parser.add_argument(
        "--sealed",
        action=argparse.BooleanOptionalAction,
        help="run the checked program, or the checked script of sh, bash, python, node, perl or ruby, "
        "from a copy of the verified bytes (default: on Linux, for a checked script of bash, dash or python)",
    )
    parser.add_argument(
        "--footprint",
        action="append",
        default=[],
        metavar="DIR",
        help="report, and fail on, all that changes beneath this folder while the command runs; can be repeated",
    )
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="GLOB",
        help="what may change, written as in .gitignore and relative to each --footprint; can be repeated",
    )
    add_store_options(parser)


def run(args: argparse.Namespace) -> int:
    if not args.command or not args.command[0]:
        raise Misuse("name the command after --, as in: stateguard run TICKET -- ./job.sh")
    if args.allow and not args.footprint:
        raise Misuse("--allow needs --footprint DIR")
    ticket, guard = load_ticket(args.ticket), open_guard(args)
    with contextlib.ExitStack() as stack:
        try:
            with progress_bar():
                footprints = [
                    stack.enter_context(Footprint(folder, [*args.allow, *store_patterns(args, folder)], guard.referee))
                    for folder in args.footprint
                ]
                program, words, copy = _admit(guard, ticket, args, stack)
            guard.close()
            for fd in copy.pass_fds if copy else ():
                os.set_inheritable(fd, True)
            if not footprints and (copy is None or copy.pass_fds):  # nothing is left to do afterwards
                child.become(program, words)
            status = child.wait_for(program, words)
        except Refusal as refusal:
            _report("the command was not run", refusal)
            return REFUSED
        except OSError as error:
            print(visible(f"stateguard: cannot run {args.command[0]}: {error.strerror}"), file=sys.stderr)
            return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
        kept_inside = [_kept_inside(footprint, ticket, status) for footprint in footprints]
    return child.pass_on(status) if all(kept_inside) else REFUSED


def _admit(
    guard: Guard, ticket: Ticket, args: argparse.Namespace, stack: contextlib.ExitStack
) -> tuple[str, list[str], SealedCopy | None]:
    """Verify and spend the ticket. No lock outlasts this, so the command can guard the same files itself."""
    command = args.command
    action = command_action(command) if ticket.terms.action else None
    position = script_position(command) or 0
    covered = _covered(ticket, command[position], is_program=not position)
    if args.sealed and not covered:
        raise Misuse(
            f"--sealed: {command[position]} is not part of the ticket. The command must start with a checked file, "
            "or with sh, bash, python, node, perl or ruby and then a checked script"
        )
    if not covered or args.sealed is False or not (args.sealed or _may_seal_unasked(command[:position], covered)):
        with guard.use(ticket, action=action):
            return command[0], command, None
    with guard.use(ticket, action=action) as held:
        _, resource, name = covered
        handle: FileHandle = held[resource] if isinstance(resource, File) else held[resource][name]
        copy = stack.enter_context(handle.sealed())
    return (*copy.command(command[position + 1 :], command[:position]), copy)


class _Covered(NamedTuple):
    """A file that a command runs, and the part of the ticket that covers it."""

    path: str
    resource: File | Tree
    #: Its name inside a tree.
    name: str = ""


def _covered(ticket: Ticket, word: str, *, is_program: bool) -> _Covered | None:
    named = File((shutil.which(word) or word) if is_program and os.sep not in word else word).path
    real = os.path.realpath(named)
    for resource in ticket.resources().values():
        if isinstance(resource, File) and (resource.path == named or os.path.realpath(resource.path) == real):
            return _Covered(named, resource)
        if isinstance(resource, Tree):
            for inside in (beneath(named, resource.path), beneath(real, os.path.realpath(resource.path))):
                if inside and File(inside, root=resource.path).uri in ticket.snapshots[resource.uri].members:
                    return _Covered(named, resource, inside)
    return None


def _may_seal_unasked(interpreter: list[str], script: _Covered) -> bool:
    """Whether a script can be expected to do from a sealed copy what it does from its path."""
    if not (memory_file.available() and os.path.isfile(script.path) and os.access(script.path, os.R_OK)):
        return False
    if script.name and os.path.islink(script.path):  # a tree covers a link, and not what it leads to
        return False
    with open(script.path, "rb") as stream:
        head = stream.read(HEAD_BYTES)
    return hides_the_copy(interpreter or shebang(head), head)


def _kept_inside(footprint: Footprint, ticket: Ticket, status: int) -> bool:
    try:
        with progress_bar():
            footprint.verify(ticket)
    except Refusal as refusal:
        ending = f"exit status {status}" if status >= 0 else f"signal {-status}"
        _report(f"the command ran ({ending}), but its footprint is refused", refusal)
        return False
    return True


def _report(outcome: str, refusal: Refusal) -> None:
    if isinstance(refusal, StateChanged):
        print(f"stateguard: {outcome}, because of these changes:", file=sys.stderr)
        print_changes(refusal.changes, stderr=True)
    else:
        print(f"stateguard: {outcome}: {visible(str(refusal), lines=True)}", file=sys.stderr)
