"""Look at the files before and after each call: copy what exists nowhere else, and find out what became of it.

Nothing here depends on what a command means. Every look is the same: it compares the files with the inventory, and
gives each change to a call that was running, or else to someone else.
"""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from stateguard import limits
from stateguard.adapter import digest, home
from stateguard.tools import ToolGuard
from stateguard_adapters.workspace.copies import LARGEST, Copies, content_of
from stateguard_adapters.workspace.inventory import (
    CLOCK_TICK,
    Cause,
    Inventory,
    Version,
    changed_at,
    is_disposable,
    is_source,
    signature,
)
from stateguard_adapters.workspace.repository import Status, top_of

MOST_FILES = limits.UNCOMMITTED_FILES
MOST_BYTES = limits.COPIED_BYTES_PER_CALL
#: The agent's own versions matter less, and a command that writes thousands must not wait for their copies.
MOST_OWN = 200
_MOST_REPOSITORIES = 16
_MOST_NAMED = 2000
#: A file can bear a time this much earlier than its save.
_TICK = 0.005


class Change:
    """A file that changed while a call ran."""

    def __init__(self, path: str, old: Version, new: Version, cause: Cause, own: bool) -> None:
        self.path, self.old, self.new, self.cause = path, old, new, cause
        #: The call is taken to have made it.
        self.own = own


class Keeper:
    """One look at the files, for the guard's scope. The caller keeps others out of that scope until `save`."""

    def __init__(self, guard: ToolGuard, known: Collection[str], conversation: str | None = None) -> None:
        self.guard, self.known = guard, known
        #: Where a call begins or ends, for telling by a file's time whether the call made it.
        self.moment = time.time()
        self.inventory = Inventory(guard.referee.store, conversation or guard.scope, guard.scope)
        self.copies = Copies()
        #: Of the repositories that were asked.
        self.statuses: list[Status] = []
        #: The files that this look found to be new or changed.
        self.fresh: list[str] = []
        #: Why each of someone else's files could not be copied.
        self.unkept: dict[str, str] = {}
        #: Those of them that an error kept from being copied, and not a limit.
        self.failed: set[str] = set()
        self._looked_at: Collection[str] = ()

    def look(
        self,
        causes: Sequence[Cause],
        folders: Iterable[str] = (),
        named: Collection[str] = (),
        ignored: Collection[str] = (),
    ) -> list[Change]:
        """Look at the known, named and watched files, and at the uncommitted ones of the folders' repositories."""
        tops = list(dict.fromkeys(filter(None, map(top_of, folders))))
        for top in tops:
            if len(self.statuses) < _MOST_REPOSITORIES:
                self.statuses.append(status := Status(top))
                tops += [nested for nested in status.nested if nested not in tops]
        ours = os.path.join(os.path.realpath(home()), "")
        listed = [path for status in self.statuses for path in (*status.modified, *sorted(status.untracked))]
        listed = [path for path in listed if not is_disposable(path) and not path.startswith(ours)]
        if len(listed) > MOST_FILES:
            self.unkept[tops[0]] = f"it has more than {MOST_FILES} uncommitted files"
            del listed[MOST_FILES:]
        self.unkept |= {status.top: "`git status` failed there" for status in self.statuses if not status.ok}
        wanted = {*self.known, *listed, *named, *(path for cause in causes for path in cause.targets)}
        changes = self._compare(wanted.union(self.inventory.files).difference(ignored), causes)
        self._drop_all_but(wanted)
        self.inventory.commits |= {status.top: status.head for status in self.statuses if status.ok}
        return changes

    def look_at(self, paths: Collection[str], causes: Sequence[Cause], glimpsed: Collection[str]) -> list[Change]:
        """Look at the few files that a file tool writes. Git is asked only about those not read whole."""
        unread: dict[str, list[str]] = {}
        for path in paths:
            version = self.inventory.files.get(path)
            is_new = (now := signature(path)) and not (version and version.signature == now)
            if is_new and not causes and (path not in self.known or path in glimpsed) and (top := top_of(path)):
                unread.setdefault(top, []).append(path)
        self.statuses += [Status(top, inside) for top, inside in unread.items()]
        return self._compare(paths, causes)

    def status_of(self, path: str) -> Status | None:
        """Of the repository that a path is in, if this look asked it."""
        inside = [status for status in self.statuses if path.startswith(status.top + os.sep)]
        return max(inside, key=lambda status: len(status.top), default=None)

    def is_clean(self, path: str) -> bool:
        """Whether this look found a path as its repository's commit has it."""
        return (status := self.status_of(path)) is not None and _is_clean(path, status)

    def _compare(self, paths: Collection[str], causes: Sequence[Cause]) -> list[Change]:
        self._looked_at = paths
        files, changes = self.inventory.files, []
        for path in paths:
            old, now = files.get(path), signature(path)
            same = old is not None and old.signature == now
            if old and same and (old.clean or not old.foreign):
                continue
            status = self.status_of(path)
            clean = status.head if status and _is_clean(path, status) else ""
            if old and same:
                old.clean = clean
                continue
            cause, own = self._cause(path, old, status, causes)
            files[path] = new = Version(now, not own, commit=status.head if status else "", clean=clean)
            new.foreign &= new.is_file and (path in self.known or not clean)
            if new.foreign and not old and not cause:  # an ignored file, perhaps, that an earlier program made
                new.foreign = not self.inventory.ran_at(changed_at(path))
            new.foreign = new.foreign and now not in self._made_by_others
            self.fresh.append(path)
            if old and cause:
                changes.append(Change(path, old, new, cause, own))
        return changes

    @cached_property
    def _made_by_others(self) -> set[str]:
        return self.inventory.made_by_other_agents()

    def _cause(
        self, path: str, old: Version | None, status: Status | None, causes: Sequence[Cause]
    ) -> tuple[Cause | None, bool]:
        """The call during which a file changed, and whether the change counts as that call's own."""
        if not causes:
            return None, False
        moment, bystander = changed_at(path), None
        for cause in causes:
            if old and path in cause.targets and cause.was_running(moment):
                return cause, True
            earlier = not old and moment < cause.began - CLOCK_TICK
            # A file can become uncommitted without changing: its folder moves, or its commit is undone.
            exposed = earlier and not cause.until and status and status.top in self.inventory.commits
            if cause.kind in ("tool", "edit") or not (exposed or (not earlier and cause.was_running(moment))):
                continue
            moved_here = any((path + os.sep).startswith(to + os.sep) for to in cause.moves.values())
            if cause.kind == "program" or moved_here or (cause.kind == "check" and _is_report(path, old, status)):
                return cause, True
            bystander = bystander or cause
        return bystander, False

    def _drop_all_but(self, wanted: Collection[str]) -> None:
        """A file that a command once named stays watched, unless git has it."""
        files = self.inventory.files
        rest = [path for path in files if path not in wanted]
        for number, path in enumerate(reversed(rest)):
            if number >= _MOST_NAMED or not files[path].is_file or (not files[path].foreign and self.is_clean(path)):
                del files[path]

    def keep(self) -> None:
        """Hash and copy the versions that were looked at: someone else's first, and then the agent's own."""
        files, copying = self.inventory.files, self.guard.referee.keep_content
        room, spare = MOST_BYTES, MOST_OWN
        for path in sorted((path for path in self._looked_at if path in files), key=lambda p: not files[p].foreign):
            version = files[path]
            if not version.is_file or (version.clean and not version.foreign and path not in self.known):
                continue
            if version.digest and (not copying or self.copies.has(version.digest)):
                continue
            needed = version.foreign or (path in self.known and not version.digest and version.unrecorded is None)
            if not needed and (spare := spare - 1) < 0:
                continue
            reason: str | None
            if version.size > LARGEST:
                reason = f"it is larger than {LARGEST >> 20} MiB"
            elif version.size > room:
                reason = f"one call copies at most {MOST_BYTES >> 20} MiB"
            else:
                room -= version.size
                reason = self._copy(path, version, copying)
            if reason and version.foreign:
                self.unkept[path] = reason
        if copying and room < MOST_BYTES:
            self.copies.trim()

    def _copy(self, path: str, version: Version, copying: bool) -> str | None:
        if (data := content_of(path)) is None:
            return "it cannot be read" if os.path.lexists(path) else None
        version.digest = digest(data)
        try:
            if copying:
                self.copies.add(version.digest, data)
        except OSError as error:
            self.failed.add(path)
            return f"{self.copies.folder}: {error.strerror}"
        return None

    def save(self) -> None:
        """Store the inventory. Whatever is written afterwards bears a later time than `moment`."""
        self.inventory.save()
        time.sleep(min(max(self.moment + _TICK - time.time(), 0), _TICK))

    def ran(self, cause: Cause) -> None:
        """Note when a program ran. An ignored file that it made is first looked at when a command names it."""
        if cause.kind in ("program", "check"):
            run = [cause.since or cause.began, cause.until or self.moment]
            self.inventory.runs += [] if run in self.inventory.runs else [run]


def _is_clean(path: str, status: Status) -> bool:
    return status.is_clean(path) and (not os.path.lexists(path) or changed_at(path) <= status.started)


def _is_report(path: str, old: Version | None, status: Status | None) -> bool:
    """Whether a file that changed during a test run looks like its output, and not like someone's edit."""
    if (old and old.foreign) or (status and (path in status.modified or status.is_clean(path))):
        return False
    return not is_source(path)
