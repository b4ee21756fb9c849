"""The flags that name an MCP server and say where its pins are, shared by the commands that take them."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from stateguard import limits
from stateguard.cli.servers import http_flags
from stateguard.core.errors import Misuse, Unverifiable
from stateguard.core.system.home import home
from stateguard.rules import FILE_NAME as RULES_NAME
from stateguard.rules import Rules
from stateguard_adapters.masking import masked
from stateguard_adapters.mcp.pins.launch import default_name
from stateguard_adapters.mcp.pins.lockfile import FILE_NAME as LOCK_NAME
from stateguard_adapters.mcp.pins.lockfile import Lockfile, check_name
from stateguard_adapters.mcp.stdio.child import Child
from stateguard_adapters.mcp.wire.upstream import Upstream

if TYPE_CHECKING:
    from stateguard_adapters.mcp.session.server import GuardedServer

_LAST_WORDS_BYTES = 4000
_LAST_LINES = 8


class Target(NamedTuple):
    """A server, and the way to reach it. `url` is the form that may be pinned."""

    name: str
    command: Sequence[str] = ()
    url: str | None = None
    connect: Callable[[], Upstream] | None = None


def seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (value := float(text)) < math.inf:
            return min(value, 1e6)
    raise argparse.ArgumentTypeError("must be a number of seconds")


def add_places(parser: argparse.ArgumentParser, *, rules: bool = True) -> None:
    """Add `--lock`, `--rules` and `--home`."""
    usual = "in the working folder if it is there, or else in the state folder"
    parser.add_argument("--lock", metavar="FILE", help=f"the lockfile (default: {LOCK_NAME}, {usual})")
    if rules:
        parser.add_argument("--rules", metavar="FILE", help=f"the rules (default: {RULES_NAME}, {usual})")
    parser.add_argument(
        "--home",
        metavar="DIR",
        help="the state folder, in place of STATEGUARD_HOME; the working folder is then not searched",
    )


def add_target(parser: argparse.ArgumentParser, *, name: bool = True) -> None:
    """Add the flags that go with `-- CMD...`, or stand in its place."""
    if name:
        parser.add_argument("--name", help="the server's name (default: that of its script, package or host)")
    parser.add_argument("--url", help="reach the server over Streamable HTTP, instead of starting a command")
    http_flags.add_upstream_options(parser)
    parser.add_argument(
        "--unpinned-arg",
        metavar="INDEX[=PATTERN]",
        action="append",
        default=[],
        help="let this argument of the command vary (0 is the program, or the URL), within a pattern in which "
        "* matches anything (repeatable)",
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=seconds,
        default=limits.ANSWER_SECONDS,
        help=f"how long the server may take to answer the guard's own requests (default: {limits.ANSWER_SECONDS:g})",
    )


def add_state_options(parser: argparse.ArgumentParser) -> None:
    """The flags that stand for settings of a `[server.NAME]` table."""
    parser.add_argument(
        "--assume-reads",
        action=argparse.BooleanOptionalAction,
        help="also repeat a tool that the server does not mark as read-only, if its name says that it looks and "
        "nothing says otherwise (the default), or repeat only what is marked",
    )
    parser.add_argument(
        "--compare",
        choices=("record", "fields"),
        help="refuse a write that sets fields when any content of the record has changed (the default), or only "
        "when those fields or its state have",
    )


def with_state_options(rules: Rules, name: str, args: argparse.Namespace) -> Rules:
    """The rules, in which those flags override the server's table."""
    given = {key: value for key in ("assume_reads", "compare") if (value := getattr(args, key)) is not None}
    tables: dict[str, Any] = rules.data.get("server", {})
    family = name.partition("@")[0]
    changed = {**tables, family: {**tables.get(family, {}), **given}}
    return Rules({**rules.data, "server": changed}, rules.path) if given else rules


def places(args: argparse.Namespace) -> tuple[Lockfile, Rules]:
    """The lockfile and the rules, both found to be sound."""
    if folder := getattr(args, "home", None):
        os.environ["STATEGUARD_HOME"] = os.path.abspath(os.path.expanduser(folder))
    lockfile = Lockfile(getattr(args, "lock", None) or (home(LOCK_NAME) if folder else None))
    lockfile.servers()
    return lockfile, Rules.load(getattr(args, "rules", None), folder=home() if folder else None)


def has_target(args: argparse.Namespace) -> bool:
    return bool(args.command or args.url)


def target(args: argparse.Namespace, lockfile: Lockfile | None = None, stderr: IO[bytes] | None = None) -> Target:
    """The server that the command line names. A child's stderr goes to `stderr`, if that is given."""
    if bool(args.command) == bool(args.url):
        raise Misuse("give the server's command after `--`, or its --url, but not both")
    if not args.url and (args.header_env or args.bearer_env):
        raise Misuse("--header-env and --bearer-env go with --url")
    connect = http_flags.connector(args) if args.url else partial(Child, args.command, stderr)
    url = args.url
    if getattr(args, "url_env", None):  # any part of it but the host may be the secret
        scheme, _, rest = url.partition("://")
        url = f"{scheme}://{rest.partition('/')[0].partition('?')[0].rpartition('@')[2]}/<secret>"
    name = args.name or default_name(args.command, url, lockfile.servers() if lockfile else {})
    return Target(check_name(name), args.command, url, connect)


def guarded(
    found: Target, lockfile: Lockfile, rules: Rules, args: argparse.Namespace, mode: Any = "enforce", **options: Any
) -> GuardedServer:
    """The server with its pins and its guard. The commands that review it enforce, whatever mode its proxy is in."""
    from stateguard.tools import ToolGuard
    from stateguard_adapters.mcp.session.server import GuardedServer

    return GuardedServer(
        found.name,
        ToolGuard(rules, store=getattr(args, "store", None), mode=mode),
        lock=lockfile,
        timeout=getattr(args, "timeout", limits.ANSWER_SECONDS),
        command=found.command,
        url=found.url,
        connect=found.connect,
        unpinned_args=getattr(args, "unpinned_arg", ()),
        explicit_home=bool(args.home),
        **options,
    )


@contextlib.contextmanager
def server_log() -> Iterator[IO[bytes]]:
    """Somewhere for a server's stderr. Its end is shown only if the server turns out to be at fault."""
    import tempfile

    with tempfile.TemporaryFile() as log:
        try:
            yield log
        except Unverifiable as error:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
            lines = log.read().decode(errors="replace").splitlines()
            # Python, Node.js and Java all indent the frames of a stack trace, and not its message.
            said = [line for line in lines if line[:1].strip() and not line.startswith("Traceback (")]
            if last_words := "\n".join(masked(said[-_LAST_LINES:])):
                raise Unverifiable(f"{error}. Its last output:\n{last_words}", code=error.code) from error
            raise
