"""Enter into the ledger what the agent's programs did to the files that it knows.

Nobody can see who wrote a file during a command. So a change counts as seen only if the command provably made it,
or the model is shown all of it. Any other is the agent's own but unseen, and stops a whole-file write.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterable, Sequence

from stateguard import Snapshot, Unverifiable
from stateguard.adapter import diff, visible
from stateguard.tools import ToolGuard
from stateguard_adapters.fs import File
from stateguard_adapters.workspace.inventory import Inventory, Version, signature
from stateguard_adapters.workspace.keeper import MOST_OWN, Change, Keeper
from stateguard_adapters.workspace.likeness import is_text, same_code, spelled_out

_MOST_LINES = 40
_MOST_CHARACTERS = 3000
_HEADING = "stateguard note: while that call ran, files that you have read changed. This is all of it:"


class Attribution:
    """`glimpsed` are the files of which the agent has seen only a part. With `showing`, short diffs go into `note`."""

    def __init__(self, keeper: Keeper, turn: str | None, glimpsed: Collection[str], *, showing: bool) -> None:
        self._keeper, self._guard, self._turn, self._glimpsed = keeper, keeper.guard, turn, glimpsed
        self._room = _MOST_CHARACTERS if showing else 0
        self._diffs: list[str] = []

    @property
    def note(self) -> str:
        """What the model must be shown, as the ledger now says that it has been."""
        return "\n\n".join([_HEADING, *self._diffs]) if self._diffs else ""

    def enter(self, changes: Sequence[Change], lost: Collection[str], returned: Collection[str]) -> None:
        """After so many changes that to enter them would keep the agent waiting, each waits for `catch_up`."""
        own = [c for c in changes if c.own and c.path in self._keeper.known and c.path not in returned]
        own = [c for c in own if c.path in lost or c.cause.kind in ("program", "check")]
        for change in sorted(own, key=lambda change: change.path):
            old, new = change.old, change.new
            new.unrecorded = old.unrecorded if old.unrecorded is not None else old.digest or ""
            if len(own) <= MOST_OWN or change.path in lost:
                self._enter(change.path, new, change, change.path in lost)

    def catch_up(self, paths: Iterable[str]) -> None:
        """Enter the changes that wait, of the files that a call is about to rely on."""
        for path in paths:
            self._enter(path, self._keeper.inventory.files[path], None, False)

    def _enter(self, path: str, version: Version, change: Change | None, lost: bool) -> None:
        file, earlier = File(path), version.unrecorded
        version.unrecorded = None
        try:
            now = file.snapshot()
        except Unverifiable:
            return
        view = self._guard.belief(file)
        if not view or not view.accepted or not view.seen or signature(path) != version.signature:
            return
        accepted = view.accepted
        if not accepted.matches(now):
            # Once a loss is told, the work that made the ledger stale is gone, and the rest is the agent's own.
            if not lost and not _was_current(accepted, earlier, change):
                return
            self._guard.absorb(file, accepted, now)
        if view.blind or path in self._glimpsed or view.seen.matches(now) or not now.exists:
            return
        replaced = self._keeper.inventory.replaced
        is_back = now.facets.get("content") in replaced  # as after `git stash pop`
        replaced += filter(None, [view.seen.facets.get("content")])
        if (version.clean or is_back) and not version.foreign:
            self._guard.accept(file, now)
        else:
            self._explain(file, view.seen, now, change.cause.command if change else "")

    def _explain(self, file: File, seen: Snapshot, now: Snapshot, command: str) -> None:
        old: bytes | None = b""
        if content := seen.facets.get("content"):
            old = self._guard.referee.recall(self._guard.scope, content) or self._keeper.copies.read(content)
        new = now.texts.get("content")
        if old is None or new is None or not (is_text(old) and is_text(new)):
            return
        if seen.facets.get("target") != now.facets.get("target"):
            return  # the name leads to a file that the agent has not read
        if same_code(file.path, old, new) or spelled_out(command, old, new):
            self._guard.accept(file, now)
        elif self._guard.may_show(file) and (text := self._short_diff(file.path, old, new)):
            self._diffs.append(text)
            self._room -= len(text)
            self._guard.show(file, now, turn=self._turn)
        elif same_code(file.path, old, new, brackets=False):
            self._guard.accept(file, now)

    def _short_diff(self, path: str, old: bytes, new: bytes) -> str | None:
        if abs(len(new) - len(old)) >= self._room:
            return None
        lines = diff(old, new, short=False)
        text = "\n".join([visible(path), *lines])
        return text if len(lines) <= _MOST_LINES and len(text) <= self._room else None


def enter_formatting(guard: ToolGuard, conversation: str, file: File, before: Snapshot, after: Snapshot) -> None:
    """Enter a change that followed the agent's write, outside any call."""
    guard.absorb(file, before, after)
    inventory = Inventory(guard.referee.store, conversation, guard.scope)
    if version := inventory.files.get(path := os.path.realpath(file.path)):
        version.signature, version.digest, version.clean = signature(path), None, ""
        inventory.save()
    view, new = guard.belief(file), after.texts.get("content")
    if view and view.seen and view.accepted and view.accepted.matches(after) and not view.blind and new is not None:
        old = guard.referee.recall(guard.scope, view.seen.facets.get("content", ""))
        if old is not None and same_code(file.path, old, new, brackets=False):
            guard.accept(file, after)


def _was_current(accepted: Snapshot, content: str | None, change: Change | None) -> bool:
    """Whether the ledger had the version that the agent's program found."""
    if accepted.facets.get("content", "") != content:
        return False
    if change is None or change.old.unrecorded is not None:
        return True
    old = change.old
    # A parent that was swapped for a link leaves the path's own signature as it was.
    moved = os.path.realpath(os.path.dirname(change.path)) != os.path.dirname(change.path)
    return accepted.exists == bool(old.signature) and not moved and not (old.is_file and stat.S_ISLNK(old.mode))
