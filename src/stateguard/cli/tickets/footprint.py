"""What changed beneath a folder while a command ran, apart from what was allowed to."""

from __future__ import annotations

import contextlib
import os
import sys
from functools import partial

from stateguard.core.compare import Change
from stateguard.core.errors import Misuse, StateChanged, Unverifiable
from stateguard.core.guarding.referee import Referee
from stateguard.core.guarding.watch import reverted
from stateguard.core.resource import observe
from stateguard.core.snapshot import Snapshot
from stateguard.core.text import label
from stateguard.core.ticket import Ticket
from stateguard_adapters.fs import File, Tree
from stateguard_adapters.fs.observing.reading import FOLDER

_MOST_REMARKED = 10


class Footprint:
    """Snapshots and watches a folder from the start of its `with` block."""

    def __init__(self, folder: str, allowed: list[str], referee: Referee) -> None:
        if not os.path.isdir(folder):
            raise Misuse(f"--footprint {folder}: not a folder")
        self._tree = Tree(folder, exclude=allowed)
        self._referee = referee

    def __enter__(self) -> Footprint:
        self._before = observe(self._tree)
        self._containers = _containers(self._before)
        self._watcher = self._tree.watch(lambda: None, True)
        return self

    def __exit__(self, *_: object) -> None:
        self._watcher.close()

    def verify(self, ticket: Ticket) -> None:
        """Raise, and audit under the ticket, unless all that changed was allowed to."""
        refuse = partial(self._referee.refuse, scope=ticket.terms.scope, ticket=ticket.id)
        try:
            changes = self._changes(ticket.terms.scope)
        except Unverifiable as refusal:
            return refuse(refusal)
        if changes:
            refuse(StateChanged(changes, code="footprint"))

    def _changes(self, scope: str) -> list[Change]:
        after = observe(self._tree, self._before)
        excused = self._containers | _containers(after)
        changes = [
            change
            for change in self._referee.changes(scope, self._before, after)
            if change.uri not in excused or change.kind not in ("added", "removed")
        ]
        try:
            return changes + [reverted(uri) for uri in self._undone(after) if uri not in excused]
        except Unverifiable:  # events were lost, which matters only if nothing else refuses
            if changes:
                return changes
            raise

    def _undone(self, after: Snapshot) -> list[str]:
        """What was written to and ended as it began. Files that came and went are mentioned, and no fault."""
        before, disturbed = self._before.members, sorted(self._watcher.disturbed())
        passing = [uri for uri in disturbed if uri not in before and uri not in after.members and uri != after.uri]
        if passing:
            more = f" and {len(passing) - _MOST_REMARKED} more" * (len(passing) > _MOST_REMARKED)
            names = ", ".join(map(label, passing[:_MOST_REMARKED]))
            print(f"stateguard: made and removed again: {names}{more}", file=sys.stderr)
        same = [uri for uri in disturbed if uri in before and before[uri] == after.members.get(uri)]
        if after.uri in disturbed and after.facets == self._before.facets:
            same.insert(0, after.uri)
        return same


def _containers(snapshot: Snapshot) -> set[str]:
    """The folders that hold something, and nothing but what is allowed: they come and go with it."""
    folders = {uri for uri, facets in snapshot.members.items() if facets["type"] == FOLDER}
    for uri in snapshot.members.keys() - folders:
        while (uri := uri.rpartition("/")[0]) in folders:
            folders.remove(uri)
    return {uri for uri in folders if _holds_something(File.from_uri(uri).path)}


def _holds_something(folder: str) -> bool:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return any(entries)
    return False
