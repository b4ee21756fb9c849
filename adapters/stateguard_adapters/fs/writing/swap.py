"""Compare-and-swap on files, against writers that take none of our locks.

No system renames "only if unchanged". So each step verifies the file under a lease, takes it off its name
without destroying it, looks at what it took, and puts that back if it is not what was verified.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator, Mapping

from stateguard_adapters.fs.observing.reading import SYMLINK, read_entry, reread, write_all
from stateguard_adapters.fs.paths import SWAPPED, Folder, Place
from stateguard_adapters.fs.writing import leases
from stateguard_adapters.fs.writing.displaced import SIDE_NAME, is_side_file, tidy
from stateguard_adapters.fs.writing.metadata import copy_access_list, copy_metadata
from stateguard_adapters.fs.writing.renames import SPARE, exchange, link, rename, rename_if_free
from stateguard_adapters.fs.writing.retired import Retired, save_copy
from stateguard_adapters.fs.writing.side_file import SideFile

Expected = Mapping[str, str]

_SHARING_VIOLATION = 32


class Interfered(Exception):
    """The file is not as expected, or someone is writing to it. Nothing has been changed: look again."""


class Irreplaceable(Exception):
    """A new file cannot stand in for this one. The argument says why."""


class _Verified:
    """An entry that was found as expected, and the means to tell whether it still is."""

    def __init__(self, expected: Expected, status: os.stat_result, fd: int = -1) -> None:
        self.expected = expected
        self.status = status
        self.fd = fd
        self.leased = False

    def close(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
            self.fd = -1

    def before_renaming(self, place: Place) -> None:
        """Windows renames nothing that is open. A rename to the same name asks whether anyone else has it open."""
        if sys.platform == "win32":
            self.close()
            try:
                os.rename(place.path, place.path)
            except OSError as error:
                if error.winerror == _SHARING_VIOLATION:
                    raise Interfered from error

    def undisturbed(self, folder: Folder, name: str) -> bool:
        """The quick look: the same inode, and nobody opening it."""
        return folder.has(name, self.status) and (not self.leased or leases.unbroken(self.fd))

    def is_at(self, folder: Folder, name: str) -> bool:
        if not self.leased:
            return read_entry(folder, name, 0)[0] == self.expected
        return self.undisturbed(folder, name) and _access(os.fstat(self.fd)) == _access(self.status)


def _access(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_mode, status.st_uid, status.st_gid


def _version(facets: Expected) -> str:
    return facets.get("content") or facets["target"]


class Swap:
    """One attempt at a change. Each `expected` holds the facets of an entry, as `read_entry` gives them."""

    def __init__(self, retired: list[Retired], *, heed_writers: bool, store_known: bool) -> None:
        self._retired = retired
        self._heed_writers = heed_writers
        self._store_known = store_known

    def create(self, place: Place, data: bytes, content_digest: str, mode: int) -> int:
        """Write a file where there is none. Returns the mode that it got."""
        place.make_folders()
        with self._side(place, [content_digest]) as side:
            with _staged(place.folder, side.name, data, mode) as staged:
                mode = os.fstat(staged).st_mode
            if not rename_if_free(place.folder, side.name, place.folder, place.name):
                raise Interfered
        place.folder.sync()
        return mode

    def replace(self, place: Place, expected: Expected, data: bytes, content_digest: str) -> None:
        """Put a new file in the place of the expected one."""
        with self._side(place, [_version(expected), content_digest]) as side:
            _require_writable(place)
            with contextlib.ExitStack() as held:
                with _staged(place.folder, side.name, data, 0o600, replacing=True) as staged:
                    old = held.enter_context(self._verified(place, expected, side))
                    _require_one_name(place.folder, old)
                    try:
                        copy_metadata(old.fd, staged)
                        copy_access_list(place.path, place.folder.at(side.name))
                    except OSError as error:
                        raise Irreplaceable("its owner or attributes cannot be given to a new file") from error
                _swap_in(place, side, old)
        place.folder.sync()

    def overwrite(self, place: Place, expected: Expected, data: bytes) -> None:
        """Write into the file itself. Until that is done, a copy of the old content is on record."""
        with self._side(place, []) as side, self._verified(place, expected, side, writing=True) as old:
            save_copy(old.fd, side.record.recent)
            if not old.is_at(place.folder, place.name):
                os.unlink(side.record.recent)
                raise Interfered
            os.lseek(old.fd, 0, os.SEEK_SET)
            write_all(old.fd, data)
            os.ftruncate(old.fd, len(data))
            os.fsync(old.fd)
            os.unlink(side.record.recent)

    def remove(self, place: Place, expected: Expected) -> None:
        folder = place.folder
        with self._side(place, [_version(expected)]) as side, self._verified(place, expected, side) as old:
            old.before_renaming(place)
            side.expose()
            if not old.undisturbed(folder, place.name):
                raise Interfered
            with _gone_is_interference():
                rename(folder, place.name, folder, side.name)
            if not old.is_at(folder, side.name):
                rename_if_free(folder, side.name, folder, place.name)
                raise Interfered
        folder.sync()

    def move(self, source: Place, expected: Expected, destination: Place) -> None:
        """Rename to a name that is free. A program that has the file open loses nothing by that."""
        if read_entry(source.folder, source.name, 0)[0] != expected:
            raise Interfered
        _require_movable(source, destination)
        destination.make_folders()
        with _gone_is_interference():
            if not rename_if_free(source.folder, source.name, destination.folder, destination.name):
                raise Interfered
        moved = destination.folder.status(destination.name)
        differs = read_entry(destination.folder, destination.name, 0)[0] != expected
        if moved and differs and destination.folder.has(destination.name, moved):  # not a save to the new name
            with _gone_is_interference():
                rename_if_free(destination.folder, destination.name, source.folder, source.name)
            raise Interfered
        destination.folder.sync()
        source.folder.sync()

    def move_over(self, source: Place, expected: Expected, destination: Place, replaced: Expected) -> None:
        """Rename onto another file. The source keeps its name until the destination is safely replaced."""
        known = [_version(expected), _version(replaced)]
        _require_movable(source, destination)
        with self._side(destination, known) as side:
            with _gone_is_interference():
                link(source.folder, source.name, destination.folder, side.name)
            moved = destination.folder.status(side.name)
            if moved is None or read_entry(destination.folder, side.name, 0)[0] != expected:
                raise Interfered
            with self._verified(destination, replaced, side) as old:
                _swap_in(destination, side, old)
        destination.folder.sync()
        with self._side(source, known) as side, contextlib.suppress(FileNotFoundError):
            side.expose()
            rename(source.folder, source.name, source.folder, side.name)
            if not source.folder.has(side.name, moved):  # a new file, saved after the move
                rename_if_free(source.folder, side.name, source.folder, source.name)
        source.folder.sync()

    def _side(self, place: Place, known: list[str]) -> SideFile:
        return SideFile(place, known, self._retired, self._store_known)

    @contextlib.contextmanager
    def _verified(
        self, place: Place, expected: Expected, side: SideFile, *, writing: bool = False
    ) -> Iterator[_Verified]:
        status = place.folder.status(place.name)
        if status and expected["type"] == SYMLINK and read_entry(place.folder, place.name, 0)[0] == expected:
            yield _Verified(expected, status)
            return
        if status is None or not stat.S_ISREG(status.st_mode):
            raise Interfered
        with contextlib.ExitStack() as stack:
            try:
                fd = place.folder.open(place.name, os.O_RDWR if writing else os.O_RDONLY)
            except OSError as error:
                if error.errno in SWAPPED or error.errno == errno.EAGAIN:
                    raise Interfered from error
                raise
            verified = _Verified(expected, status, fd)
            stack.callback(verified.close)
            try:
                if leased := self._heed_writers and leases.take(fd, exclusive=writing):
                    stack.callback(leases.release, fd)
            except BlockingIOError:
                if leases.work_in(place.folder, side.name + SPARE, status.st_dev):
                    raise Interfered from None
                leased = False
            status = os.fstat(fd)
            if not stat.S_ISREG(status.st_mode) or reread(fd)[0] != expected:
                raise Interfered
            verified.status, verified.leased = status, leased
            yield verified


def _swap_in(place: Place, side: SideFile, old: _Verified) -> None:
    """Exchange the side file for the verified one, and undo that if something else came off the name."""
    folder, new = place.folder, place.folder.status(side.name)
    old.before_renaming(place)
    side.expose()
    if new is None or not old.undisturbed(folder, place.name):
        raise Interfered
    try:
        with _gone_is_interference():
            exchange(folder, side.name, place.name)
    except OSError as error:
        if error.errno in (errno.EBUSY, errno.EXDEV):
            raise Irreplaceable("it is a mount point") from error
        raise
    if old.is_at(folder, side.name):
        return
    if folder.has(place.name, new):  # otherwise a still newer save has the name, and keeps it
        with _gone_is_interference():
            exchange(folder, side.name, place.name)
    raise Interfered


@contextlib.contextmanager
def _staged(folder: Folder, name: str, data: bytes, mode: int, *, replacing: bool = False) -> Iterator[int]:
    try:
        fd = folder.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except FileNotFoundError as error:
        raise Interfered from error
    except OSError as error:
        if replacing and error.errno in (errno.EACCES, errno.EROFS):
            raise Irreplaceable("no new file can be made in its folder") from error
        raise OSError(error.errno, error.strerror, folder.path) from None
    try:
        write_all(fd, data)
        os.fsync(fd)
        yield fd
    finally:
        os.close(fd)


def _require_one_name(folder: Folder, old: _Verified) -> None:
    """Refuse a file with hard links. A side file of a writer that has crashed, or is at work, is no such link."""
    if old.status.st_nlink <= 1:
        return
    tidy(force=True)
    try:
        sides = [name for name in os.listdir(folder.path) if SIDE_NAME.fullmatch(name) and folder.has(name, old.status)]
    except OSError:
        sides = []
    on_record = any(map(is_side_file, sides))
    if os.fstat(old.fd).st_nlink <= 1:
        return
    if on_record:
        raise Interfered
    if sides:
        raise Irreplaceable(f"it has a hard link, {sides[0]}, which an interrupted write left and which can be deleted")
    raise Irreplaceable("it has other hard links, which would keep the old content")


def _require_writable(place: Place) -> None:
    """The right to rename in a folder would let us replace a file that is marked read-only."""
    folder = place.folder
    status = folder.status(place.name)
    if not _may_write(folder, place.name):
        if status is None or not stat.S_ISREG(status.st_mode) or not folder.has(place.name, status):
            raise Interfered
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), place.path)


def _require_movable(source: Place, destination: Place) -> None:
    """A move takes several steps, and must not learn at the last one that it cannot be made."""
    folder, entry = source.folder.status("."), source.folder.status(source.name)
    new_folder = destination.folder.status(".")
    if folder is None or entry is None or new_folder is None:
        raise Interfered
    if folder.st_dev != new_folder.st_dev:
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV), source.path, None, destination.path)
    owners_only = folder.st_mode & stat.S_ISVTX and os.geteuid() not in (0, folder.st_uid, entry.st_uid)
    if owners_only or not _may_write(source.folder, "."):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), source.path)


def _may_write(folder: Folder, name: str) -> bool:
    effective = os.access in os.supports_effective_ids
    return os.access(folder.at(name), os.W_OK, dir_fd=folder.fd, effective_ids=effective)


@contextlib.contextmanager
def _gone_is_interference() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise Interfered from error
