"""The decisions for one client, with no transport in them."""

from __future__ import annotations

from stateguard_adapters.mcp.messages import Ask, Message


class Exchange:
    """One request of the client: `admit`, send it, then `finish` or `cancel`."""

    request: Message
    #: Whether `admit` and `finish` may wait. If not, call them where you are.
    admit_blocks: bool
    finish_blocks: bool

    def admit(self) -> Message | None:
        """None if the request may go to the server; or else the response to give in its place. Never raises."""
        raise NotImplementedError

    def finish(self, response: Message) -> Message:
        """What the client gets for the server's response: the same object, unless it had to change. Never raises."""
        raise NotImplementedError

    def cancel(self) -> None:
        """No response will be awaited. Never waits; safe at any time, from any thread, and more than once."""
        raise NotImplementedError


class Session:
    def open(self, request: Message, ask: Ask) -> Exchange:
        raise NotImplementedError

    def allows(self, message: Message) -> bool:
        raise NotImplementedError

    def heard(self, message: Message) -> None:
        raise NotImplementedError

    def news(self) -> list[Message]:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError
