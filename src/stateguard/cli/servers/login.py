"""Sign in to a server with OAuth, in a browser. Every proxy for that URL then uses the sign-in, and keeps it fresh.
The address to open is also printed, for a machine without a browser."""

from __future__ import annotations

import argparse
import asyncio

from stateguard.cli.dispatch import HOLDS
from stateguard.cli.servers.accounts import account, add_account
from stateguard.cli.servers.http_flags import variable
from stateguard.cli.servers.target import seconds
from stateguard.core.errors import Misuse
from stateguard_adapters.mcp.http.sign_in.account import require_sdk


def configure(parser: argparse.ArgumentParser) -> None:
    add_account(parser)
    add = parser.add_argument
    add("--no-browser", action="store_true", help="only print the address to open")
    add("--timeout", metavar="SECONDS", type=seconds, default=300, help="how long to wait for you (default: 300)")
    add(
        "--oauth-scope",
        metavar="SCOPE",
        action="append",
        default=[],
        help="ask for this scope, besides those that the server suggests (repeatable)",
    )
    add = parser.add_argument_group("for a server that does not register clients (kept until logout)").add_argument
    add("--client-id", metavar="ID", help="the client's id")
    add("--client-secret-env", metavar="VAR", help="the environment variable that holds the client's secret")
    add("--client-metadata-url", metavar="URL", help="the HTTPS address of a client metadata document of yours")
    add("--redirect-uri", metavar="URL", help="the client's redirect URI, such as http://127.0.0.1:8932/callback")


def run(args: argparse.Namespace) -> int:
    found, label = account(args)
    if args.client_secret_env and not args.client_id:
        raise Misuse("--client-secret-env goes with --client-id")
    if args.client_id and args.client_metadata_url:
        raise Misuse("give --client-id or --client-metadata-url, but not both")
    secret = variable("--client-secret-env", args.client_secret_env) if args.client_secret_env else None
    require_sdk()
    from stateguard_adapters.mcp.http.sign_in.account import OwnClient
    from stateguard_adapters.mcp.http.sign_in.terminal import sign_in

    asyncio.run(
        sign_in(
            found,
            browser=not args.no_browser,
            seconds=args.timeout,
            scopes=args.oauth_scope,
            client=OwnClient(args.client_id, secret, None, args.client_metadata_url, args.redirect_uri),
        )
    )
    print(f"Signed in to {label}.")
    return HOLDS
