"""What every watcher does: it says which files a scan must check, and which have been saved and should be kept."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Collection

from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.rebuilt import Classifier

_LARGEST_SAVE = 8 << 20
#: More saves than this in one period are a program's. The next hook's scan keeps what is left of those.
_MOST_SAVES, _MOST_SAVES_OF_ONE_FILE, _PERIOD_SECONDS = 200, 10, 2.0


class Watcher:
    """A subclass takes in a system's events. Its `fd` is readable when `receive` has something to do."""

    fd: int

    def __init__(self) -> None:
        #: For each project that is watched, the folders that are left out.
        self.projects: dict[str, set[str]] = {}
        #: Why a project is not wholly watched.
        self.troubles: dict[str, str] = {}
        #: The projects whose saves are not kept, and the files outside any project whose saves are.
        self._not_copied: set[str] = set()
        self._followed: set[str] = set()
        #: The project and the time of each save that waits, and how often each file was taken in this period.
        self._saves: dict[str, tuple[str, float]] = {}
        self._period, self._counts = 0.0, Counter[str]()

    def cover(self, top: str, skipped: Collection[str], *, copying: bool) -> None:
        """Watch a project that has just been scanned as a whole. With `copying`, its saves are to be kept."""
        self.projects[top] = set(skipped)
        (self._not_copied.discard if copying else self._not_copied.add)(top)

    def follow(self, path: str) -> None:
        """Watch a file outside any project for saves."""
        self._followed.add(path)

    def receive(self) -> None:
        """Take in the events that wait."""

    def take_changed(self, top: str) -> set[str] | None:
        """The files that may have changed since the last call. None if that could be any, or git's own state."""
        return None

    def distrust(self) -> None:
        """What was taken has not been stored, so the next scan must be a whole one."""

    @property
    def has_saves(self) -> bool:
        return bool(self._saves)

    def take_saves(self) -> dict[str, float]:
        """The saved files to keep now, with their times. One that is saved very often waits for the next period."""
        if not 0 <= time.monotonic() - self._period < _PERIOD_SECONDS:
            self._period, self._counts = time.monotonic(), Counter()
        due = [path for path in self._saves if self._counts[path] < _MOST_SAVES_OF_ONE_FILE]
        classifier, room, wanted = Classifier(), _MOST_SAVES - self._counts.total(), dict[str, float]()
        for path in sorted(due, key=lambda path: not kinds.is_written_by_people(path)):
            top, moment = self._saves.pop(path)
            if len(wanted) < room and _is_small_file(path) and not classifier.is_tagged(os.path.dirname(path), top):
                wanted[path] = moment
                self._counts[path] += 1
        return wanted

    def close(self) -> None:
        """Stop watching."""
        os.close(self.fd)

    def _note_save(self, top: str, path: str) -> None:
        is_wanted = top not in self._not_copied and not kinds.is_output(path[len(top) + 1 :])
        if path in self._followed or (top and is_wanted):
            self._saves[path] = top, time.time()


def _is_small_file(path: str) -> bool:
    try:
        return os.path.isfile(path) and 0 < os.path.getsize(path) <= _LARGEST_SAVE
    except OSError:
        return False
