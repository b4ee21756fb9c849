"""The SDK's OAuth client, set up for an account, and its errors in our words."""

from __future__ import annotations

import asyncio
import contextlib
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth

from stateguard import Misuse, __version__
from stateguard.adapter import make_private_folder, visible
from stateguard_adapters.mcp.http.sign_in.account import Account, OwnClient

_LOOPBACK = ("all://localhost", "all://127.0.0.1", "all://[::1]")
_GIVE_DOCUMENT = "publish one, and give its address to `stateguard login` as --client-metadata-url"
# For these, the SDK's own text gives advice on its Python interface.
_CAUSES = {
    "access_denied": "the sign-in was denied",
    "insecure_server_url": "tokens are sent only over HTTPS, or to this machine",
    "issuer_not_listed": "the server does not list this client's authorization server",
    "no_tokens": "nobody is signed in",
    "pkce_not_advertised": "its authorization server does not offer PKCE with S256",
    "resource_mismatch": "its OAuth metadata is for another resource than this URL",
    "store_failed": "the stored sign-in cannot be read or written; `stateguard logout` removes it",
}
_OPEN_BROWSER = "import sys, webbrowser; sys.exit(not webbrowser.open(sys.argv[1]))"


class Steps(oauth.OAuthSteps):
    """Remembers the latest request for authorization, whose URL the SDK does not hand out."""

    pending: oauth.PendingAuthorization

    def __init__(self, client: OwnClient) -> None:
        self.client = client

    async def discover(self, ctx: oauth.StepContext, /) -> oauth.Discovery:
        """The SDK takes metadata for the server's URL or its whole origin. A path between the two is as good."""
        asked: list[httpx2.URL] = []

        async def note(request: httpx2.Request) -> None:
            asked.append(request.url)

        def noting_client() -> httpx2.AsyncClient:
            (client := http_client()).event_hooks["request"].append(note)
            return client

        try:
            return await super().discover(replace(ctx, http_client_factory=noting_client))
        except oauth.OAuthError as error:
            if error.reason != "resource_mismatch" or not (parent := await _parent_named_at(asked[-1], ctx.server_url)):
                raise
        return await super().discover(replace(ctx, settings=replace(ctx.settings, resource=parent)))

    async def get_client(
        self, ctx: oauth.StepContext, discovery: oauth.Discovery, scopes: Sequence[str], /
    ) -> oauth.RegisteredClient:
        """A client that is given here, and not in the settings, is stored with its tokens for any proxy to use."""
        server, own = discovery.authorization_server, self.client
        if own.id and own.issuer not in (None, server.issuer):
            raise oauth.OAuthError("Its authorization server is no longer the one that knows your --client-id")
        if own.id:
            return oauth.RegisteredClient(issuer=server.issuer, client_id=own.id, client_secret=own.secret)
        try:
            return await super().get_client(ctx, discovery, scopes)
        except oauth.PreRegistrationRequiredError:
            if not server.client_id_metadata_document_supported:
                raise
            lacking = "also give one of its redirect URIs as --redirect-uri" if own.metadata_url else _GIVE_DOCUMENT
            raise oauth.OAuthError(f"Its authorization server wants a metadata document; {lacking}") from None

    async def start_authorization(
        self,
        ctx: oauth.StepContext,
        discovery: oauth.Discovery,
        client: oauth.RegisteredClient,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> oauth.PendingAuthorization:
        self.pending = await super().start_authorization(ctx, discovery, client, scopes, **params)
        return self.pending


async def _parent_named_at(metadata_url: httpx2.URL, server_url: str) -> str | None:
    """The resource in a server's metadata, if that is a path above the server's own."""
    with contextlib.suppress(httpx2.HTTPError, ValueError, LookupError, TypeError):
        async with http_client() as http:
            resource = (await http.get(metadata_url)).json()["resource"]
        server = urlsplit(server_url)
        above = (f"{server.scheme}://{server.netloc}{path}" for path in PurePosixPath(server.path).parents)
        return str(resource) if str(resource).removesuffix("/") in above else None
    return None


def user_auth(account: Account, steps: Steps) -> oauth.UserAuth:
    """The account's tokens. The SDK locks them in the store while it renews them, so only one process does."""
    redirect_uri = steps.client.redirect_uri
    try:
        settings = oauth.ServerSettings(redirect_uri=redirect_uri, allow_fixed_redirect_uri=bool(redirect_uri))
    except ValueError:
        raise Misuse("--redirect-uri takes a URL such as http://127.0.0.1:8932/callback") from None
    # A key would have to lie beside the file, and so would protect nothing.
    store = oauth.FileOAuthStore(make_private_folder(account.folder), encryption_key=None)
    try:
        app = oauth.OAuthApp(
            "stateguard",
            store=store,
            client_metadata_url=steps.client.metadata_url,
            server_settings={account.url: settings},
            steps=steps,
            http_client_factory=http_client,
        )
    except ValueError:
        raise Misuse("--client-metadata-url takes a URL such as https://example.com/stateguard.json") from None
    return app.auth(account.url, user_id="local")


def http_client() -> httpx2.AsyncClient:
    """A client for OAuth requests. As for the server itself, the environment's proxy applies, except to loopback."""
    return httpx2.AsyncClient(mounts=dict.fromkeys(_LOOPBACK), headers={"user-agent": f"stateguard/{__version__}"})


def cause(error: oauth.OAuthError) -> str:
    """Why there is no token. The server's own description is left out: it could hold a token, or instructions."""
    if isinstance(error, oauth.PreRegistrationRequiredError):
        return "its authorization server does not register clients by itself; register one, and give its --client-id"
    if error.error_code == "invalid_grant" or error.reason in ("no_refresh_token", "token_rejected"):
        return "the sign-in has expired or was revoked"
    text = str(error).rstrip(".")
    return _CAUSES.get(error.reason) or visible(text[:1].lower() + text[1:])[:300]


async def open_browser(url: str) -> bool:
    """Open the person's browser, away from the proxy's own streams, and say whether there was one.

    Some browsers return only when they are closed.
    """
    quiet = subprocess.DEVNULL
    # With TERM set, Python would fall back on a text browser, which here has no terminal.
    environment = {name: value for name, value in os.environ.items() if name != "TERM"}
    command = [sys.executable, "-I", "-c", _OPEN_BROWSER, url]
    # Not a process of asyncio, which would kill it, and the browser with it, when the loop ends.
    opener = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, env=environment, start_new_session=True)
    while opener.poll() is None:
        await asyncio.sleep(0.05)
    return opener.returncode == 0
