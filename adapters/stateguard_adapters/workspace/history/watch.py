"""Watch projects: say which files to look at, and keep each version as it is saved.

On Linux the kernel's queue is emptied before each answer, so silence means something. Elsewhere watchdog reports the
saves, and each look still asks git.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections import Counter
from collections.abc import Collection
from functools import cache
from typing import Any

from stateguard import limits
from stateguard.adapter import home
from stateguard_adapters.fs.stamps import stamp
from stateguard_adapters.fs.system import linux
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.repository import git_folders
from stateguard_adapters.workspace.history import retention
from stateguard_adapters.workspace.history.copies import Kept
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.listing import has_tag, is_ours
from stateguard_adapters.workspace.history.scan import Look

_LARGEST_SAVE = 8 << 20
#: More saves than this in one period are a program's. The next hook's look keeps what is left of those.
_MOST_SAVES, _MOST_SAVES_OF_ONE_FILE, _PERIOD_SECONDS = 200, 10, 2.0
_MOST_CHANGED = 1000
#: On any other kind of file system, such as a network's, a change may come without an event.
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "tmpfs", "overlay", "zfs", "f2fs", "bcachefs", "ecryptfs")


class Watcher:
    """What is the same on every system. `fd` is readable when `receive` has something to do."""

    fd: int

    def __init__(self) -> None:
        self._ours = os.path.realpath(home())
        #: For each project, the folders that are left out.
        self.projects: dict[str, set[str]] = {}
        #: The files outside any project whose saves are kept.
        self._followed: set[str] = set()
        self._saved: dict[str, float] = {}
        self._period, self._counts = 0.0, Counter[str]()
        self._kept = Kept()
        #: Why a project is not wholly watched.
        self.troubles: dict[str, str] = {}
        self._digests_only: set[str] = set()

    def take(self, top: str) -> set[str] | None:
        """See `Watch`."""
        return None

    def cover(self, top: str, skipped: Collection[str], *, copying: bool) -> None:
        """See `Watch`."""
        self.projects[top] = set(skipped)
        (self._digests_only.discard if copying else self._digests_only.add)(top)

    def follow(self, path: str) -> None:
        """See `Watch`."""
        self._followed.add(path)

    def distrust(self) -> None:
        """See `Watch`."""

    def receive(self) -> None:
        """Take in the events that wait."""

    def close(self) -> None:
        """Stop watching."""
        os.close(self.fd)

    @property
    def has_saves(self) -> bool:
        return bool(self._saved)

    def keep_saves(self, history: History) -> None:
        """Keep the files that have been saved. One that is saved again and again waits for the next period."""
        if not 0 <= time.monotonic() - self._period < _PERIOD_SECONDS:
            self._period, self._counts = time.monotonic(), Counter()
        due = [path for path in self._saved if self._counts[path] < _MOST_SAVES_OF_ONE_FILE]
        reported = {path: self._saved.pop(path) for path in due}
        due.sort(key=lambda path: not kinds.is_typed(path))
        is_rebuilt = cache(self._is_rebuilt)
        due = [path for path in due if _is_small_file(path) and not is_rebuilt(os.path.dirname(path))]
        del due[max(_MOST_SAVES - self._counts.total(), 0) :]
        self._counts.update(due)
        if due:
            with history:
                Look(history, self._kept).at_saves({path: reported[path] for path in due})
                retention.trim_if_due(history, self._kept)

    def _is_rebuilt(self, folder: str) -> bool:
        """Whether a folder lies in one that a tool has marked as its own, such as a new virtual environment."""
        while folder not in self.projects and folder != os.path.dirname(folder):
            if has_tag(folder):
                return True
            folder = os.path.dirname(folder)
        return False

    def _note_save(self, top: str, path: str) -> None:
        is_wanted = top not in self._digests_only and not kinds.is_output(path[len(top) + 1 :])
        if path in self._followed or (top and is_wanted):
            self._saved[path] = time.time()


def _is_small_file(path: str) -> bool:
    return os.path.isfile(path) and 0 < int([*stamp(path).split(), "0", "0"][1]) <= _LARGEST_SAVE


class InotifyWatcher(Watcher):
    def __init__(self) -> None:
        from stateguard_adapters.fs.watching import inotify

        super().__init__()
        self._inotify, self._queue = inotify, inotify.Inotify()
        self.fd = self._queue.fd
        #: For each watch, its folder, and each project that it serves, with whether the folder is git's own.
        self._watches: dict[int, tuple[str, dict[str, bool]]] = {}
        #: A project is missing here while anything in it may have changed.
        self._changed: dict[str, set[str]] = {}
        #: The projects whose folders are all watched, each with the inode of its top.
        self._complete: dict[str, str] = {}

    def take(self, top: str) -> set[str] | None:
        self.receive()
        changed, self._changed[top] = self._changed.get(top), set()
        if self._complete.get(top) != stamp(top).partition(" ")[0]:
            self._complete.pop(top, None)
            return None
        return None if top in self.troubles else changed

    def cover(self, top: str, skipped: Collection[str], *, copying: bool) -> None:
        is_whole = top in self._complete and self.projects[top] <= set(skipped)
        super().cover(top, skipped, copying=copying)
        if is_whole:
            return
        self.troubles.pop(top, None)
        if (kind := _file_system(top)) not in _LOCAL:
            self.troubles[top] = f"changes on {kind} may come without an event"
        self._complete[top], count = stamp(top).partition(" ")[0], self._count(top)
        self._add_tree(top, top)
        for folder in set(git_folders(top)) if os.path.lexists(os.path.join(top, ".git")) else ():
            self._add(top, folder, is_gits=True)
            for inner in ("refs", "reftable", "info", os.path.join("logs", "refs")):
                self._add_tree(top, os.path.join(folder, inner), is_gits=True)
        if self._count(top) != count:  # something may have changed in a folder between the look and its watch
            self._changed.pop(top, None)

    def follow(self, path: str) -> None:
        super().follow(path)
        self._add("", os.path.dirname(path), is_gits=False)

    def distrust(self) -> None:
        self._changed.clear()

    def receive(self) -> None:
        flags = self._inotify
        for watch, mask, name in self._queue.events():
            if mask & flags.OVERFLOW:
                self._changed.clear()
                self._complete.clear()
            folder, tops = self._watches.get(watch, ("", {}))
            for top, is_gits in list(tops.items()):
                self._on_event(top, os.path.join(folder, name), mask, is_gits)
            if mask & flags.IGNORED:
                self._watches.pop(watch, None)

    def _on_event(self, top: str, path: str, mask: int, is_gits: bool) -> None:
        flags, name = self._inotify, path[len(top) + 1 :]
        if mask & (flags.IS_FOLDER | flags.DELETE_SELF | flags.MOVE_SELF | flags.UNMOUNT) and top:
            self._changed.pop(top, None)
            is_plain = not kinds.is_output(os.path.join(name, "")) and os.path.basename(path) != ".git"
            if mask & (flags.CREATE | flags.MOVED_TO) and is_plain and not is_gits:
                self._add_tree(top, path, is_new=True)
            elif mask & (flags.CREATE | flags.MOVED_TO | flags.UNMOUNT):
                self._complete.pop(top, None)
        elif is_gits:
            if not path.endswith(".lock"):
                self._changed.pop(top, None)
        elif not is_ours(path, self._ours):
            if mask & (flags.CLOSE_WRITE | flags.MOVED_TO):
                self._note_save(top, path)
            self._note_change(top, path, name)

    def _note_change(self, top: str, path: str, name: str) -> None:
        changed = self._changed.get(top)
        if changed is None or kinds.is_scratch(os.path.basename(name)):
            return
        # Only git can tell whether a file with the name of an output is tracked.
        if kinds.is_output(name) or os.path.basename(name).startswith(".git") or len(changed) > _MOST_CHANGED:
            del self._changed[top]
        else:
            changed.add(path)

    def _add_tree(self, top: str, start: str, *, is_gits: bool = False, is_new: bool = False) -> None:
        """Each folder is watched before it is listed, so that nothing is in neither."""
        waiting = [start]
        while waiting and self._add(top, folder := waiting.pop(), is_gits=is_gits):
            with contextlib.suppress(OSError), os.scandir(folder) as found:
                for entry in found:
                    if not entry.is_dir(follow_symlinks=False):
                        if is_new:
                            self._note_save(top, entry.path)
                    elif is_new and kinds.is_output(os.path.join(entry.name, "")):
                        self._complete.pop(top, None)
                    elif entry.name != ".git" and entry.path not in self.projects[top] and entry.path != self._ours:
                        waiting.append(entry.path)

    def _add(self, top: str, folder: str, *, is_gits: bool) -> bool:
        """Returns False once no more folders can be watched."""
        flags = self._inotify
        names = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.DELETE_SELF | flags.MOVE_SELF
        mask = names | flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE if top else flags.CLOSE_WRITE | flags.MOVED_TO
        try:
            if len(self._watches) >= limits.WATCHED_FOLDERS:
                raise OSError(0, f"there are more than {limits.WATCHED_FOLDERS} folders")
            watch = self._queue.add(folder, mask)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return True
        except OSError as error:
            self.troubles[top or folder] = f"not all of it can be watched: {error.strerror}"
            return False
        self._watches[watch] = (folder, self._watches.get(watch, ("", {}))[1] | {top: is_gits})
        return True

    def _count(self, top: str) -> set[int]:
        return {watch for watch, (_, tops) in self._watches.items() if top in tops}


def _file_system(path: str) -> str:
    """The type of the file system that a real path is on."""
    kind, longest = "an unknown file system", -1
    with contextlib.suppress(OSError), open("/proc/self/mounts", "rb") as mounts:
        for _, escaped, name, *_ in map(bytes.split, mounts):
            place = os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped))
            if kinds.is_within(path, [place]) and len(place) >= longest:
                kind, longest = name.decode(), len(place)
    return kind


class WatchdogWatcher(Watcher):
    """Its events come from a thread, and may be late. So it keeps saves, and never says that a project is unchanged."""

    def __init__(self) -> None:
        from watchdog.observers import Observer

        super().__init__()
        self.fd, self._bell = os.pipe()
        os.set_blocking(self._bell, False)
        os.set_blocking(self.fd, False)
        self._arrived: dict[str, None] = {}
        self._observer: Any = Observer()
        self._observer.start()

    def cover(self, top: str, skipped: Collection[str], *, copying: bool) -> None:
        if top not in self.projects:
            self._schedule(top, recursive=True)
        super().cover(top, skipped, copying=copying)

    def follow(self, path: str) -> None:
        if path not in self._followed:
            self._schedule(os.path.dirname(path), recursive=False)
        super().follow(path)

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()
        for fd in (self.fd, self._bell):
            os.close(fd)

    def dispatch(self, event: Any) -> None:
        """Called by watchdog's thread."""
        if not event.is_directory and event.event_type in ("created", "modified", "moved", "closed"):
            self._arrived[os.fsdecode(event.dest_path or event.src_path)] = None
            with contextlib.suppress(BlockingIOError):
                os.write(self._bell, b".")

    def receive(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self.fd, 1 << 16)
        while self._arrived:
            path, _ = self._arrived.popitem()
            top = max((top for top in self.projects if path.startswith(top + os.sep)), key=len, default="")
            if not kinds.is_within(path, self.projects.get(top, ())):
                self._note_save(top, path)

    def _schedule(self, folder: str, *, recursive: bool) -> None:
        try:
            self._observer.schedule(self, folder, recursive=recursive)
        except OSError as error:
            self.troubles[folder] = f"it cannot be watched: {error.strerror}"


def new_watcher() -> Watcher:
    """The best that this system has."""
    return InotifyWatcher() if linux() else WatchdogWatcher()
