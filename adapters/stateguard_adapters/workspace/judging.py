"""Decide which changes destroyed work that someone else did and the agent never saw, and put them on record."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Collection, Sequence
from functools import cached_property

from stateguard.adapter import digest
from stateguard_adapters.fs import File
from stateguard_adapters.workspace import history, losses, wording
from stateguard_adapters.workspace.copies import content_of
from stateguard_adapters.workspace.inventory import Cause, Version, signature
from stateguard_adapters.workspace.keeper import MOST_OWN, Change, Keeper
from stateguard_adapters.workspace.likeness import mostly_same, survives
from stateguard_adapters.workspace.losses import Former
from stateguard_adapters.workspace.repository import top_of

_MOST_LOGGED = 100


class Judge:
    """Judges the changes of one look, before the ledger learns of them.

    `glimpsed` are the files in the ledger of which the agent has seen only a part.
    """

    def __init__(self, keeper: Keeper, turn: str | None, glimpsed: Collection[str] = ()) -> None:
        self._keeper, self._guard, self._turn, self._glimpsed = keeper, keeper.guard, turn, glimpsed
        self._inventory = keeper.inventory
        #: For each file that the agent has read and that has changed since, the digest of what it saw.
        self._seen: dict[str, str | None] = {}
        #: The files whose unseen work was reported as lost, and those to which a stash brought such work back.
        self.lost: set[str] = set()
        self.returned: set[str] = set()

    def judge(self, changes: Sequence[Change], causes: Sequence[Cause]) -> None:
        """Record the losses, and leave the notes that tell of them in the inventory."""
        few = len(changes) <= MOST_OWN
        doubtful = [change for change in changes if few or (change.old.foreign and not change.old.seen)]
        at_stake = [change for change in doubtful if self.is_unseen(change.path, change.old)]
        gone = [change for change in at_stake if not self._is_intact(change) and not self._has_moved(change)]
        gone += self._dropped_stashes(causes)
        bases = self._bases(gone)
        gone = [change for change in gone if not self._survives(change, bases.get(change.path))]
        gone = [change for top, group in _by_repository(gone).items() for change in self._not_in_git(top, group)]
        self.lost = {change.path for change in gone}
        for cause in {change.cause: None for change in gone}:
            self._report(cause, [change for change in gone if change.cause is cause], bases)
        kept = [c for c in changes if c.path not in self.lost and c.old.digest and not c.old.clean]
        kept = [c for c in kept if c.own or c.old.foreign]
        for cause in {change.cause: None for change in kept if self._guard.referee.keep_content}:
            versions = [Former(c.path, c.old.digest, c.old.mode) for c in kept if c.cause is cause]
            with contextlib.suppress(OSError):
                losses.record("changed", versions, **self._about(cause))

    def is_unseen(self, path: str, version: Version) -> bool:
        """Whether a version holds someone else's work that the agent has not been shown."""
        if not version.is_file:
            return False
        view = self._guard.belief(File(path), turn=self._turn) if path in self._keeper.known else None
        if not view or not view.accepted or view.blind or not version.digest or stat.S_ISLNK(version.mode):
            return version.foreign and not (view and view.accepted and not view.blind and not version.digest)
        accepted = view.accepted.facets.get("content")
        if (accepted or "") in (version.digest, version.unrecorded):
            return version.foreign and path in self._glimpsed and not version.clean
        self._seen[path] = accepted
        return True

    def _is_intact(self, change: Change) -> bool:
        old, new = change.old, change.new
        if not new.is_file or stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode) or old.size != new.size:
            return False
        if not old.digest:  # too large to hash
            same = old.signature.split()[1:4] == new.signature.split()[1:4]
        else:
            same = (data := content_of(change.path)) is not None and digest(data) == old.digest
        if same:
            new.inherit(old, old.work)
        return same

    def _has_moved(self, change: Change) -> bool:
        """A file that is gone from its path, and stands whole under a new name, is not lost."""
        old, files = change.old, self._inventory.files
        if change.new.signature:
            return False
        inside = change.path + os.sep
        moves = change.cause.moves.items()
        places = [to + change.path[len(source) :] for source, to in moves if inside.startswith(source + os.sep)]
        for path in places + self._fresh_by_size.get(old.size, []):
            there = files.get(path) or Version(signature(path))
            if not there.is_file or there.size != old.size:
                continue
            same_file = there.signature.split()[1:4] == old.signature.split()[1:4]
            if same_file or ((data := content_of(path)) is not None and digest(data) == old.digest):
                files[path] = there
                there.inherit(old, old.work)
                return True
        return False

    @cached_property
    def _fresh_by_size(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for path in self._keeper.fresh:
            if (version := self._inventory.files.get(path)) and version.is_file:
                found.setdefault(version.size, []).append(path)
        return found

    def _dropped_stashes(self, causes: Sequence[Cause]) -> list[Change]:
        """Follow the work that the agent stashed: it is still there, back in its file, or neither."""
        stashed, files = self._inventory.stashed, self._inventory.files
        cause = next((cause for cause in causes if cause.kind == "program"), None)
        blamed = cause or Cause("", "", "command", 0)
        waiting = [
            Change(path, version, files.get(path) or Version(signature(path)), blamed, True)
            for path, version in stashed.items()
            if self._keeper.status_of(path)
        ]
        bases = self._bases([change for change in waiting if change.path in self._keeper.fresh])
        for change in waiting:
            if change.path in self._keeper.fresh and (
                self._is_intact(change) or self._survives(change, bases.get(change.path))
            ):
                self.returned.add(change.path)
                del stashed[change.path]
        dropped: list[Change] = []
        for top, group in _by_repository([change for change in waiting if change.path in stashed]).items():
            held = history.stashed(top, _wanted(group)) if top else set()
            dropped += [change for change in group if change.path not in held]
        for change in dropped:
            del stashed[change.path]
        return dropped if cause else []

    def _bases(self, changes: Sequence[Change]) -> dict[str, bytes]:
        """What each piece of work started from: what the agent saw, or else the commit."""
        found: dict[str, bytes] = {}
        for change in changes:
            if seen := self._seen.get(change.path):
                data = self._keeper.copies.read(seen)
                if (data := self._guard.referee.recall(self._guard.scope, seen) if data is None else data) is not None:
                    found[change.path] = data
        for top, group in _by_repository([change for change in changes if change.path not in found]).items():
            found |= history.versions(top, {change.path: change.old.commit for change in group}) if top else {}
        return found

    def _survives(self, change: Change, base: bytes | None) -> bool:
        path, old, new, copies = change.path, change.old, change.new, self._keeper.copies
        if not new.is_file or stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
            return False
        now, before = content_of(path), copies.read(old.digest)
        if now is None or before is None:  # from digests alone, a file that only grew has lost nothing
            grew = digest(now[: old.size]) == old.digest if now is not None else _only_grew(change)
            found = grew or (not change.own and now is not None and digest(now) != self._seen.get(path) and bool(now))
        elif old.work and (work := copies.read(old.work)) is not None and survives(path, base or b"", work, now):
            new.inherit(old, old.work)
            return True
        else:
            # A person who edits during a test run, or beside a background job, replaces their own lines.
            lenient = not change.own or change.cause.until is not None
            found = survives(path, base or b"", before, now) or (lenient and now != base and mostly_same(before, now))
            # A test may write a file anew at each run.
            found |= not change.own and bool(now) and base is None and self._inventory.ran_at(old.written)
        if found:
            new.inherit(old, old.digest if change.own else None)
        return found

    def _not_in_git(self, top: str | None, changes: list[Change]) -> list[Change]:
        """To commit work, or to stash it, loses nothing. To write over a commit that was never seen does."""
        if top is None:
            return changes
        # A file that the agent has read is excused only if git itself has put the present version there.
        excusable = [c for c in changes if c.path not in self._seen or self._keeper.is_clean(c.path)]
        commits = {change.old.clean for change in excusable if change.old.clean}
        reachable = {commit for commit in commits if history.is_reachable(top, commit)}
        safe = {change.path for change in excusable if change.old.clean in reachable}
        safe |= history.committed(top, _wanted([change for change in excusable if change.path not in safe]))
        stashed = history.stashed(top, _wanted([change for change in excusable if change.path not in safe]))
        self._inventory.stashed |= {change.path: change.old for change in changes if change.path in stashed}
        return [change for change in changes if change.path not in safe | stashed]

    def _report(self, cause: Cause, changes: Sequence[Change], bases: dict[str, bytes]) -> None:
        referee, versions = self._guard.referee, []
        for change in sorted(changes, key=lambda change: change.path):
            old, base = change.old, bases.get(change.path) if referee.keep_content else None
            if base is not None:
                with contextlib.suppress(OSError):
                    self._keeper.copies.add(digest(base), base)
            has_copy = old.digest is not None and self._keeper.copies.has(old.digest)
            reason = "" if has_copy else wording.why_no_copy(old.size, referee.keep_content)
            versions.append(Former(change.path, old.digest, old.mode, None if base is None else digest(base), reason))
        try:
            versions = list(losses.record("lost", versions, **self._about(cause)))
        except OSError:  # the copies are still there, and the note says where
            paths = [self._keeper.copies.path(v.digest) if v.digest and not v.reason else None for v in versions]
            versions = [version._replace(copy=path) for version, path in zip(versions, paths, strict=True)]
        about = {"scope": self._guard.scope, "tool": cause.tool, "call": cause.call}
        for version in versions[:_MOST_LOGGED]:
            where = {"id": version.id, "copy": version.copy} if version.copy else {"reason": version.reason}
            referee.note("loss", "warning", **about, uris=[File(version.path).uri], **where)
        if rest := versions[_MOST_LOGGED:]:
            referee.note("loss", "warning", **about, uris=[File(version.path).uri for version in rest])
        self._inventory.notes.append(wording.loss(cause.tool, versions))

    def _about(self, cause: Cause) -> dict[str, str]:
        command = cause.command if self._guard.referee.keep_content else ""
        return {"tool": cause.tool, "call": cause.call, "scope": self._guard.scope, "command": command}


def _only_grew(change: Change) -> bool:
    return change.old.signature.split()[1] == change.new.signature.split()[1] and change.new.size > change.old.size


def _wanted(changes: Sequence[Change]) -> history.Wanted:
    return {change.path: (change.old.digest, change.old.size) for change in changes if change.old.digest}


def _by_repository(changes: Sequence[Change]) -> dict[str | None, list[Change]]:
    groups: dict[str | None, list[Change]] = {}
    for change in changes:
        groups.setdefault(top_of(os.path.dirname(change.path)), []).append(change)
    return groups
