"""The steps that every request goes through."""

from __future__ import annotations

import math

from stateguard import Refusal, StateguardError
from stateguard.adapter import unverified
from stateguard_adapters.mcp.session.context import Context
from stateguard_adapters.mcp.wire.messages import Message, refusal_reply
from stateguard_adapters.mcp.wire.upstream import tell_seldom


class Exchange:
    """One request of the client: `admit`, send it, then `finish` or `cancel`. This one has nothing to decide."""

    #: Whether `admit` and `finish` may wait. If not, call them where you are.
    admit_blocks = False
    finish_blocks = False
    #: When, by the monotonic clock, to stop waiting for the response.
    deadline = math.inf

    def __init__(self, context: Context, request: Message) -> None:
        #: What goes to the server. `admit` may put another message in its place.
        self.request = request
        self._context = context
        self._manifest = context.manifest

    def admit(self) -> Message | None:
        """None if the request may go to the server; or else the response to give in its place. Never raises."""
        try:
            if self.admit_blocks:
                self._admit()
        except Exception as error:
            return self._refusal(error)
        return None

    def finish_waits_for_server(self) -> bool:
        """Ask once the response has come. Unless this says no, keep `finish` off the thread that reads the server."""
        return False

    def finish(self, response: Message) -> Message:
        """What the client gets for the server's response: the same object, unless it had to change. Never raises."""
        return response

    def cancel(self) -> None:
        """No response will be awaited. Never waits; safe at any time, from any thread, and more than once."""

    def _admit(self) -> None:
        raise NotImplementedError

    def _refusal(self, error: Exception) -> Message | None:
        """Whatever went wrong, the request does not get through unverified."""
        if isinstance(error, Refusal) and error.wording:
            return refusal_reply(self.request, error)
        # The text of a fault in the guard could quote the server, so only the person gets it.
        expected = isinstance(error, StateguardError)
        tell_seldom(f"{self._context.server.name}: {self.request.method}: {error if expected else repr(error)}")
        cause = error if expected else f"of an internal error ({type(error).__name__})"
        try:
            self._context.server.refuse(unverified(str(self.request.method), cause))
        except Refusal as refusal:
            return refusal_reply(self.request, refusal)
        return None
