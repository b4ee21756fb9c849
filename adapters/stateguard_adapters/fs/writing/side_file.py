"""The spare name beside a user's file: new content waits under it, and the old version leaves through it."""

from __future__ import annotations

import errno
import os
import stat

from stateguard import Unverifiable
from stateguard.adapter import home, patiently, visible
from stateguard_adapters.fs.observing.reading import read_entry
from stateguard_adapters.fs.paths import Place
from stateguard_adapters.fs.writing.displaced import Record, tidy
from stateguard_adapters.fs.writing.renames import SPARE
from stateguard_adapters.fs.writing.retired import Retired, lingering, save_copy


class SideFile:
    """On exit the name is free again. What it held is added to `retired` if anyone else could have opened it."""

    def __init__(self, place: Place, known: list[str], retired: list[Retired], store_known: bool) -> None:
        self.record = Record.new(place.path, known)
        self.name = self.record.side
        self._folder = place.folder
        self._retired = retired
        self._store_known = store_known

    def __enter__(self) -> SideFile:
        tidy()
        try:
            self._in_use = self.record.write()
        except OSError as error:
            message = f"cannot keep replaced versions in {home('displaced')}: {error.strerror}"
            raise Unverifiable(visible(message), code="store_unavailable") from error
        return self

    def __exit__(self, *_: object) -> None:
        try:
            stored = self._clear()
        finally:
            os.close(self._in_use)
        if not stored:
            self.record.drop()

    def expose(self) -> None:
        """Call this before anything that has had the user's name comes under this one."""
        self.record.exposed = True
        self.record.update(self._in_use)

    def _clear(self) -> bool:
        """Free the name. True if the state folder now holds a version for this record."""
        folder, status = self._folder, self._folder.status(self.name)
        if folder.status(self.name + SPARE):  # an exchange in pieces was cut short
            if status is None:
                return True  # the sweep fetches it
            patiently(lambda: folder.unlink(self.name + SPARE))  # a second name would stop all later writes
        if status is None:
            return os.path.lexists(self.record.recent)
        regular = stat.S_ISREG(status.st_mode)
        if not self.record.exposed or (regular and status.st_nlink > 1):  # it lives on under its other name
            folder.unlink(self.name)
            return False
        can_linger = regular and os.name == "posix"
        may_go = regular and not (can_linger or self._store_known)
        if may_go and self.record.knows(read_entry(folder, self.name, 0)[0]):
            folder.unlink(self.name)  # it may hold secrets, and Windows cannot keep a deleted file open instead
            return False
        moved = (self._store_known or not can_linger) and self._rename_into_state_folder()
        if moved or not can_linger:
            if not moved:
                self.record.take(os.path.join(folder.path, self.name))
            self._retired.append(Retired(self.record))
            return True
        self._retired.append(Retired(self.record, folder.open(self.name)))
        stored = self._unlink_if_known()
        lingering.add(self._retired[-1])
        return stored

    def _rename_into_state_folder(self) -> bool:
        try:
            os.replace(self._folder.at(self.name), self.record.recent, src_dir_fd=self._folder.fd)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            return False
        return True

    def _unlink_if_known(self) -> bool:
        """Another program's version must be safe on disk before its last name goes."""
        known = self.record.knows(read_entry(self._folder, self.name, 0)[0])
        if not known:
            with open(self._folder.open(self.name), "rb", buffering=0) as stream:
                save_copy(stream.fileno(), self.record.recent)
        self._folder.unlink(self.name)
        return not known
