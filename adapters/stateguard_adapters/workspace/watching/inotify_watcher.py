"""The watcher on Linux. It empties the kernel's queue before each answer, so its silence means that nothing changed."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection

from stateguard import limits
from stateguard.adapter import home
from stateguard_adapters.fs.stamps import stamp
from stateguard_adapters.fs.watching import inotify
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.projects import is_ours
from stateguard_adapters.workspace.files.repository import git_folders
from stateguard_adapters.workspace.watching.watcher import Watcher

_MOST_CHANGED = 1000
#: On any other kind of file system, such as a network's, a change may come without an event.
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "tmpfs", "overlay", "zfs", "f2fs", "bcachefs", "ecryptfs")

_SAVED = inotify.CLOSE_WRITE | inotify.MOVED_TO
_GONE = inotify.DELETE_SELF | inotify.MOVE_SELF
_OF_A_FOLDER = _GONE | inotify.IS_FOLDER | inotify.UNMOUNT
_ANY_CHANGE = _SAVED | _GONE | inotify.CREATE | inotify.DELETE | inotify.MOVED_FROM | inotify.MODIFY | inotify.ATTRIB


class InotifyWatcher(Watcher):
    """It has a watch on each folder of each project, and on the folders that hold git's own state."""

    def __init__(self) -> None:
        super().__init__()
        self._ours, self._queue = os.path.realpath(home()), inotify.Inotify()
        self.fd = self._queue.fd
        #: For each watch, its folder, and each project that it serves, with whether the folder is git's own.
        self._watches: dict[int, tuple[str, dict[str, bool]]] = {}
        #: A project is missing here while anything in it may have changed.
        self._changed: dict[str, set[str]] = {}
        #: The projects whose folders are all watched, each with the inode of its top.
        self._complete: dict[str, str] = {}

    def take_changed(self, top: str) -> set[str] | None:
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
        self._complete[top], watches = stamp(top).partition(" ")[0], self._watches_of(top)
        self._add_tree(top, top)
        for folder in set(git_folders(top)) if os.path.lexists(os.path.join(top, ".git")) else ():
            self._add(top, folder, is_git_folder=True)
            for inner in ("refs", "reftable", "info", os.path.join("logs", "refs")):
                self._add_tree(top, os.path.join(folder, inner), is_git_folder=True)
        if self._watches_of(top) != watches:  # something may have changed in a folder between the scan and its watch
            self._changed.pop(top, None)

    def follow(self, path: str) -> None:
        super().follow(path)
        self._add("", os.path.dirname(path), is_git_folder=False)

    def distrust(self) -> None:
        self._changed.clear()

    def receive(self) -> None:
        for watch, mask, name in self._queue.events():
            if mask & inotify.OVERFLOW:
                self._changed.clear()
                self._complete.clear()
            folder, tops = self._watches.get(watch, ("", {}))
            for top, is_git_folder in list(tops.items()):
                self._on_event(top, os.path.join(folder, name), mask, is_git_folder)
            if mask & inotify.IGNORED:
                self._watches.pop(watch, None)

    def _on_event(self, top: str, path: str, mask: int, is_git_folder: bool) -> None:
        name = path[len(top) + 1 :]
        if mask & _OF_A_FOLDER and top:
            self._changed.pop(top, None)
            is_plain = not kinds.is_output(os.path.join(name, "")) and os.path.basename(path) != ".git"
            if mask & (inotify.CREATE | inotify.MOVED_TO) and is_plain and not is_git_folder:
                self._add_tree(top, path, is_new=True)
            elif mask & (inotify.CREATE | inotify.MOVED_TO | inotify.UNMOUNT):
                self._complete.pop(top, None)
        elif is_git_folder:
            if not path.endswith(".lock"):
                self._changed.pop(top, None)
        elif not is_ours(path, self._ours):
            if mask & _SAVED:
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

    def _add_tree(self, top: str, start: str, *, is_git_folder: bool = False, is_new: bool = False) -> None:
        """Each folder is watched before it is listed, so that nothing is in neither."""
        waiting = [start]
        while waiting and self._add(top, folder := waiting.pop(), is_git_folder=is_git_folder):
            with contextlib.suppress(OSError), os.scandir(folder) as found:
                for entry in found:
                    if not entry.is_dir(follow_symlinks=False):
                        if is_new:
                            self._note_save(top, entry.path)
                    elif is_new and kinds.is_output(os.path.join(entry.name, "")):
                        self._complete.pop(top, None)
                    elif entry.name != ".git" and entry.path not in self.projects[top] and entry.path != self._ours:
                        waiting.append(entry.path)

    def _add(self, top: str, folder: str, *, is_git_folder: bool) -> bool:
        """Watch one folder. Returns False once no more folders can be watched."""
        try:
            if len(self._watches) >= limits.WATCHED_FOLDERS:
                raise OSError(0, f"there are more than {limits.WATCHED_FOLDERS} folders")
            watch = self._queue.add(folder, _ANY_CHANGE if top else _SAVED)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return True
        except OSError as error:
            self.troubles[top or folder] = f"not all of it can be watched: {error.strerror}"
            return False
        self._watches[watch] = (folder, self._watches.get(watch, ("", {}))[1] | {top: is_git_folder})
        return True

    def _watches_of(self, top: str) -> set[int]:
        return {watch for watch, (_, tops) in self._watches.items() if top in tops}


def _file_system(path: str) -> str:
    """The type of the file system that a real path is on. A btrfs subvolume's device is in no list of mounts."""
    kind, longest = "an unknown file system", -1
    with contextlib.suppress(OSError), open("/proc/self/mounts", "rb") as mounts:
        for _, escaped, name, *_ in map(bytes.split, mounts):
            place = os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped))
            if kinds.is_within(path, [place]) and len(place) >= longest:
                kind, longest = name.decode(), len(place)
    return kind
