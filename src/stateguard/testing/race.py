"""Inject a change at a chosen moment, or at every moment in turn."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Self, Unpack

from stateguard.core.errors import Misuse
from stateguard.core.text import visible
from stateguard.testing.exploring.explorer import Explorer, Options
from stateguard.testing.exploring.folder import Folder
from stateguard.testing.findings import Exploration, NeverFired
from stateguard.testing.mutations import Mutation, StrPath
from stateguard.testing.outsider import Change, Outsider, name_of
from stateguard.testing.tracing import hooks
from stateguard.testing.tracing.operations import KINDS, Kind, Operation, locate

_MOST_LISTED = 12


class _Injection:
    """A change that waits for one side of the nth operation of a kind."""

    def __init__(self, change: Change, side: hooks.Side, kind: Kind, path: StrPath | None, nth: int) -> None:
        self.change, self.name, self.side, self.kind, self.nth = change, name_of(change), side, kind, nth
        # Through a descriptor, a file is known by where its name leads.
        self.paths = [] if path is None else [locate(path), os.path.realpath(path)]
        self.seen = 0
        self.outsider: Outsider | None = None
        self._waiting_thread: int | None = None

    def reach(self, side: hooks.Side, operation: Operation) -> None:
        if self.outsider:
            return
        if self._waiting_thread == threading.get_ident():
            self.outsider = Outsider(self.change)
        elif side == "before" and self._matches(operation):
            self.seen += 1
            if self.seen == self.nth and self.side == "before":
                self.outsider = Outsider(self.change)
            elif self.seen == self.nth:
                self._waiting_thread = threading.get_ident()

    def _matches(self, operation: Operation) -> bool:
        return any(operation.is_a(self.kind, path) for path in self.paths) if self.paths else operation.is_a(self.kind)

    def __str__(self) -> str:
        place = f" of {visible(self.paths[0])}" if self.paths else ""
        return (
            f"{self.name} never fired: it waited {self.side} {self.kind} number {self.nth}{place}, and saw {self.seen}"
        )


class _Injections:
    """Listens on behalf of the injections of one race."""

    def __init__(self, folder: Folder) -> None:
        self.all: list[_Injection] = []
        self.recent: deque[Operation] = deque(maxlen=_MOST_LISTED)
        self._folder = folder
        self._lock = threading.Lock()

    def wants(self, operation: Operation) -> bool:
        return self._folder.concerns(operation) or any(
            path in each.paths for each in self.all for path in operation.paths
        )

    def miss(self, what: str) -> None:
        """An injection says for itself that it never fired."""

    def reach(self, side: hooks.Side, operation: Operation) -> None:
        if side == "before":
            self.recent.append(operation)
        for injection in self.all:
            with self._lock:
                injection.reach(side, operation)
            if injection.outsider:
                injection.outsider.settle()


class Race:
    """Races on the files of a scratch folder. As a context manager, it ends with `assert_fired` and `close`."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(os.path.realpath(folder))
        if not self.folder.is_dir():
            raise Misuse(f"{folder} is not a folder")
        self._injections: _Injections | None = None

    def inject(
        self,
        change: Change,
        *,
        before: Kind | None = None,
        after: Kind | None = None,
        on: StrPath | None = None,
        nth: int = 1,
    ) -> None:
        """Make `change` once, just before or after the nth operation of a kind from now, in any thread.

        Only operations on the path `on` count. That is by default a ready mutation's own path, and for
        any other change the whole folder.
        """
        kind = before or after
        if kind == "call":
            raise Misuse("for one call to a scripted server, use its own cues: server.before(...) or server.after(...)")
        if kind not in KINDS or (before and after):
            raise Misuse(f"give either before= or after=, as one of {', '.join(k for k in KINDS if k != 'call')}")
        if not isinstance(nth, int) or nth < 1:
            raise Misuse(f"nth counts from 1, not {nth!r}")
        if kind == "launch" and (after or on):
            raise Misuse("a launch takes neither after= nor on=: what the child process does cannot be seen")
        if on is None and kind != "launch" and isinstance(change, Mutation):
            on = change.path
        with hooks.unseen():
            injection = _Injection(change, "before" if before else "after", kind, on, nth)
            if self._injections is None:
                self._injections = _Injections(Folder(str(self.folder)))
            hooks.listen(self._injections)
            self._injections.all.append(injection)

    def explore(self, function: Callable[[], object], change: Change, **options: Unpack[Options]) -> Exploration:
        """Rerun `function`, making `change` around each of its operations in turn. Raises `RaceFound`.

        The folder and each scripted server are put back as they are now before each run, and at the end.
        """
        __tracebackhide__ = True
        return Explorer(str(self.folder), change, **options).run(function)

    async def aexplore(
        self, function: Callable[[], Awaitable[object]], change: Change, **options: Unpack[Options]
    ) -> Exploration:
        """`explore`, for an async function."""
        __tracebackhide__ = True
        return await Explorer(str(self.folder), change, **options).arun(function)

    def assert_fired(self) -> None:
        """Wait for the changes that have started. Raise `NeverFired` if one has not, or has failed."""
        __tracebackhide__ = True
        if self._injections is None:
            return
        for injection in self._injections.all:
            if injection.outsider:
                injection.outsider.finish()
                if injection.outsider.error:
                    raise NeverFired(
                        f"{injection.name} failed: {injection.outsider.error!r}"
                    ) from injection.outsider.error
        if waiting := [str(each) for each in self._injections.all if not each.outsider]:
            seen = [
                f"  {each.source}  [{visible(each.describe(str(self.folder)))}]" for each in self._injections.recent
            ]
            heading = "The latest file operations:" if seen else "No file operation was seen."
            raise NeverFired("\n".join([*waiting, heading, *seen]))

    def close(self) -> None:
        """Stop watching, and put Python's own functions back."""
        if self._injections:
            hooks.stop(self._injections)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        __tracebackhide__ = True
        self.close()
        if failure is None:
            self.assert_fired()
