"""What an agent has seen of the files, and what its ledger learns from the changes during its commands.

A change counts as seen only if the command provably made it, or the model is shown all of it. Any other change during a
program is accepted but unseen, and stops a whole-file write.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Sequence
from itertools import pairwise

from stateguard import Snapshot, Unverifiable
from stateguard.adapter import diff, digest, visible
from stateguard.tools import ToolGuard
from stateguard_adapters.fs import File
from stateguard_adapters.workspace.authors.lines import Work
from stateguard_adapters.workspace.authors.versions import Versions, as_text
from stateguard_adapters.workspace.files.layout import is_text, same_code, spelled_out
from stateguard_adapters.workspace.history.model import Change, Version

_MOST_LINES = 40
_MOST_CHARACTERS = 3000
_HEADING = "stateguard note: while that call ran, files that you have read changed. This is all of it:"


def known_files(guard: ToolGuard) -> dict[str, None]:
    """The real paths of the files in the guard's ledger."""
    uris = [uri for uri in guard.shown() if uri.startswith("file://")]
    return dict.fromkeys(uri[7:] if "%" not in uri and os.sep == "/" else File.from_uri(uri).path for uri in uris)


class Knowledge:
    """One agent's, at one turn. `glimpsed` are the files in its ledger of which it has seen only a part."""

    def __init__(
        self,
        versions: Versions,
        guard: ToolGuard,
        known: Collection[str],
        turn: str | None,
        glimpsed: Collection[str],
    ) -> None:
        self._versions, self._history = versions, versions.history
        self.guard, self.known, self.turn, self._glimpsed = guard, known, turn, glimpsed
        self._room = _MOST_CHARACTERS
        self._diffs: list[str] = []

    @property
    def note(self) -> str:
        """What the model must be shown, as the ledger now says that it has been."""
        return "\n\n".join([_HEADING, *self._diffs]) if self._diffs else ""

    def digests(self, path: str) -> tuple[str, str] | None:
        """Of the content that it has seen, and of that with its own unseen changes. None if it was never read."""
        view = self.guard.belief(File(path), turn=self.turn) if path in self.known else None
        if not (view and view.seen and view.accepted) or view.blind:
            return None
        return view.seen.facets.get("content", ""), view.accepted.facets.get("content", "")

    def recall(self, wanted: str) -> bytes | None:
        """A content that it has seen."""
        found = self._versions.kept.read(wanted) if wanted else b""
        return self.guard.referee.recall(self.guard.scope, wanted) if found is None else found

    def has_seen(self, path: str, version: Version, work: Work) -> bool:
        """Whether it was shown all of the work in a version, before the present turn."""
        if self.was_shown(version.digest):
            return True
        if path in self._glimpsed or (digests := self.digests(path)) is None:
            return False
        if digests[0] == version.digest:
            return True
        text = as_text(self.recall(digests[0]))
        return text is not None and not work.missing_from(text)

    def was_shown(self, name: str) -> bool:
        """Whether a command's output has shown it a commit, or all the work in the version with this digest."""
        return self._history.is_marked(self.guard.scope, "shown " + name, before=self.turn)

    def mark_shown(self, names: Collection[str]) -> None:
        self._history.mark(self.guard.scope, ["shown " + name for name in names], self.turn)

    def wrote(self, path: str, version: Version) -> bool:
        """Whether a tool that only the ledger knows of, such as an MCP server's, has left this version."""
        if path not in self.known or not (view := self.guard.belief(File(path))) or not view.accepted:
            return False
        is_last = self.guard.written_at(File(path)) > view.moment.at
        return is_last and view.accepted.facets.get("content") == version.digest

    def enter(self, changes: Sequence[Change], command: str = "", *, showing: bool = False) -> None:
        """Bring the ledger up to date with the changes of one file, which the agent's calls are taken to have made."""
        file, last = File(changes[-1].path), changes[-1]
        try:
            now = file.snapshot()
        except Unverifiable:
            return
        view = self.guard.belief(file)
        if not (view and view.accepted and view.seen) or not self._is(last, last.new, now):
            return
        if not view.accepted.matches(now):
            # Once a loss is told, the work that made the ledger stale is gone, and the rest is the agent's own.
            if not any(change.verdict for change in changes) and not self._leads_from(view.accepted, changes):
                return
            self.guard.absorb(file, view.accepted, now)
        if view.blind or file.path in self._glimpsed or view.seen.matches(now) or not now.exists:
            return
        scope, seen = self.guard.scope, view.seen.facets.get("content", "")
        is_back = self._history.is_marked(scope, f"knew {last.new.digest}")  # as after `git stash pop`
        self._history.mark(scope, [f"knew {seen}"])
        if last.new.commit or is_back:
            self.guard.accept(file, now)
        elif view.seen.facets.get("target") == now.facets.get("target"):  # or else it leads to a file never read
            self._explain(file, self.recall(seen), now, changes, command, showing)

    def _explain(
        self, file: File, old: bytes | None, now: Snapshot, changes: Sequence[Change], command: str, showing: bool
    ) -> None:
        new = now.texts.get("content")
        texts = (old, new) if old is not None and new is not None and is_text(old) and is_text(new) else None
        if texts and (same_code(file.path, *texts) or spelled_out(command, *texts)):
            self.guard.accept(file, now)
        elif not self.guard.has_read(file) or self._versions.private([file.path]):
            if all(change.author and self.guard.scope.startswith(change.author) for change in changes):
                self.guard.accept(file, now)
        elif texts and showing and (text := self._short_diff(file.path, *texts)):
            self._diffs.append(text)
            self._room -= len(text)
            self.guard.show(file, now, turn=self.turn)
        elif texts and same_code(file.path, *texts, brackets=False):
            self.guard.accept(file, now)

    def _short_diff(self, path: str, old: bytes, new: bytes) -> str | None:
        if abs(len(new) - len(old)) >= self._room:
            return None
        lines = diff(old, new, short=False)
        text = "\n".join([visible(path), *lines])
        return text if len(lines) <= _MOST_LINES and len(text) <= self._room else None

    def _leads_from(self, accepted: Snapshot, changes: Sequence[Change]) -> bool:
        """Whether the ledger had the version that the first change found, and nobody else wrote in between."""
        first = changes[0]
        # A parent that was swapped for a link leaves the path's own stamp as it was.
        is_moved = os.path.realpath(os.path.dirname(first.path)) != os.path.dirname(first.path)
        is_unbroken = all(earlier.new.digest == later.old.digest for earlier, later in pairwise(changes))
        return (
            is_unbroken and not is_moved and not stat.S_ISLNK(first.old.mode) and self._is(first, first.old, accepted)
        )

    def _is(self, change: Change, version: Version, state: Snapshot) -> bool:
        content = version.digest
        if not content and (blob := self._versions.committed(change.top, version.commit, change.path)) is not None:
            content = digest(blob)
        return stat.S_ISLNK(version.mode) or state.facets.get("content", "") == content


def enter_formatting(guard: ToolGuard, file: File, before: Snapshot, after: Snapshot) -> None:
    """Enter a change that followed the agent's write, outside any call."""
    guard.absorb(file, before, after)
    view, new = guard.belief(file), after.texts.get("content")
    if view and view.seen and view.accepted and view.accepted.matches(after) and not view.blind and new is not None:
        old = guard.referee.recall(guard.scope, view.seen.facets.get("content", ""))
        if old is not None and same_code(file.path, old, new, brackets=False):
            guard.accept(file, after)
