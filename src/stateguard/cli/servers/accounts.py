"""Which sign-in `login` and `logout` mean: that for a URL, an entry of a client's config or a pinned server."""

from __future__ import annotations

import argparse
import os

from stateguard.cli.servers import http_flags
from stateguard.cli.servers.target import add_places, places
from stateguard.core.errors import Misuse
from stateguard.core.system.home import home
from stateguard.core.text import visible
from stateguard_adapters.clients.entry import ServerEntry
from stateguard_adapters.clients.listing import entries_in, known_configs
from stateguard_adapters.clients.proxy_call import ProxyCall
from stateguard_adapters.mcp.http.client.address import Address
from stateguard_adapters.mcp.http.sign_in.account import Account
from stateguard_adapters.mcp.pins.launch import pinned_launch


def add_account(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (NAME | --url URL)"
    parser.add_argument("name", metavar="NAME", nargs="?", help="a server in a client's config, or a pinned one")
    parser.add_argument("--url", help="the server's URL, exactly as its proxy is given it")
    http_flags.add_url_variable(parser)
    add_places(parser, rules=False)


def account(args: argparse.Namespace) -> tuple[Account, str]:
    """The account, and what to call it. The state folder becomes the one that its proxy uses."""
    if bool(args.name) == bool(args.url):
        raise Misuse("give the server's NAME or its --url, but not both")
    url = args.url or _configured_url(args) or _pinned_url(args)
    if args.home:
        os.environ["STATEGUARD_HOME"] = os.path.abspath(os.path.expanduser(args.home))
    address = Address(url, {})
    return http_flags.account(address, args), visible(args.name or address.origin)


def _configured_url(args: argparse.Namespace) -> str | None:
    """A wrapped entry goes by the name of its pins, and failing that by its name in the config, as any other does."""
    entries = [] if args.lock else list(entries_in(known_configs()))
    named = [pair for pair in entries if pair[1] and pair[1].value("--name") == args.name]
    named = named or [(entry, call) for entry, call in entries if entry.name == args.name]
    found = {(_url_of(entry, call), args.home or (call and call.value("--home")) or home()) for entry, call in named}
    if len(found) > 1:
        raise Misuse(f"several servers are named '{visible(args.name)}'; give the --url of the one that you mean")
    if not found:
        return None
    url, folder = found.pop()
    args.home = args.home or (None if folder == home() else folder)
    return url


def _url_of(entry: ServerEntry, call: ProxyCall | None) -> str:
    data, client = entry.data, entry.client
    if call.command if call else "command" in data:
        raise _not_remote(entry.name)
    if call:
        url = call.value("--url") or data.get(client.env_key, {}).get(call.value("--url-env"))
    else:
        url = next((data[key] for key in client.url_keys if key in data), None)
    if not isinstance(url, str) or len(client.literal_parts(url)) > 1:
        raise _url_unknown(entry.name)
    return url


def _pinned_url(args: argparse.Namespace) -> str:
    lockfile, _ = places(args)
    if (launch := pinned_launch(lockfile.path, lockfile.pins(args.name))) is None:
        raise _url_unknown(args.name)
    if (url := launch[1]) is None:
        raise _not_remote(args.name)
    return url


def _not_remote(name: str) -> Misuse:
    return Misuse(f"'{visible(name)}' is started as a command, and only a server at a URL has a sign-in")


def _url_unknown(name: str) -> Misuse:
    return Misuse(f"only its client knows the whole URL of '{visible(name)}'; give it with --url or --url-env")
