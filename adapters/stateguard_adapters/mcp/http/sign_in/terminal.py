"""Sign in and out for a person at a terminal."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import threading
from collections.abc import Sequence
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth

from stateguard import Unverifiable
from stateguard.adapter import visible
from stateguard_adapters.mcp.http.sign_in.account import Account, OwnClient, remember_client, remembered_client
from stateguard_adapters.mcp.http.sign_in.oauth import Steps, cause, http_client, open_browser, user_auth
from stateguard_adapters.mcp.wire.stderr import tell

_INSTRUCTIONS = """\
To sign in, open this address in a browser:

{url}

A browser on another machine ends on a page that does not load. Paste the address of that page here."""


async def sign_in(
    account: Account,
    *,
    browser: bool,
    seconds: float,
    scopes: Sequence[str],
    client: OwnClient,
) -> None:
    """Sign in, and keep a client that was named. Raises `Unverifiable`, and then an earlier sign-in stays."""
    if not (client.id or client.metadata_url):
        earlier = remembered_client(account)
        client = earlier._replace(redirect_uri=client.redirect_uri or earlier.redirect_uri)
    steps = Steps(client)
    auth = user_auth(account, steps)
    # Scopes that are asked for in this way are added to those that the server suggests.
    params = {"error": "insufficient_scope", "scope": " ".join(scopes)}
    challenge = oauth.Challenge(server_url=account.url, params=params) if scopes else None

    async def show(url: str) -> None:
        print(_INSTRUCTIONS.format(url=visible(steps.pending.url)), flush=True)
        await asyncio.gather(_take_pasted(steps.pending.redirect_uri), *([open_browser(url)] if browser else []))

    try:
        await oauth.authorize_in_browser(auth, challenge, open_url=show, timeout=seconds)
    except oauth.OAuthError as error:
        raise Unverifiable(f"not signed in: {cause(error)}. To try again, run `{account.login_command}`") from None
    if any(client):
        remember_client(account, client._replace(issuer=steps.pending.discovery.authorization_server.issuer))
    account.note_success()


async def sign_out(account: Account) -> bool | None:
    """Remove the account. Says whether the server revoked its tokens; None if there were none."""
    auth = user_auth(account, Steps(OwnClient()))
    try:
        return await auth.delete_tokens() if await auth.get_tokens() else None
    except oauth.OAuthError:  # the store is damaged
        return False
    finally:
        shutil.rmtree(account.folder)


async def _take_pasted(redirect_uri: str) -> None:
    """Make the request that a browser on this machine would have made. Only the query is taken from the person."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[str]()

    def read() -> None:
        # Not through sys.stdin, whose lock a waiting thread would hold while Python shuts down.
        with contextlib.suppress(OSError, RuntimeError), open(os.dup(0), "rb", buffering=0) as stream:
            for line in stream:
                loop.call_soon_threadsafe(lines.put_nowait, line.decode(errors="replace").strip())

    threading.Thread(target=read, name="stateguard-paste", daemon=True).start()
    while True:
        if line := await lines.get():
            with contextlib.suppress(httpx2.HTTPError, httpx2.InvalidURL, ValueError):
                async with http_client() as http:
                    if (
                        await http.get(urlsplit(redirect_uri)._replace(query=urlsplit(line).query).geturl())
                    ).is_success:
                        return
            tell("that address does not belong to this sign-in; paste the whole address of the last page")
