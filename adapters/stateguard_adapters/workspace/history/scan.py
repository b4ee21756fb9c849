"""Compare the files with the history: keep each version that exists nowhere else, and record each change.

Nothing here depends on what a command means, or on who made a change. So whatever else is misjudged, it can be undone.
"""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache

from stateguard import limits
from stateguard.adapter import Copies, home
from stateguard_adapters.fs.observing.reading import parts_of
from stateguard_adapters.fs.stamps import stamp, stamp_of
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.projects import is_ours
from stateguard_adapters.workspace.files.repository import differing, git_folders, is_repository, path_in
from stateguard_adapters.workspace.files.times import CLOCK_TICK, change_time, changed_at, may_be_database
from stateguard_adapters.workspace.history import sqlite_files
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.git_state import GitState, keep_objects
from stateguard_adapters.workspace.history.git_status import GitStatus
from stateguard_adapters.workspace.history.listing import MOST_FILES, Listing
from stateguard_adapters.workspace.history.model import Change, Entry, Project, Version
from stateguard_adapters.workspace.watching.watcher import Watcher

MOST_BYTES = limits.COPIED_BYTES_PER_PROJECT
NO_ROOM = f"at most {MOST_BYTES >> 20} MiB of one project are kept"
_MOST_PROJECTS = 32
#: With more changed files than this, it pays to ask git which of them it has.
_MOST_WITHOUT_GIT = 64
_MOST_RECHECKED = _MOST_SKIPPED = 1000
#: However silent a watcher is, the whole project is scanned again after this long.
_TRUSTED_SECONDS = 300


class Scan:
    """One pass over some files, inside a transaction of the history.

    With `repairing`, a version whose copy is missing or has failed is copied again, though its file has not changed.
    """

    def __init__(
        self, history: History, copies: Copies, watcher: Watcher | None = None, *, repairing: bool = False
    ) -> None:
        self._history, self._copies, self._watcher, self._repairing = history, copies, watcher, repairing
        self._room = MOST_BYTES
        self._ours = os.path.realpath(home())
        self._stored_project = cache(history.project)
        self._done: set[str] = set()
        self._reported: Mapping[str, float] = {}
        #: The projects that have been checked.
        self.projects: dict[str, Project] = {}
        #: The files and the repositories of which nothing was known before.
        self.discovered: list[Entry] = []
        self.new_repositories: list[str] = []
        #: Why each file, or a part of a project, could not be kept.
        self.unkept: dict[str, str] = {}

    def check_projects(self, tops: Iterable[str]) -> None:
        """Check projects and those inside them. Git is asked, unless a watcher knows the few files to check."""
        waiting = list(tops)
        for top in waiting:
            if top in self.projects or len(self.projects) >= _MOST_PROJECTS:
                continue
            earlier = self.project(top)
            changed = self._watcher.take_changed(top) if self._watcher else None
            is_recent = 0 <= time.time() - earlier.scanned < _TRUSTED_SECONDS
            if changed is None or len(changed) > _MOST_WITHOUT_GIT or not is_recent:
                self.projects[top] = self._check_whole(earlier)
            else:
                self.projects[top] = earlier
                self._check_part(earlier, changed)
            waiting += [*earlier.nested, *self.projects[top].nested]
            if trouble := self.projects[top].trouble:
                self.unkept[top] = trouble

    def check_files(self, paths: Iterable[str], *, named: bool = True, urgent: bool = False) -> None:
        """Check single files. `named` ones keep their entry, and `urgent` ones are copied even in a full project."""
        for path in paths:
            if path in self._done and not urgent:
                continue
            path = sqlite_files.database_of(path)
            if not is_ours(path, self._ours) and f"{os.sep}.git{os.sep}" not in path + os.sep:
                entry = self._history.entry(path)
                project = self.project(entry.top) if entry and entry.top else self._project_around(path)
                self._check(project, path, entry, named=named, urgent=urgent)
                if self._watcher and self._copies.copying and urgent and named and not project.top:
                    self._watcher.follow(path)

    def check_saves(self, saves: Mapping[str, float]) -> None:
        """Check the files that a watcher has reported, each with the time of the report."""
        self._reported = saves
        self.check_files(saves, named=False)

    def project(self, top: str) -> Project:
        """What is known of a project, from this scan or else from the last one."""
        return self.projects.get(top) or self._stored_project(top)

    def git_state(self, top: str) -> GitState:
        """What is known of its repository's own state."""
        return GitState.load(self._history, self.project(top).state)

    def _project_around(self, path: str) -> Project:
        """The innermost project on record that holds a path. Its `top` is empty if there is none."""
        while path != (path := os.path.dirname(path)):
            if (project := self.project(path)).scanned:
                return project
        return Project("")

    def _check_part(self, project: Project, changed: Collection[str]) -> None:
        """A watcher misses some writes, as one through a hard link, so the files with an entry are checked too."""
        entries = self._history.entries(project.top, most=_MOST_RECHECKED)
        for path in {*map(sqlite_files.database_of, changed), *entries}:
            self._check(project, path, entries.get(path) or self._history.entry(path))

    def _check_whole(self, earlier: Project) -> Project:
        """List all that git lacks, check each such file, and store what is now known of the project."""
        top = earlier.top
        project, listing = Project(top, scanned=time.time()), Listing(top)
        status = GitStatus(top) if is_repository(top) else None
        if status and not status.ok and earlier.state:  # all that is known stands
            self._check_part(earlier, self._history.entries(top))
            return replace(earlier, trouble="`git status` failed there")
        if status and status.ok:
            self._list_repository(project, earlier, listing, status)
            self._keep_git_state(project, earlier, status.state)
        else:
            status = None
            listing.walk(top, outputs=True, is_top=True)
        listing.limit()
        project.nested, project.skipped = listing.nested, listing.skipped[:_MOST_SKIPPED]
        project.trouble = "" if listing.complete else f"it has more than {MOST_FILES} files that git does not have"

        entries = self._history.entries(top)
        self._check_listed(project, earlier, listing, entries, status.filtered() if status else {})
        self._check_unlisted(project, earlier, listing, entries, is_git_sure=bool(status) and listing.complete)
        if earlier.scanned:
            self._record_git_changes(project, earlier)
        elif project.state:
            self.new_repositories.append(top)
        self._history.set_project(project)
        if self._watcher:
            self._watcher.cover(top, [*listing.skipped, *listing.nested], copying=self._copies.copying)
        return project

    def _list_repository(self, project: Project, earlier: Project, listing: Listing, status: GitStatus) -> None:
        listing.add_status(status)
        project.head, project.index = status.state.head, stamp(os.path.join(git_folders(project.top)[0], "index"))
        hidden = earlier.hidden if project.index == earlier.index else status.hidden()
        project.hidden = [path for path in hidden if os.path.lexists(path)][:MOST_FILES]
        listing.files |= dict.fromkeys(project.hidden)

    def _keep_git_state(self, project: Project, earlier: Project, state: GitState) -> None:
        """Store git's own state with its objects, if it has changed or a copy of those is missing."""
        before = GitState.load(self._history, earlier.state)
        if state == before and all(os.path.isfile(self._copies.path(pack)) for pack in before.packs):
            state, project.state = before, earlier.state
        else:
            if self._copies.copying:
                keep_objects(project.top, state, GitState() if state == before else before, self._copies)
            project.state = state.store(self._history)
        if state.reason:
            self.unkept[os.path.join(project.top, ".git")] = state.reason

    def _check_listed(
        self,
        project: Project,
        earlier: Project,
        listing: Listing,
        entries: Mapping[str, Entry],
        filtered: Mapping[str, tuple[int, int]],
    ) -> None:
        """Check the files that git lacks, the most precious first, since the room for copies may run out."""
        spare = MOST_BYTES - sum(entry.version.size for entry in entries.values() if not entry.version.reason)
        copied = [path for path in listing.files if path in entries and not entries[path].version.reason]
        for path in [*copied, *listing.by_worth(listing.files.keys() - set(copied))]:
            entry = entries.get(path) or self._history.entry(path)
            is_clean = path in filtered and _is_as_indexed(path, filtered[path], entry, earlier)
            # Only a file that was there all along must give way. One that has just been written is always kept.
            is_old = not earlier.scanned or (entry is not None and bool(entry.version.reason))
            full, room = is_old and spare < _size(path), self._room
            commit = project.head if is_clean else ""
            self._check(earlier, path, entry, commit=commit, listed=True, named=is_clean, full=full)
            spare -= room - self._room

    def _check_unlisted(
        self, project: Project, earlier: Project, listing: Listing, entries: Mapping[str, Entry], *, is_git_sure: bool
    ) -> None:
        """Check the files that have an entry and are no longer listed. As a rule, git has them now or they are gone."""
        left_out = {*listing.skipped, *listing.nested}
        for path in entries.keys() - listing.files.keys():
            is_vouched_for = is_git_sure and not (
                kinds.is_within(path, left_out) or _may_be_unlisted(project.top, path)
            )
            is_clean = is_vouched_for and (not os.path.lexists(path) or changed_at(path) <= project.scanned)
            self._check(earlier, path, entries[path], commit=project.head if is_clean else "", listed=False)

    def _record_git_changes(self, project: Project, earlier: Project) -> None:
        """Record the files that went from one commit to another without being modified, and git's own state."""
        top = project.top
        if project.state and earlier.state and project.head != earlier.head:
            versions = Version(commit=earlier.head), Version(commit=project.head)
            for name in differing(top, earlier.head, project.head)[:MOST_FILES]:
                if (path := path_in(top, name)) not in self._done:
                    self._history.save(Change(path, top, changed_at(path), *versions, earlier.head))
        if project.state != earlier.state:
            versions = Version(digest=earlier.state), Version(digest=project.state)
            self._history.save(Change(os.path.join(top, ".git"), top, project.scanned, *versions, earlier.head))

    def _check(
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
        """Bring one file's entry up to date, and record its change since `project` was scanned.

        `listed` says whether git lacks the file, and is None if git was not asked. `commit` is one that has the file
        as it is. `full` says that the project has no room for its copy.
        """
        self._done.add(path)
        now, status = _stamp(path)
        named |= bool(entry and entry.named)

        if entry and entry.stamp == now and not self._needs_a_copy(entry.version, listed, urgent, full):
            new = entry.version if listed is None else entry.version._replace(commit=commit)
        elif commit and not named:
            new = Version(commit=commit)
        else:
            new = self._copy(path, status, full=full and not urgent)._replace(commit=commit)
            if entry and listed is None and (new.mode, new.digest) == (entry.version.mode, entry.version.digest):
                new = entry.version

        old = entry.version if entry else _version_when_unlisted(project, path)
        if not entry and listed is None and status and old and self._is_untouched(project, path):
            old = new = new if _may_be_unlisted(project.top, path) else new._replace(commit=project.head)
        is_same = bool(entry and entry.stamp.rstrip("?") == now and (entry.stamp == now or not new.mode))
        if old is not None and not is_same and _differ(old, new):
            self._history.save(Change(path, project.top, changed_at(path), old, new, project.head))

        # Another write within the same tick of the clock would leave the stamp as it is.
        is_fresh = status is not None and abs(time.time() - change_time(status)) < CLOCK_TICK
        present = Entry(path, project.top, now + "?" if is_fresh else now, new, named)
        if listed is False and not named and (commit or not status):
            self._history.drop_entry(path)
        elif present != entry:
            self._history.set_entry(present)
        if old is None and status:
            self.discovered.append(present)
        if new.reason and not new.commit:
            self.unkept[path] = new.reason

    def _is_untouched(self, project: Project, path: str) -> bool:
        """Whether a file is as it was at the last whole scan. One that came with a moved folder keeps its old times."""
        if changed_at(path) >= project.scanned - CLOCK_TICK or self._reported.get(path, 0) > project.scanned:
            return False
        with contextlib.suppress(OSError):
            while len(path := os.path.dirname(path)) > len(project.top) > 0:
                status = os.lstat(path)
                if status.st_ctime > max(status.st_mtime, project.scanned):
                    return False
        return True

    def _needs_a_copy(self, version: Version, listed: bool | None, urgent: bool, full: bool) -> bool:
        """Whether an unchanged file is to be copied again."""
        if not (self._repairing and version.mode and version.size <= limits.COPIED_FILE_BYTES):
            return False
        if version.reason == NO_ROOM:
            return urgent or (bool(listed) and not full)
        return bool(version.reason) or (self._copies.copying and not self._copies.has(version.digest, version.size))

    def _copy(self, path: str, status: os.stat_result | None, *, full: bool) -> Version:
        """Keep a file's content, and return its version. If that cannot be done, the version has the reason."""
        if status is None:
            return Version()
        unread = Version(status.st_mode, f"unread:{status.st_ino} {status.st_mtime_ns}", status.st_size)
        if status.st_size > limits.COPIED_FILE_BYTES:
            return unread._replace(reason=f"it is larger than {limits.COPIED_FILE_BYTES >> 20} MiB")
        if full or status.st_size > self._room:
            return unread._replace(reason=NO_ROOM)
        self._room -= status.st_size
        try:
            is_live = sqlite_files.journals(path) and next(parts_of(path), b"").startswith(sqlite_files.MAGIC)
            parts = sqlite_files.backed_up(path, self._copies.folder) if is_live else parts_of(path)
            return Version(status.st_mode, *self._copies.add_parts(parts))
        except OSError as error:
            if not os.path.lexists(path):
                return Version()
            place = "" if error.filename == path or not error.errno else f"{self._copies.folder}: "
            return unread._replace(reason=f"{place}{error.strerror}")


def _version_when_unlisted(project: Project, path: str) -> Version | None:
    """What a path with no entry was at the last whole scan: as its commit has it. None if that is not known."""
    if not project.scanned or kinds.is_within(path, project.left_out):
        return None
    is_doubtful = project.trouble or kinds.is_output(path[len(project.top) + 1 :])
    if is_doubtful and os.path.lexists(path) and changed_at(path) < project.scanned - CLOCK_TICK:
        return None
    return Version(commit=project.head)


def _may_be_unlisted(top: str, path: str) -> bool:
    """Whether git may lack a file although it is not listed, since it is one that tools rebuild."""
    return kinds.is_output(path[len(top) + 1 :]) or path.endswith(sqlite_files.SIDE_FILES)


def _stamp(path: str) -> tuple[str, os.stat_result | None]:
    """The stamp of a regular file or a link, with that of a database's log. Anything else counts as absent."""
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return "", None
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        return "", None
    return stamp_of(status) + (stamp(path + "-wal") if may_be_database(status) else ""), status


def _size(path: str) -> int:
    return status.st_size if (status := _stamp(path)[1]) else 0


def _differ(old: Version, new: Version) -> bool:
    if old.digest and new.digest:
        return (old.mode, old.digest, old.size) != (new.mode, new.digest, new.size)
    return bool(old.digest or new.digest) or old.commit != new.commit


def _is_as_indexed(path: str, indexed: tuple[int, int], entry: Entry | None, earlier: Project) -> bool:
    """Whether a file with a filter is unchanged, as far as that can be told without running the filter."""
    status = _stamp(path)[1]
    if status is None or status.st_size != indexed[0]:
        return False
    if status.st_mtime_ns == indexed[1]:
        return True
    if entry is None:
        return not earlier.scanned
    return bool(entry.version.commit) and Copies(copying=False).add_parts(parts_of(path))[0] == entry.version.digest
