"""Send a request in an account's name. A server that asks for no sign-in costs no import of the SDK."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from stateguard import StateguardError
from stateguard_adapters.mcp.http.replies import Reply
from stateguard_adapters.mcp.http.sign_in.account import Account, Need, NoToken, TokenRequest, require_sdk

if TYPE_CHECKING:
    from stateguard_adapters.mcp.http.sign_in.tokens import Tokens

# One for a token that another process has stored, one for a renewed token, and one for a new sign-in.
_MOST_REPLACEMENTS = 3


class Bearer:
    """Adds an account's token to requests, and replaces one that is rejected. It belongs to one event loop."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._tokens: Tokens | None = None

    async def send(self, send: Callable[[str | None], Awaitable[Reply]], need: Need) -> Reply:
        """Send a request, or raise `NoToken`. It is repeated only after a 401 or 403, which mean it did not run."""
        request = TokenRequest(need, time.monotonic())
        token = await self._open().current(request) if self._account.is_known else None
        reply = await send(token)
        for _ in range(_MOST_REPLACEMENTS):
            if not _is_challenge(reply) or not (token := await self._open().replacement(token, reply, request)):
                return reply
            reply = await send(token)
        if reply.status == 401:
            raise NoToken.run(self._account.login_command, "it rejects each new token")
        return reply

    async def close(self) -> None:
        if self._tokens:
            await self._tokens.close()

    def _open(self) -> Tokens:
        if self._tokens is None:
            try:
                require_sdk()
                from stateguard_adapters.mcp.http.sign_in.tokens import Tokens

                self._tokens = Tokens(self._account)
            except (StateguardError, OSError) as error:
                raise NoToken.run(self._account.login_command, str(error)) from None
        return self._tokens


def _is_challenge(reply: Reply) -> bool:
    lacks_scope = reply.status == 403 and "insufficient_scope" in reply.headers.get("www-authenticate", "")
    return reply.status == 401 or lacks_scope
