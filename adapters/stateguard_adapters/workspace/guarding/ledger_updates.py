"""Tell an agent's ledger of the changes during its commands, so that its own work does not make it stale.

A change counts as seen only if the command provably made it, or the model is shown all of it. Any other change during a
program is accepted but unseen, and stops a whole-file write.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby, pairwise

from stateguard import Snapshot, Unverifiable
from stateguard.adapter import diff, digest, visible
from stateguard_adapters.fs import File
from stateguard_adapters.workspace.files.layout import is_text, same_code, spelled_out
from stateguard_adapters.workspace.files.rebuilt import Classifier
from stateguard_adapters.workspace.guarding import messages
from stateguard_adapters.workspace.guarding.seen import Seen
from stateguard_adapters.workspace.history.model import Change, Version

#: With more changes than this, the ledger learns of each only when a call relies on its file.
MOST_ENTERED = 200
#: With more changes than this, git is asked at once which of the files are private.
_MOST_ASKED_SINGLY = 30
_MOST_LINES = 40
_MOST_CHARACTERS = 3000
_HEADING = "stateguard note: while that call ran, files that you have read changed. This is all of it:"


class LedgerUpdates:
    """The updates of one hook. A change is `waiting` in the history until it has been entered."""

    def __init__(self, seen: Seen, classifier: Classifier) -> None:
        self._seen, self._guard, self._history, self._classifier = seen, seen.guard, seen.versions.history, classifier
        self._room = _MOST_CHARACTERS
        self._diffs: list[str] = []

    @property
    def note(self) -> str:
        """What the model must be shown, as the ledger now says that it has been."""
        return "\n\n".join([_HEADING, *self._diffs]) if self._diffs else ""

    def enter(
        self, changes: Collection[Change], command: str = "", *, showing: bool = False, now: bool = False
    ) -> None:
        """Enter changes. With `showing`, short diffs go into `note`. Without `now`, too many of them go on waiting."""
        takes_all = now or len(changes) <= MOST_ENTERED
        if takes_all and len(changes) > _MOST_ASKED_SINGLY:
            self._classifier.private({change.path for change in changes})
        for path, group in groupby(sorted(changes, key=lambda c: (c.path, c.number)), key=lambda change: change.path):
            latest = list(group)
            if takes_all or any(change.verdict for change in latest):
                earlier = [c for c in self._history.changes_within(path, "waiting") if c.number < latest[0].number]
                self._enter_file([*earlier, *latest], command, showing)
                for change in (*earlier, *latest):
                    change.waiting = False
                    self._history.save(change)

    def catch_up(self, places: Iterable[str]) -> None:
        """Enter this agent's changes that wait, of these files and of those in these folders."""
        if self._history.run("SELECT 1 FROM change WHERE waiting LIMIT 1"):
            waiting = {c.number: c for place in places for c in self._history.changes_within(place, "waiting")}
            calls = filter(None, map(self._history.call, {change.call for change in waiting.values()}))
            own = {call.number for call in calls if call.scope == self._guard.scope}
            self.enter([change for change in waiting.values() if change.call in own], now=True)

    def excuse_private(self, paths: Iterable[str]) -> list[File]:
        """Accept and tell the changes of files for secrets, as no read of one may be asked for. Returns those files."""
        changed = {}
        for path in dict.fromkeys(paths):
            view = self._guard.belief(File(path), turn=self._seen.turn) if path in self._seen.known else None
            entry = self._history.entry(path) if view else None
            if entry and view and view.seen and _content(view.seen) != entry.version.digest:
                changed[path] = view.accepted
        found = [File(path) for path in sorted(self._classifier.private(changed))]
        for file in found:
            if (accepted := changed[file.path]) and not accepted.matches(now := file.snapshot()):
                self._guard.absorb(file, accepted, now)
                self._history.leave_note(self._guard.scope, messages.private_change(file.path))
        return found

    def _enter_file(self, changes: Sequence[Change], command: str, showing: bool) -> None:
        """Accept the changes of one file, and let them count as seen if they may."""
        file, last = File(changes[-1].path), changes[-1]
        try:
            now = file.snapshot()
        except Unverifiable:
            return
        view = self._guard.belief(file)
        if not (view and view.accepted and view.seen) or not self._has_content(now, last, last.new):
            return
        if not view.accepted.matches(now):
            # Once a loss is told, the work that made the ledger stale is gone, and the rest is the agent's own.
            if not any(change.verdict for change in changes) and not self._leads_from(view.accepted, changes):
                return
            self._guard.absorb(file, view.accepted, now)
        if view.blind or self._guard.has_read_only_part(file) or view.seen.matches(now) or not now.exists:
            return
        is_back = self._seen.knew(last.new.digest)  # as after `git stash pop`
        self._seen.remember(_content(view.seen))
        if last.new.commit or is_back:
            self._guard.accept(file, now)
        elif view.seen.facets.get("target") == now.facets.get("target"):  # or else it leads to a file never read
            self._account_for(file, self._seen.recall(_content(view.seen)), now, changes, command, showing)

    def _account_for(
        self, file: File, old: bytes | None, now: Snapshot, changes: Sequence[Change], command: str, showing: bool
    ) -> None:
        """Let a new text count as seen if it holds nothing new to the model, or if its diff can be shown."""
        guard, new = self._guard, now.texts.get("content")
        texts = (old, new) if old is not None and new is not None and is_text(old) and is_text(new) else None
        if texts and (same_code(file.path, *texts) or spelled_out(command, *texts)):
            guard.accept(file, now)
        elif not guard.has_read(file) or self._classifier.private([file.path]):  # no diff of it may be shown
            if all(change.author and guard.scope.startswith(change.author) for change in changes):
                guard.accept(file, now)
        elif texts and showing and (text := self._short_diff(file.path, *texts)):
            self._diffs.append(text)
            self._room -= len(text)
            guard.show(file, now, turn=self._seen.turn)
        elif texts and same_code(file.path, *texts, brackets=False):
            guard.accept(file, now)

    def _short_diff(self, path: str, old: bytes, new: bytes) -> str | None:
        if abs(len(new) - len(old)) >= self._room:
            return None
        lines = diff(old, new, short=False)
        text = "\n".join([visible(path), *lines])
        return text if len(lines) <= _MOST_LINES and len(text) <= self._room else None

    def _leads_from(self, accepted: Snapshot, changes: Sequence[Change]) -> bool:
        """Whether the ledger had the version that the first change found, and nobody else wrote in between."""
        first, folder = changes[0], os.path.dirname(changes[0].path)
        # A parent that was swapped for a link leaves the path's own stamp as it was.
        if os.path.realpath(folder) != folder or stat.S_ISLNK(first.old.mode):
            return False
        is_unbroken = all(earlier.new.digest == later.old.digest for earlier, later in pairwise(changes))
        return is_unbroken and self._has_content(accepted, first, first.old)

    def _has_content(self, state: Snapshot, change: Change, version: Version) -> bool:
        """Whether a snapshot has the content of one side of a change."""
        if stat.S_ISLNK(version.mode):
            return True
        if version.digest or (blob := self._seen.versions.committed(change.top, version.commit, change.path)) is None:
            return _content(state) == version.digest
        # Git may check a text out with other line endings than it stores, as it does on Windows.
        return _content(state) in (digest(blob), digest(blob.replace(b"\n", b"\r\n")))


def _content(state: Snapshot) -> str:
    return state.facets.get("content", "")
