"""Which files of a project exist nowhere else."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Iterable

from stateguard import limits
from stateguard.adapter import home
from stateguard_adapters.fs.git import top_of
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.databases import database_of
from stateguard_adapters.workspace.files.repository import Status

MOST_FILES = limits.UNCOMMITTED_FILES
_MOST_VISITED = 5 * MOST_FILES
_CROWD = 1000
_SMALL_BYTES = 1 << 20
_SYSTEM = ("/bin", "/boot", "/dev", "/etc", "/lib", "/proc", "/run", "/sbin", "/sys", "/usr/bin", "/usr/lib")
_SHARED = ("/tmp", "/var", "/var/tmp", "/usr", "/opt", "/mnt", "/srv", "/private/tmp")


def is_too_wide(folder: str) -> bool:
    """Whether a folder is no project: the home folder, one above it, or one of the system's."""
    user = os.path.realpath(os.path.expanduser("~"))
    is_system = folder in _SHARED or kinds.is_within(folder, _SYSTEM)
    return is_system or kinds.is_within(user, [folder])


def repository_of(path: str) -> str | None:
    """The project that a real path is in, if that is a repository."""
    top = top_of(path)
    return top if top and not is_too_wide(top) else None


def project_of(folder: str) -> str | None:
    """The project of an agent that works in a folder: its repository, or else the folder."""
    if top := repository_of(folder):
        return top
    is_settings = folder.startswith(os.path.join(os.path.realpath(os.path.expanduser("~")), "."))
    return None if is_settings or is_too_wide(folder) or not os.path.isdir(folder) else folder


def has_tag(folder: str) -> bool:
    """Whether a tool has marked a folder as one that it can make again."""
    return any(os.path.lexists(os.path.join(folder, tag)) for tag in kinds.TAGS)


def is_ours(path: str, state_folder: str) -> bool:
    """Whether a path is in the state folder, which is given as a real path."""
    return (path + os.sep).startswith(state_folder + os.sep)


class Listing:
    """The files to keep, the repositories that lie among them, and the folders that were left out."""

    def __init__(self, top: str) -> None:
        self._start = len(os.path.join(top, ""))
        self._ours = os.path.realpath(home())
        self._visited = 0
        self.files: dict[str, None] = {}
        self.nested: list[str] = []
        self.skipped: list[str] = []
        #: False if there were too many files, and only the most precious are listed.
        self.complete = True

    def add_status(self, status: Status) -> None:
        """Take what git does not have, apart from what it ignores because tools rebuild it."""
        self.files |= dict.fromkeys(status.modified)
        self.nested += [top for top in status.nested if not kinds.is_scratch(top[self._start :])]
        for path in status.untracked:
            self._add(path, outputs=True)
        for path in status.ignored:
            if path.endswith(os.sep):
                self.walk(path.rstrip(os.sep), outputs=False)
            else:
                self._add(path, outputs=False)

    def walk(self, folder: str, *, outputs: bool, is_top: bool = False) -> None:
        """Take the files in a folder, those near the top first. `outputs` takes in what builds have left."""
        waiting = deque([folder])
        while waiting and self.complete:
            present = waiting.popleft()
            is_start = is_top and present == folder
            if is_ours(present, self._ours) or (not is_start and self._is_rebuilt(present, outputs)):
                self.skipped.append(present)
            elif not is_start and os.path.lexists(os.path.join(present, ".git")):
                self.nested.append(present)
            else:
                waiting += self._visit(present, outputs)
        self.skipped += waiting

    def limit(self) -> None:
        """Leave out the least precious files, if there are too many."""
        if len(self.files) > MOST_FILES:
            self.files, self.complete = dict.fromkeys(self.by_worth(self.files)[:MOST_FILES]), False

    def by_worth(self, paths: Iterable[str]) -> list[str]:
        """Small and lately edited files first, and those in a crowded folder or a build's last."""
        names = {path: path[self._start :] for path in paths}
        crowds = Counter(name.partition(os.sep)[0] for name in names.values())

        def worth(path: str) -> tuple[bool, int, float]:
            is_bulk = crowds[names[path].partition(os.sep)[0]] > _CROWD or kinds.is_output(names[path])
            try:
                status = os.lstat(path)
            except OSError:
                return is_bulk, 0, 0
            return is_bulk, status.st_size // _SMALL_BYTES, -status.st_mtime

        return sorted(names, key=worth)

    def _visit(self, folder: str, outputs: bool) -> list[str]:
        try:
            with os.scandir(folder) as found:
                entries = [entry for entry in found if entry.name != ".git"]
        except OSError:
            return []
        self._visited += len(entries)
        self.complete = self._visited <= _MOST_VISITED
        inner = []
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                inner.append(entry.path)
            else:
                self._add(entry.path, outputs=outputs)
        return inner

    def _add(self, path: str, *, outputs: bool) -> None:
        name = path[self._start :]
        is_rebuilt = kinds.is_scratch(name) if outputs else kinds.is_output(name)
        if not is_rebuilt and not is_ours(path, self._ours):
            self.files[database_of(path)] = None

    def _is_rebuilt(self, folder: str, outputs: bool) -> bool:
        name = os.path.join(folder[self._start :], "")
        by_name = kinds.is_scratch(name) if outputs else kinds.is_output(name)
        return by_name or has_tag(folder)
