"""How a server stands against its pins: what `pin`, `diff`, `approve` and `status` find out and show."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from stateguard.cli.output import change_data, console, print_diff
from stateguard.cli.servers.target import Target, guarded, has_target, server_log, target
from stateguard.core.errors import StateChanged, Unverifiable
from stateguard.core.system.home import home
from stateguard.core.text import visible
from stateguard.rules import Rules
from stateguard_adapters.clients.setting import Setting, setting_of
from stateguard_adapters.mcp.pins.entries import KINDS, LAUNCH, Drift
from stateguard_adapters.mcp.pins.first_use import survey
from stateguard_adapters.mcp.pins.launch import pinned_folder, pinned_launch
from stateguard_adapters.mcp.pins.lockfile import Lockfile
from stateguard_adapters.mcp.pins.pinned import Pins

if TYPE_CHECKING:
    from stateguard_adapters.mcp.session.server import GuardedServer


class Review(NamedTuple):
    """How a server differs from its pins. `problem` says why the server itself could not be looked at."""

    server: GuardedServer
    drifts: Sequence[Drift]
    problem: str | None = None

    @property
    def blocks(self) -> bool:
        return any(map(self.server.blocks, self.drifts))

    def data(self) -> dict[str, Any]:
        """The form that `--json` gives."""
        changes = [
            {"entry": str(drift.entry), **change_data(change), "blocks": self.server.blocks(drift)}
            for drift in self.drifts
            for change in drift.changes(self.server.recall)
        ]
        state = "changed" if self.blocks else "unverifiable" if self.problem else "holds"
        return {"name": self.server.name, "state": state, "changes": changes, "problem": self.problem}


def recorded(name: str, lockfile: Lockfile, rules: Rules, args: argparse.Namespace) -> Review:
    """What waits for approval. Nothing is started."""
    pins = lockfile.pins(name)
    server = guarded(Target(name), lockfile, rules, args)
    drifts = pins.drifts(server.judge, server.pending.load())
    return Review(server, sorted(drifts, key=lambda drift: drift.entry))


def look(name: str, lockfile: Lockfile, rules: Rules, args: argparse.Namespace) -> Review:
    """Ask the server itself, and add what differs to what waits. A launch that has changed is not run.

    A server that a client's config has wrapped is met as that entry would meet it.
    """
    problem, pins, setting = None, lockfile.pins(name), setting_of(name, lockfile.path)
    try:
        with _environment(setting.environment if setting else {}), server_log() as log, contextlib.ExitStack() as stack:
            flags = args
            if not has_target(args):
                flags = _entry_flags(setting, args) if setting else args
                folders = (setting.folder if setting else None, pinned_folder(lockfile.path, pins))
                stack.enter_context(contextlib.chdir(next(filter(os.path.isdir, filter(None, folders)), ".")))
            server = guarded(_reach(name, lockfile, flags, log), lockfile, rules, flags)
            stack.callback(server.close)
            server.pending.begin_look()
            seen = survey(server, pin=False)
            server.hold([drift for drift in pins.drifts(server.judge, seen) if pins.has_seen(drift.entry)])
    except StateChanged:
        pass  # the launch, which now waits for approval
    except Unverifiable as error:
        problem = str(error)
        if setting and setting.unknown:
            problem += f"\nOnly its client knows {', '.join(setting.unknown)}. Set that in this shell, and try again."
    return recorded(name, lockfile, rules, args)._replace(problem=problem)


@contextlib.contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    """The proxy has these variables too, and the pinned launch depends on them: their secrets are masked in it."""
    before = dict(os.environ)
    try:
        usable = {name: text for name, text in values.items() if name and "=" not in name and "\0" not in name + text}
        moves_home = not {"STATEGUARD_HOME", "HOME", "XDG_STATE_HOME", "LOCALAPPDATA"}.isdisjoint(usable)
        os.environ.update(usable | ({"STATEGUARD_HOME": home()} if moves_home else {}))
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _entry_flags(setting: Setting, args: argparse.Namespace) -> argparse.Namespace:
    """The flags, with those that the entry gives its proxy. Credentials on our own command line come first."""
    call, flags = setting.call, dict(vars(args))
    flags["unpinned_arg"] = args.unpinned_arg or call.values("--unpinned-arg")
    if not (args.header_env or args.bearer_env):
        flags |= {"header_env": call.values("--header-env"), "bearer_env": call.value("--bearer-env")}
        wanted = [*(header.partition("=")[2] for header in flags["header_env"]), flags["bearer_env"]]
        if missing := [name for name in wanted if name and name not in os.environ]:
            raise Unverifiable(f"its entry takes a header from {', '.join(missing)}, which is not set")
    flags |= {"command": setting.command, "url": setting.url, "url_env": call.value("--url-env")}
    return argparse.Namespace(**flags)


def _reach(name: str, lockfile: Lockfile, args: argparse.Namespace, log: IO[bytes]) -> Target:
    """The server that the flags name, or else the one that the pins describe."""
    flags = {**vars(args), "name": name}
    if not has_target(args):
        if (launch := pinned_launch(lockfile.path, lockfile.pins(name))) is None:
            raise Unverifiable(
                "its pinned launch leaves out a secret or an unpinned argument. "
                "Give its command after `--`, or its --url"
            )
        flags["command"], flags["url"] = launch
    return target(argparse.Namespace(**flags), lockfile, log)


def print_drifts(server: GuardedServer, drifts: Sequence[Drift]) -> None:
    out = console()
    for drift in drifts:
        note = "" if server.blocks(drift) else " (this blocks nothing)"
        heading = f"{server.name}: {drift.entry} {'is new' if drift.pinned is None else 'has changed'}{note}"
        out.print(visible(heading), style="bold")
        for change in drift.changes(server.recall):
            print_diff(change.diff.split("\n"), out)
        if drift.entry == LAUNCH:
            out.print("  The server is not started until this is approved.", style="dim")


def print_review(review: Review) -> None:
    """Print the changes, and remember that these are the ones that the person has seen."""
    server = review.server
    print_drifts(server, review.drifts)
    server.pending.mark_shown(review.drifts)
    if review.problem:
        console().print(visible(f"{server.name}: cannot be verified: {review.problem}", lines=True), style="yellow")
    if review.drifts:
        console().print(visible(f"To accept: {server.command_line('approve', anywhere=False)}"))


def counts(pins: Pins) -> str:
    """How much is pinned, as in "14 tools, 1 prompt"."""
    numbers = [(len(pins.record.get(kind.name, ())), kind.name) for kind in KINDS]
    return ", ".join(f"{n} {name[:-1] if n == 1 else name}" for n, name in numbers if n) or "no entries"
