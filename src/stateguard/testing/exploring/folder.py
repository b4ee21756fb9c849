"""The scratch folder of a race: what counts as part of it, what it holds, and putting that back."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from stateguard.core.errors import Misuse
from stateguard.core.system.home import home
from stateguard.testing.exploring import databases
from stateguard.testing.mcp.script import OWN_FILES
from stateguard.testing.tracing.operations import Operation, within

_MOST_BYTES = 256 << 20
_MOST_ENTRIES = 20_000


@dataclass(frozen=True, slots=True)
class FolderEntry:
    """What one name in the folder holds."""

    mode: int
    #: A file's content, a link's target, or a SQLite database as SQL.
    data: bytes
    #: The first name of the same file, if this is a further hard link.
    link: str | None
    modified: int = field(compare=False)
    #: The bytes of a SQLite database. They differ from run to run even when its rows do not.
    image: bytes | None = field(default=None, compare=False, repr=False)


Contents = dict[str, FolderEntry]


class Folder:
    """`apart` are the folders of scripted servers, whose files are theirs to look after."""

    def __init__(self, path: str, ignore: Iterable[str] = (), apart: Iterable[str] = ()) -> None:
        self.path = path
        self._apart = [os.path.join(os.path.realpath(folder), "") for folder in apart]
        self._ignore = ["__pycache__", *([ignore] if isinstance(ignore, str) else ignore)]
        self._state = os.path.realpath(home())
        self.holds = lru_cache(maxsize=_MOST_ENTRIES)(self._holds)
        if within(path, self._state):
            raise Misuse(f"{path} is in stateguard's state folder, which races leave out; move STATEGUARD_HOME")

    def _holds(self, path: str) -> bool:
        if not within(path, self.path) or within(path, self._state):
            return False
        if any(path == folder + name for folder in self._apart for name in OWN_FILES):
            return False
        parts = Path(path[len(self.path) + 1 :]).parts
        names = [*parts, *("/".join(parts[: end + 1]) for end in range(len(parts)))]
        return not any(fnmatchcase(name, pattern) for name in names for pattern in self._ignore)

    def is_outside(self, path: str) -> bool:
        """Whether a path is neither in the folder, nor stateguard's or Python's own."""
        elsewhere = (self.path, self._state, "/dev", "/proc", *map(os.path.dirname, self._apart))
        return os.path.isabs(path) and "__pycache__" not in path and not any(within(path, each) for each in elsewhere)

    def concerns(self, operation: Operation) -> bool:
        """An operation whose paths are not known may touch the folder, so it counts."""
        return not operation.paths or any(map(self.holds, operation.paths))

    def read(self) -> Contents:
        """Every entry by its path, parents first. Links are not followed."""
        if os.path.realpath(self.path) != self.path:
            raise Misuse(f"{self.path} itself was swapped for a link; keep the files in a folder beneath it")
        with contextlib.ExitStack() as opened:
            return self._read(opened)

    def _read(self, opened: contextlib.ExitStack) -> Contents:
        contents: Contents = {}
        first_names: dict[tuple[int, int], str] = {}
        folders, size = [self.path], 0
        for folder in folders:
            _open_up(folder, stat.S_IRUSR | stat.S_IXUSR, opened)
            for path in filter(self.holds, (os.path.join(folder, name) for name in sorted(os.listdir(folder)))):
                if _serves_a_database(path, contents):
                    continue
                status, data, first, image = os.lstat(path), b"", path, None
                size += status.st_size
                if size > _MOST_BYTES or len(contents) >= _MOST_ENTRIES:
                    raise Misuse(f"{self.path} holds over 256 MB or 20,000 entries; leave some out with ignore=")
                if stat.S_ISDIR(status.st_mode):
                    folders.append(path)
                elif stat.S_ISLNK(status.st_mode):
                    data = os.fsencode(os.readlink(path))
                elif stat.S_ISREG(status.st_mode):
                    data = _read(path, status.st_mode)
                    data, image = databases.read(path, data) or (data, None)
                    first = first_names.setdefault((status.st_dev, status.st_ino), path)
                # A folder that only leads to the state folder comes and goes with it.
                if not within(self._state, path):
                    contents[path] = FolderEntry(
                        status.st_mode, data, None if first == path else first, status.st_mtime_ns, image
                    )
        return contents

    def restore(self, wanted: Contents) -> None:
        """Put back what differs, and touch nothing else."""
        found = self.read()
        stale = _differing(found, wanted)
        # Folders and databases are mended where they stand, since they may be open.
        mended = {path for path in stale & found.keys() & wanted.keys() if _mend(path, found[path], wanted[path])}
        closed = {path for path, entry in found.items() if _is_folder(entry) and ~entry.mode & stat.S_IRWXU}
        for path in sorted(closed):  # parents first
            os.chmod(path, stat.S_IRWXU)
        remade = stale - mended
        for path in filter(remade.__contains__, reversed(found)):
            _remove(path, found[path])
        for path in filter(remade.__contains__, wanted):
            _create(path, wanted[path])
        for path, entry in reversed(wanted.items()):
            if stat.S_ISLNK(entry.mode):
                continue
            if path in stale or path in closed:
                os.chmod(path, stat.S_IMODE(entry.mode))
            if os.stat(path).st_mtime_ns != entry.modified:
                os.utime(path, ns=(entry.modified, entry.modified))


def _differing(found: Contents, wanted: Contents) -> set[str]:
    """The paths that are not as wanted, with every other name of the same files."""
    paths = {path for path in found.keys() | wanted.keys() if found.get(path) != wanted.get(path)}
    paths |= {entry.link for path, entry in wanted.items() if entry.link and path in paths}
    return paths | {path for path, entry in wanted.items() if entry.link in paths}


def _mend(path: str, found: FolderEntry, wanted: FolderEntry) -> bool:
    """Put a database's rows back. Returns whether the entry can stay, as a folder can too."""
    if found.image and wanted.image:
        databases.restore(path, wanted.image)
        return True
    return _is_folder(found, wanted)


def _serves_a_database(path: str, contents: Contents) -> bool:
    owner = contents.get(path.rpartition("-")[0]) if path.endswith(databases.SUFFIXES) else None
    return bool(owner and owner.image)


def _is_folder(*entries: FolderEntry) -> bool:
    return all(stat.S_ISDIR(entry.mode) for entry in entries)


def _open_up(folder: str, rights: int, opened: contextlib.ExitStack) -> None:
    if ~(mode := stat.S_IMODE(os.stat(folder).st_mode)) & rights:
        os.chmod(folder, mode | rights)
        opened.callback(os.chmod, folder, mode)


def _read(path: str, mode: int) -> bytes:
    if mode & stat.S_IRUSR:
        return Path(path).read_bytes()
    os.chmod(path, stat.S_IRUSR)
    try:
        return Path(path).read_bytes()
    finally:
        os.chmod(path, stat.S_IMODE(mode))


def _remove(path: str, entry: FolderEntry) -> None:
    if _is_folder(entry):
        shutil.rmtree(path)
    else:
        os.unlink(path)
        for suffix in databases.SUFFIXES if entry.image else ():
            Path(path + suffix).unlink(missing_ok=True)


def _create(path: str, entry: FolderEntry) -> None:
    if _is_folder(entry):
        os.mkdir(path)
    elif stat.S_ISLNK(entry.mode):
        os.symlink(os.fsdecode(entry.data), path)
    elif entry.link:
        os.link(entry.link, path)
    elif stat.S_ISREG(entry.mode):
        Path(path).write_bytes(entry.image or entry.data)
    else:
        os.mknod(path, entry.mode)
