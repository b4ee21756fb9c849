"""Look at the files: keep each version that exists nowhere else, and put each change on record.

Nothing here depends on what a command means, or on who made a change. So whatever else is misjudged, it can be undone.
"""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Protocol

from stateguard import limits
from stateguard.adapter import home
from stateguard_adapters.fs.stamps import stamp, stamp_of
from stateguard_adapters.workspace.files import databases, kinds
from stateguard_adapters.workspace.files.repository import (
    State,
    Status,
    differing,
    git_folders,
    is_repository,
    keep_objects,
)
from stateguard_adapters.workspace.history.copies import LARGEST, Kept, parts_of
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.listing import MOST_FILES, Listing, is_ours
from stateguard_adapters.workspace.history.model import Change, Entry, Version

MOST_BYTES = limits.COPIED_BYTES_PER_PROJECT
#: File times come from a coarser clock.
CLOCK_TICK = 0.02
NO_ROOM = f"at most {MOST_BYTES >> 20} MiB of one project are kept"
_MOST_PROJECTS = 32
#: With more changed files than this, it pays to ask git which of them it has.
_MOST_WITHOUT_GIT = 64
_MOST_CHECKED = 1000
_TRUSTED_SECONDS = 300


class Watch(Protocol):
    """What a watcher can tell a look."""

    def take(self, top: str) -> set[str] | None:
        """The files that may have changed since the last call. None if that could be any, or git's own state."""

    def cover(self, top: str, skipped: Collection[str], *, copying: bool) -> None:
        """Watch a project that has just been looked at as a whole. With `copying`, its saves are kept."""

    def distrust(self) -> None:
        """What was taken has not been stored, so the next look must be a whole one."""

    def follow(self, path: str) -> None:
        """Keep the saves of a file outside any project."""


@dataclass
class Project:
    """What the last whole look at a project found."""

    top: str
    looked: float = 0
    head: str = ""
    #: The digest of git's own state.
    state: str = ""
    nested: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    #: The tracked files that git does not look at, and the stamp of the index that they were read from.
    hidden: list[str] = field(default_factory=list)
    index: str = ""
    #: Why some of its files are not on the list.
    trouble: str = ""

    def unlisted(self, path: str) -> Version | None:
        """What a path that is not on the list was at that look. None if that is not known."""
        if not self.looked or kinds.is_within(path, self._left_out):
            return None
        is_doubtful = self.trouble or kinds.is_output(path[len(self.top) + 1 :])
        if is_doubtful and os.path.lexists(path) and changed_at(path) < self.looked - CLOCK_TICK:
            return None
        return Version(commit=self.head)

    @cached_property
    def _left_out(self) -> set[str]:
        return {*self.skipped, *self.nested}


def changed_at(path: str) -> float:
    """When a file or a database's log last changed, or when something last left the folder that it was in."""
    while True:
        try:
            status = os.lstat(path)
            if status.st_size and not status.st_size % 512 and os.path.exists(path + "-wal"):
                status = max(status, os.lstat(path + "-wal"), key=lambda found: found.st_ctime)
            return status.st_ctime if os.name == "posix" else status.st_mtime
        except (OSError, ValueError):
            if path == (path := os.path.dirname(path)):
                return 0


class Look:
    """One look, inside a transaction of the history. `checking` also makes the copies again that are missing."""

    def __init__(self, history: History, kept: Kept, watch: Watch | None = None, *, checking: bool = False) -> None:
        self._history, self._kept, self._watch, self._checking = history, kept, watch, checking
        self._room = MOST_BYTES
        self._ours = os.path.realpath(home())
        self._stored: dict[str, Project] = {}
        self._done: set[str] = set()
        self._reported: Mapping[str, float] = {}
        self.projects: dict[str, Project] = {}
        #: The files of which nothing was known before, and the repositories.
        self.discovered: list[Entry] = []
        self.new_repositories: list[str] = []
        #: Why each file, or a part of a project, could not be kept.
        self.unkept: dict[str, str] = {}

    def at_projects(self, tops: Iterable[str]) -> None:
        """Look at projects and those inside them. A watcher may say where to look."""
        waiting = list(tops)
        for top in waiting:
            if top in self.projects or len(self.projects) >= _MOST_PROJECTS:
                continue
            earlier = self.project(top)
            changed = self._watch.take(top) if self._watch else None
            is_recent = 0 <= time.time() - earlier.looked < _TRUSTED_SECONDS
            if changed is None or len(changed) > _MOST_WITHOUT_GIT or not is_recent:
                self.projects[top] = self._at_all_of(earlier)
            else:
                self.projects[top] = earlier
                self._at_part_of(earlier, changed)
            waiting += [*earlier.nested, *self.projects[top].nested]
            if trouble := self.projects[top].trouble:
                self.unkept[top] = trouble

    def at_files(self, paths: Iterable[str], *, named: bool = True, urgent: bool = False) -> None:
        """Look at single files. `named` ones stay on the list, and `urgent` ones are kept even in a full project."""
        for path in paths:
            if path in self._done and not urgent:
                continue
            path = databases.database_of(path)
            if not is_ours(path, self._ours) and f"{os.sep}.git{os.sep}" not in path + os.sep:
                entry = self._history.entry(path)
                self._compare(project := self._around(path, entry), path, entry, named=named, urgent=urgent)
                if self._watch and self._kept.copying and urgent and named and not project.top:
                    self._watch.follow(path)

    def at_saves(self, saves: Mapping[str, float]) -> None:
        """Look at the files that a watcher has reported, each with the time of the report."""
        self._reported = saves
        self.at_files(saves, named=False)

    def project(self, top: str) -> Project:
        """What is known of a project."""
        if top in self.projects:
            return self.projects[top]
        if top not in self._stored:
            found = self._history.project(top)
            self._stored[top] = Project(**found[1]) if found else Project(top)
        return self._stored[top]

    def _around(self, path: str, entry: Entry | None) -> Project:
        """The innermost project that a file is known to be in."""
        folder = path
        while not (entry and entry.top) and folder != (folder := os.path.dirname(folder)):
            if (project := self.project(folder)).looked:
                return project
        return self.project(entry.top) if entry and entry.top else Project("")

    def _at_part_of(self, project: Project, changed: Collection[str]) -> None:
        """A watcher is not told of every write, as of one through a hard link, so the listed files are checked too."""
        entries = self._history.entries(project.top, most=_MOST_CHECKED)
        for path in {*map(databases.database_of, changed), *entries}:
            self._compare(project, path, entries.get(path) or self._history.entry(path))

    def _at_all_of(self, earlier: Project) -> Project:
        top, began = earlier.top, time.time()
        project, listing, status = Project(top, began), Listing(top), None
        if is_repository(top) and (status := Status(top)).ok:
            self._list_repository(project, earlier, listing, status)
        elif status and earlier.state:  # all that is known stands, and the files on the list are still compared
            project.head, project.state, project.trouble = earlier.head, earlier.state, "`git status` failed there"
            project.nested, project.looked = earlier.nested, earlier.looked
            self._at_part_of(project, self._history.entries(top))
            return project
        else:
            listing.walk(top, outputs=True, is_top=True)
        listing.limit()
        project.nested, project.skipped = listing.nested, listing.skipped[:_MOST_CHECKED]
        project.trouble = "" if listing.complete else f"it has more than {MOST_FILES} files that git does not have"
        self._compare_all(project, earlier, listing, status if status and status.ok else None)
        if project.state != earlier.state and earlier.looked:
            versions = Version(digest=earlier.state), Version(digest=project.state)
            self._history.save(Change(os.path.join(top, ".git"), top, began, *versions, earlier.head))
        elif project.state and not earlier.looked:
            self.new_repositories.append(top)
        self._history.set_project(top, began, asdict(project))
        if self._watch:
            self._watch.cover(top, [*listing.skipped, *listing.nested], copying=self._kept.copying)
        return project

    def _list_repository(self, project: Project, earlier: Project, listing: Listing, status: Status) -> None:
        listing.add_status(status)
        project.head, project.index = status.state.head, stamp(os.path.join(git_folders(project.top)[0], "index"))
        hidden = earlier.hidden if project.index == earlier.index else status.hidden()
        project.hidden = [path for path in hidden if os.path.lexists(path)][:MOST_FILES]
        listing.files |= dict.fromkeys(project.hidden)
        state, before = status.state, State.load(self._history, earlier.state)
        if state == before and all(os.path.isfile(self._kept.path(pack)) for pack in before.packs):
            state, project.state = before, earlier.state
        else:
            if self._kept.copying:
                keep_objects(project.top, state, State() if state == before else before, self._kept)
            project.state = state.store(self._history)
        if state.reason:
            self.unkept[os.path.join(project.top, ".git")] = state.reason

    def _compare_all(self, project: Project, earlier: Project, listing: Listing, status: Status | None) -> None:
        top, entries = project.top, self._history.entries(project.top)
        filtered = status.filtered() if status else {}
        spare = MOST_BYTES - sum(entry.version.size for entry in entries.values() if not entry.version.reason)
        settled = [path for path in listing.files if path in entries and not entries[path].version.reason]
        for path in [*settled, *listing.by_worth(listing.files.keys() - set(settled))]:
            entry = entries.get(path) or self._history.entry(path)
            is_clean = path in filtered and _is_as_indexed(path, filtered[path], entry, earlier)
            is_old = not earlier.looked or (entry is not None and bool(entry.version.reason))
            room = self._room
            options = {"named": is_clean, "full": is_old and spare < _size(path)}
            self._compare(earlier, path, entry, commit=project.head * is_clean, listed=True, **options)
            spare -= room - self._room
        elsewhere = {*listing.skipped, *listing.nested}
        for path in entries.keys() - listing.files.keys():
            is_known = status is not None and listing.complete and not kinds.is_within(path, elsewhere)
            is_clean = is_known and not _may_be_unlisted(top, path) and changed_at_most(path, project.looked)
            self._compare(earlier, path, entries[path], commit=project.head if is_clean else "", listed=False)
        if status and earlier.looked and earlier.state and project.head != earlier.head:
            for name in differing(top, earlier.head, project.head)[:MOST_FILES]:
                if (path := os.path.join(top, name.replace("/", os.sep))) not in self._done:
                    versions = Version(commit=earlier.head), Version(commit=project.head)
                    self._history.save(Change(path, top, changed_at(path), *versions, earlier.head))

    def _compare(
        self,
        project: Project,
        path: str,
        entry: Entry | None,
        *,
        commit: str = "",
        listed: bool | None = None,
        named: bool = False,
        urgent: bool = False,
        full: bool = False,
    ) -> None:
        """Bring one file's entry up to date. `listed` says whether git lacks it, and is None if git was not asked."""
        self._done.add(path)
        now, status = _stamp(path)
        named |= bool(entry and entry.named)
        if entry and entry.stamp == now and not self._needs_a_copy(entry.version, listed, urgent, full):
            new = entry.version if listed is None else entry.version._replace(commit=commit)
        elif commit and not named:
            new = Version(commit=commit)
        else:
            new = self._keep(path, status, full=full and not urgent)._replace(commit=commit)
            if entry and listed is None and new[:2] == entry.version[:2]:
                new = entry.version
        old = entry.version if entry else project.unlisted(path)
        if not entry and listed is None and status and old and self._was_there(project, path):
            old = new = new if _may_be_unlisted(project.top, path) else new._replace(commit=project.head)
        is_same = bool(entry and entry.stamp.rstrip("?") == now and (entry.stamp == now or not new.mode))
        if old is not None and not is_same and _differ(old, new):
            self._history.save(Change(path, project.top, changed_at(path), old, new, project.head))
        # A write within the same tick of the clock would leave the stamp as it is.
        is_fresh = status is not None and abs(time.time() - status.st_ctime) < CLOCK_TICK
        present = Entry(path, project.top, now + "?" * is_fresh, new, named)
        if listed is False and not named and (commit or not status):
            self._history.drop_entry(path)
        elif present != entry:
            self._history.set_entry(present)
        if old is None and status:
            self.discovered.append(present)
        if new.reason and not new.commit:
            self.unkept[path] = new.reason

    def _was_there(self, project: Project, path: str) -> bool:
        """Whether a file is as it was at the last whole look. One that came with a moved folder keeps its old times."""
        if changed_at(path) >= project.looked - CLOCK_TICK or self._reported.get(path, 0) > project.looked:
            return False
        with contextlib.suppress(OSError):
            while len(path := os.path.dirname(path)) > len(project.top) > 0:
                status = os.lstat(path)
                if status.st_ctime > max(status.st_mtime, project.looked):
                    return False
        return True

    def _needs_a_copy(self, version: Version, listed: bool | None, urgent: bool, full: bool) -> bool:
        if not (self._checking and version.mode and version.size <= LARGEST):
            return False
        if version.reason == NO_ROOM:
            return urgent or (bool(listed) and not full)
        return bool(version.reason) or (self._kept.copying and not self._kept.has(version.digest, version.size))

    def _keep(self, path: str, status: os.stat_result | None, *, full: bool) -> Version:
        if status is None:
            return Version()
        unread = Version(status.st_mode, f"unread:{status.st_ino} {status.st_mtime_ns}", status.st_size)
        if status.st_size > LARGEST:
            return unread._replace(reason=f"it is larger than {LARGEST >> 20} MiB")
        if full or status.st_size > self._room:
            return unread._replace(reason=NO_ROOM)
        self._room -= status.st_size
        try:
            is_live = databases.journals(path) and next(parts_of(path), b"").startswith(databases.MAGIC)
            parts = databases.backed_up(path, self._kept.folder) if is_live else parts_of(path)
            return Version(status.st_mode, *self._kept.add_parts(parts))
        except OSError as error:
            if not os.path.lexists(path):
                return Version()
            place = "" if error.filename == path or not error.errno else f"{self._kept.folder}: "
            return unread._replace(reason=f"{place}{error.strerror}")


def changed_at_most(path: str, moment: float) -> bool:
    """Whether a file is absent or has not changed since a moment, so that what git said then still holds."""
    return not os.path.lexists(path) or changed_at(path) <= moment


def _may_be_unlisted(top: str, path: str) -> bool:
    """Whether git may lack a file although it is not listed, since it is one that tools rebuild."""
    return kinds.is_output(path[len(top) + 1 :]) or path.endswith(databases.SIDE_FILES)


def _stamp(path: str) -> tuple[str, os.stat_result | None]:
    """Of a regular file or a link, with that of a database's log. Anything else counts as absent."""
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return "", None
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        return "", None
    may_be_database = status.st_size and not status.st_size % 512
    return stamp_of(status) + (stamp(path + "-wal") if may_be_database else ""), status


def _size(path: str) -> int:
    return status.st_size if (status := _stamp(path)[1]) else 0


def _differ(old: Version, new: Version) -> bool:
    if old.digest and new.digest:
        return old[:3] != new[:3]
    return bool(old.digest or new.digest) or old.commit != new.commit


def _is_as_indexed(path: str, indexed: tuple[int, int], entry: Entry | None, earlier: Project) -> bool:
    """Whether a file with a filter is unchanged, as far as that can be told without running the filter."""
    status = _stamp(path)[1]
    if status is None or status.st_size != indexed[0]:
        return False
    if status.st_mtime_ns == indexed[1]:
        return True
    if entry is None:
        return not earlier.looked
    return bool(entry.version.commit) and Kept(copying=False).add_parts(parts_of(path))[0] == entry.version.digest
