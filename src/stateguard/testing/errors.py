"""How a race test fails."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stateguard.testing.findings import Window


class NeverFired(AssertionError):
    """A change was set up and its moment never came, so the test showed nothing."""


class RaceFound(AssertionError):
    """The function goes wrong when the change lands in one of `windows`."""

    def __init__(self, report: str, windows: Sequence[Window] = ()) -> None:
        super().__init__(report)
        self.windows = tuple(windows)
