"""The token for each request of a proxy: stored, renewed, or got through the browser on first need."""

from __future__ import annotations

import asyncio
import contextlib
import shlex
import time
from collections.abc import AsyncIterator

import httpx2
from mcp.client import oauth

from stateguard import StateguardError
from stateguard.adapter import open_store
from stateguard_adapters.mcp.http.replies import Reply
from stateguard_adapters.mcp.http.sign_in.account import Account, Need, NoToken, TokenRequest, remembered_client
from stateguard_adapters.mcp.http.sign_in.oauth import Steps, cause, open_browser, user_auth
from stateguard_adapters.mcp.wire.stderr import tell

_POLL_SECONDS = 0.25


class Tokens:
    """An account's tokens, as the SDK keeps them. It belongs to one event loop."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._steps = Steps(remembered_client(account))
        self._auth = user_auth(account, self._steps)
        #: The latest sign-in in the browser, which ends with why it failed, or with None.
        self._attempt: asyncio.Task[str | None] | None = None
        self._wait_until = 0.0

    async def current(self, request: TokenRequest) -> str | None:
        """The token to send, or None if nobody has signed in. The server may not ask for one."""
        try:
            return await self._auth.get_access_token()
        except oauth.OAuthError as error:
            if error.reason == "no_tokens":
                return None
            return await self._after(error, None, None, request)

    async def replacement(self, rejected: str | None, reply: Reply, request: TokenRequest) -> str | None:
        """Another token, after a 401 or 403. None if no token would help."""
        header = reply.headers.get("www-authenticate", "").encode("latin-1")
        response = httpx2.Response(reply.status, headers={b"www-authenticate": header})
        if (challenge := oauth.Challenge.from_response(response, self._account.url)) is None:
            return None
        try:
            return await self._auth.get_access_token(rejected_token=rejected, challenge=challenge)
        except oauth.OAuthError as error:
            return await self._after(error, rejected, challenge, request)

    async def close(self) -> None:
        if self._attempt:
            self._attempt.cancel()
            await asyncio.wait([self._attempt])

    async def _after(
        self, error: oauth.OAuthError, rejected: str | None, challenge: oauth.Challenge | None, request: TokenRequest
    ) -> str:
        """Get a person to sign in, if that can help and may be done here. Otherwise raise `NoToken`."""
        if isinstance(error, oauth.OAuthUnavailableError):
            raise NoToken(503, f"cannot be signed in to just now: {cause(error)}")
        command, why, status = self._account.login_command, cause(error), 401
        if challenge and challenge.insufficient_scope:
            status = 403
            command += "".join(f" --oauth-scope={shlex.quote(scope)}" for scope in challenge.scopes[:20])
        seconds, need = self._account.browser_seconds, request.need
        if isinstance(error, oauth.AuthorizationRequiredError) and seconds is not None and need is not Need.BACKGROUND:
            attempt = self._begin(rejected, challenge, request.started + seconds)
            # Only a handshake waits. A call was verified a moment ago, and must not go out minutes later.
            while need is Need.HANDSHAKE:
                is_over = attempt.done() or time.monotonic() > self._wait_until
                if token := await self._newer(rejected):
                    return token
                if is_over:
                    break
                await asyncio.wait([attempt], timeout=_POLL_SECONDS)
            if not attempt.done():
                advice = f"Finish signing in if a browser has opened, or run `{command}`. Then try again"
                raise NoToken(status, f"wants a sign-in (HTTP {status}): {why}. {advice}")
            why = attempt.result() or why
        raise NoToken.run(command, why, status)

    def _begin(self, rejected: str | None, challenge: oauth.Challenge | None, until: float) -> asyncio.Task[str | None]:
        """After a failure the person is not asked again: they may have said no."""
        if self._attempt is None or (self._attempt.done() and self._attempt.result() is None):
            self._attempt = asyncio.create_task(self._sign_in(rejected, challenge))
            self._wait_until = until
        return self._attempt

    async def _sign_in(self, rejected: str | None, challenge: oauth.Challenge | None) -> str | None:
        try:
            async with _turn(self._account) as had_to_wait:
                if await self._newer(rejected):
                    return None
                if had_to_wait:
                    return "the sign-in that another proxy began was not completed"
                if (client := remembered_client(self._account)) != self._steps.client:  # `login` has run since
                    self._steps = Steps(client)
                    self._auth = user_auth(self._account, self._steps)
                await oauth.authorize_in_browser(self._auth, challenge, open_url=self._open)
                self._account.note_success()
        except oauth.OAuthError as error:
            return cause(error)
        except (StateguardError, OSError) as error:
            return str(error)
        tell("signed in")
        return None

    async def _open(self, url: str) -> None:
        tell(f"the server wants a sign-in; opening a browser at {self._steps.pending.url}")
        if not await open_browser(url):
            raise oauth.OAuthError("there is no browser to open here")

    async def _newer(self, rejected: str | None) -> str | None:
        """A token that has been stored meanwhile, by any process."""
        with contextlib.suppress(oauth.OAuthError):
            stored = await self._auth.get_tokens()
            if stored and not stored.expired and stored.access_token != rejected:
                return stored.access_token
        return None


@contextlib.asynccontextmanager
async def _turn(account: Account) -> AsyncIterator[bool]:
    """Proxies that start together open one browser window between them. Says whether another was first."""
    locks, had_to_wait = open_store("memory:"), False
    while (release := locks.try_lock(account.folder)) is None:
        had_to_wait = True
        await asyncio.sleep(_POLL_SECONDS)
    try:
        yield had_to_wait
    finally:
        release()
