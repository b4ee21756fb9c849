"""List the files of a project that exist nowhere else."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Iterable

from stateguard import limits
from stateguard.adapter import home
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.projects import is_ours
from stateguard_adapters.workspace.files.rebuilt import has_tag
from stateguard_adapters.workspace.history.git_status import GitStatus
from stateguard_adapters.workspace.history.sqlite_files import database_of

MOST_FILES = limits.UNCOMMITTED_FILES
_MOST_VISITED = 5 * MOST_FILES
_CROWD = 1000
_SMALL_BYTES = 1 << 20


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

    def add_status(self, status: GitStatus) -> None:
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
            is_rebuilt = not is_start and (self._is_left_out(present + os.sep, outputs) or has_tag(present))
            if is_rebuilt or is_ours(present, self._ours):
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
        """Sort files so that small and lately edited ones come first, and those of a crowd or a build last."""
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
        """Take the files that lie directly in a folder, and return the folders in it."""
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
        if not self._is_left_out(path, outputs) and not is_ours(path, self._ours):
            self.files[database_of(path)] = None

    def _is_left_out(self, path: str, outputs: bool) -> bool:
        """Whether the name of a file, or of a folder with a separator at its end, says that tools rebuild it."""
        return (kinds.is_scratch if outputs else kinds.is_output)(path[self._start :])
