"""The command line's HTTP flags. A proxy on stdio imports this too, so the transport is imported only when used."""

from __future__ import annotations

import argparse
import os
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from stateguard import Misuse
from stateguard.adapter import home
from stateguard_adapters.masking import masked
from stateguard_adapters.mcp.wire.stderr import tell
from stateguard_adapters.mcp.wire.upstream import Upstream

if TYPE_CHECKING:
    from stateguard_adapters.mcp.http.client.address import Address
    from stateguard_adapters.mcp.http.sign_in.account import Account
    from stateguard_adapters.mcp.session.server import GuardedServer

# The relay gives up on a handshake after four times --timeout, with an error that says nothing of a sign-in.
_BROWSER_FACTOR = 3


def add_url_variable(parser: argparse.ArgumentParser) -> None:
    """Add `--url-env`."""
    parser.add_argument(
        "--url-env",
        metavar="VAR",
        action=_UrlFromEnvironment,
        help="take the server's URL from this environment variable, for a URL that holds a secret",
    )


def add_upstream_options(parser: argparse.ArgumentParser) -> None:
    """The flags that go with `--url`."""
    add_url_variable(parser)
    parser.add_argument(
        "--header-env",
        metavar="NAME=VAR",
        action="append",
        default=[],
        help="send the server the header NAME, with the value of the environment variable VAR (repeatable)",
    )
    parser.add_argument(
        "--bearer-env", metavar="VAR", help="send the server the bearer token that this environment variable holds"
    )


def add_listen_options(parser: argparse.ArgumentParser) -> None:
    """Add `--listen`, and the flags that go with it."""
    add = parser.add_argument_group("serving over HTTP").add_argument
    add(
        "--listen",
        metavar="[HOST:]PORT",
        help="serve Streamable HTTP at /mcp instead of stdio; HOST defaults to 127.0.0.1, and port 0 picks a free one",
    )
    for flag, value, text in (
        ("--allow-host", "NAME", "accept this name in the Host header, besides localhost and IP addresses"),
        ("--allow-origin", "ORIGIN", "accept requests from web pages of this origin, besides local ones"),
        ("--pass-header", "NAME", "pass this header on to the server, as one of the caller's credentials"),
    ):
        add(flag, metavar=value, action="append", default=[], help=f"{text} (repeatable)")
    add(
        "--caller-header",
        metavar="NAME",
        help="tell callers apart by this header instead of their credentials; only behind a gateway that sets it",
    )
    add(
        "--use-login",
        action="store_true",
        help="reach the server with the sign-in of `stateguard login`, on behalf of every caller",
    )
    add(
        "--max-children",
        metavar="N",
        type=_positive,
        default=64,
        help="how many copies of the server's command may run at once (default: 64)",
    )
    add(
        "--idle-timeout",
        metavar="SECONDS",
        type=_positive,
        default=1800,
        help="stop a copy of the server that no client has used or listened to for this long (default: 1800)",
    )
    add(
        "--grace",
        metavar="SECONDS",
        type=_positive,
        default=10,
        help="how long calls in flight may take to finish when the proxy is told to stop (default: 10)",
    )


def connector(args: argparse.Namespace) -> Callable[[], Upstream]:
    """What connects to the server at `--url`. Raises `Misuse` for a bad URL or header."""
    address = _address(args)

    def connect() -> Upstream:
        from stateguard_adapters.mcp.http.client.remote import Remote

        return Remote(address)

    return connect


def serve(server: GuardedServer, args: argparse.Namespace) -> None:
    """Serve at `--listen` until a signal says to stop."""
    from stateguard_adapters.mcp.http.server.listener import listen

    address = _address(args) if args.url else None
    if args.use_login:
        if not (address and address.account):
            raise Misuse("--use-login goes with --url, and takes the place of --bearer-env")
        tell("whoever can reach this proxy acts with your sign-in: the proxy itself asks for no credentials")
    listen(server, address, args)


def account(address: Address, args: argparse.Namespace) -> Account:
    """The sign-in for an address. Its command works from any folder, and repeats no URL that may hold a secret."""
    from stateguard_adapters.mcp.http.sign_in.account import Account

    url, hidden = address.url, getattr(args, "url_env", None)
    if not hidden and address.scrub(url) == url == masked([url])[0]:
        words = ["--url", url]
    elif name := getattr(args, "name", None):
        words = [name]
    else:
        words = ["--url-env", hidden] if hidden else ["--url", "URL"]
    if os.environ.get("STATEGUARD_HOME") or getattr(args, "home", None):
        words += ["--home", home()]
    return Account(url, shlex.join(["stateguard", "login", *words]))


def _address(args: argparse.Namespace) -> Address:
    from stateguard_adapters.mcp.http.client.address import Address

    headers = {}
    for setting in args.header_env:
        name, _, source = setting.partition("=")
        if not source:
            raise Misuse("--header-env takes NAME=VAR, such as X-Api-Key=MY_KEY")
        # A client fills in an optional key, such as ${KEY:-}, with nothing.
        is_empty = source in os.environ and not os.environ[source].strip()
        headers[name] = "" if is_empty else variable("--header-env", source)
    if args.bearer_env:
        headers["authorization"] = "Bearer " + variable("--bearer-env", args.bearer_env)
    address, listens = Address(args.url, headers), getattr(args, "listen", None)
    if "authorization" not in address.headers and (not listens or args.use_login):
        # Only a proxy on stdio opens a browser. The other commands may be running in a script.
        seconds = _BROWSER_FACTOR * args.timeout if "listen" in args and not listens else None
        address.account = account(address, args)._replace(browser_seconds=seconds)
    return address


def variable(flag: str, name: str) -> str:
    """The value of the environment variable that a flag names."""
    if value := os.environ.get(name, "").strip():
        return value
    # Whoever wrote $TOKEN for TOKEN has given us the secret itself.
    if name.isidentifier() and name.isupper() and ("_" in name or len(name) < 16):
        raise Misuse(f"{flag}: the environment variable {name} is not set, or is empty")
    raise Misuse(f"{flag} takes the name of an environment variable that is set, not its value")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, at least 1")
    return int(text)


class _UrlFromEnvironment(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, name: Any, _: Any = None) -> None:
        try:
            args.url, args.url_env = variable("--url-env", name), name
        except Misuse as error:
            parser.error(str(error))
