"""Everything that stateguard raises."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from stateguard.core.compare import Change
    from stateguard.core.wording import Wording


class StateguardError(Exception):
    """The base of every stateguard error."""


class Misuse(StateguardError):
    """A wrong argument, or a rules file, lockfile or ticket that cannot be used. Raised in every mode."""


class Refusal(StateguardError):
    """The action must not go ahead. `code` says why, for programs; the message says it for readers."""

    code: str = "unverifiable"
    #: The parts of the message, if it is worded for a model. None for a bare cause, such as a lock that timed out.
    wording: Wording | None = None


class StateChanged(Refusal):
    """Something differs from what was checked. `changes` lists all of it."""

    def __init__(self, changes: Iterable[Change], message: str = "", *, code: str = "changed") -> None:
        self.changes = tuple(changes)
        self.code = code
        super().__init__(self.changes, message)

    def __str__(self) -> str:
        from stateguard.core.compare import summary

        return str(self.args[1]) or f"State changed since it was checked.\n{summary(self.changes)}"

    def __repr__(self) -> str:  # some frameworks show this to the model
        return f"{type(self).__name__}({str(self)!r})"


class Unverifiable(Refusal):
    """Nothing shows that the state still holds: it could not be observed, or the ticket is not valid."""

    #: The seconds that an HTTP server asked to be left alone, in its `Retry-After` header.
    retry_after: float | None = None

    def __init__(self, message: str, *, uri: str | None = None, code: str = "unverifiable") -> None:
        self.uri = uri
        self.code = code
        super().__init__(message)
