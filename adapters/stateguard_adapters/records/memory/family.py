"""The conversations whose reads oblige a writer that has made none of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Family(NamedTuple):
    """A relative's read can refuse a write. It never stands in for one that the writer made, or has to make."""

    #: Gives the scopes of the relatives. It is called only for a write that has no read of its own.
    relatives: Callable[[], Sequence[str]] = tuple
    #: Scopes that get a copy of all that is remembered, for a family with too many members to ask each.
    pools: Sequence[str] = ()
    #: False if any one of the relatives may have been this very agent, so that the oldest read counts.
    works_together: bool = True


def pooled(scopes: Sequence[str]) -> Family:
    """The family of all the conversations that name one of these pools."""
    return Family(lambda: scopes, scopes)


def after(ended: Sequence[str]) -> Family:
    """The family of a connection that may be a restart of any of these."""
    return Family(lambda: ended, works_together=False)


ALONE = Family()
