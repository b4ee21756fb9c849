"""Remember what a store missed while it was unavailable, so that a stale write cannot pass as a blind one later."""

from __future__ import annotations

import contextlib
import os

from stateguard.core.snapshot import digest
from stateguard.core.system.files import open_private
from stateguard.core.system.home import home
from stateguard.stores import default_store_url

#: A scope whose ledger missed a read, or a scope and a name for something else, such as a call's approval.
Gap = str | tuple[str, str]


class Gaps:
    """Each gap is an empty file in the state folder, which outlives the process and needs no room on a full disk.

    It is also held in memory, for a replica that has no writable disk.
    """

    def __init__(self, store_url: str) -> None:
        self._store_name = "" if store_url == default_store_url() else store_url
        self._own: set[Gap] = set()

    def add(self, gap: Gap) -> bool:
        """Returns whether other processes can learn of it."""
        self._own.add(gap)
        try:
            os.close(open_private(self._path(gap)))
        except OSError:
            return False
        return True

    def __contains__(self, gap: Gap) -> bool:
        return gap in self._own or os.path.exists(self._path(gap))

    def discard(self, gap: Gap) -> None:
        self._own.discard(gap)
        with contextlib.suppress(OSError):
            os.unlink(self._path(gap))

    def own_scopes(self) -> list[str]:
        """The scopes of which this process has missed a read."""
        return [gap for gap in self._own.copy() if isinstance(gap, str)]

    def _path(self, gap: Gap) -> str:
        return home("hook-gaps", digest(f"{gap!a}{self._store_name}".encode(errors="replace"))[-32:])
