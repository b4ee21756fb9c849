"""What the explorer returns, and how a race test fails."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stateguard.testing.tracing.operations import Operation


@dataclass(frozen=True, slots=True)
class Outcome:
    """How one run of the function ended."""

    result: Any = None
    error: Exception | None = None


@dataclass(frozen=True, slots=True)
class Window:
    """A stretch of the function in which the change does harm."""

    #: The last operation before the window; None if it opens when the function starts.
    check: Operation | None
    #: The operation that relied on the check; None if no later one was seen.
    use: Operation | None
    outcome: Outcome
    #: Pass this as `replay=` to run this case alone.
    replay: int


@dataclass(frozen=True, slots=True)
class Exploration:
    """A search that found no window."""

    #: What the function does when nothing interferes.
    operations: tuple[Operation, ...]
    #: The runs in which the change was made while the function ran.
    injected: int
    #: Those of them that ended in a refusal.
    refused: int
    #: The runs in which the change itself failed, as deleting does once the file is gone.
    skipped: int
    #: What the function did, in any run, that the explorer could not look into. A race there is not found.
    unseen: tuple[str, ...] = ()


class NeverFired(AssertionError):
    """A change was set up and its moment never came, so the test showed nothing."""


class RaceFound(AssertionError):
    """The function goes wrong when the change lands in one of `windows`."""

    def __init__(self, report: str, windows: Sequence[Window] = ()) -> None:
        super().__init__(report)
        self.windows = tuple(windows)
